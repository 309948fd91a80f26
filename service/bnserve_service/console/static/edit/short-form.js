// A draft from and to the short form, in which the API takes and gives a network.

import {
  absentState,
  binNames,
  CASES,
  cellOf,
  emptyDraft,
  fitRows,
  hasGapState,
  labelsOf,
  listOf,
  newId,
  nodeOf,
  parentsOf,
  VALUE,
} from "./draft.js";

const USUAL_CASES = "100";

/** From an export, whose labels are whole, nested or `otherwise`. */
export function fromShortForm({ network, target, cases = "", remembers = true, nodes }) {
  const draft = { ...emptyDraft(), name: network, cases: String(cases), remembers };
  draft.nodes = Object.entries(nodes).map(([name, fields]) => bareNode(draft, name, fields));
  const ids = new Map(draft.nodes.map(({ name, id }) => [name, id]));
  for (const node of draft.nodes) {
    const fields = nodes[node.name];
    node.parents = (fields.parents ?? []).map((name) => ids.get(name));
    fitRows(draft, node);
    const parents = parentsOf(draft, node);
    for (const row of node.rows) row.cells = cellsOf(node, fields, labelsOf(node, parents, row));
  }
  // Once one table has cases all need them, so new nodes get what a refit would assume.
  if (draft.nodes.some((node) => node.cases)) draft.cases = USUAL_CASES;
  return { ...draft, target: ids.get(target) ?? null };
}

function bareNode(draft, name, fields) {
  const { cuts, cases = "", label, position, diagnosis, bnserve } = fields;
  const kind = ["table", "deterministic", "decision", "utility"].find((one) => one in fields) ?? "noisy";
  const bins = cuts && [...binNames(cuts), ...(fields.gap_state ? ["(gap)"] : [])];
  const names = fields.states ?? fields.decision ?? bins ?? ["yes", "no"];
  const states = names.map((state, at) => ({
    id: newId(draft),
    name: state,
    label: fields.state_labels?.[at],
    isFault: fields.fault_states?.includes(state),
    isGap: fields.gap_state && at === names.length - 1,
  }));
  const isByRow = typeof cases === "object";
  return {
    ...{ id: newId(draft), name, kind, states, label, position, diagnosis, bnserve, rows: [] },
    cuts: cuts?.join(", ") ?? "",
    isOneBin: cuts?.length === 0,
    cases: isByRow ? "" : String(cases),
    hasRowCases: isByRow && kind === "table",
    isRising: fields.absent === names[0],
  };
}

function cellsOf(node, fields, labels) {
  const byState = (row) => Object.fromEntries(node.states.map(({ id }, at) => [id, String(row[at])]));
  if (node.kind === "noisy") {
    const effect = labels.length > 0 ? nested(fields.noisy_or ?? fields.noisy_max, labels) : fields.leak;
    return effect === undefined ? {} : byState(Array.isArray(effect) ? effect : [effect, effect]);
  }
  const row = labelled(fields[node.kind], labels);
  if (node.kind === "utility") return { [VALUE]: String(row) };
  if (node.kind === "deterministic") return { [VALUE]: node.states.find(({ name }) => name === row).id };
  return { ...byState(row), ...(node.hasRowCases && { [CASES]: String(labelled(fields.cases, labels)) }) };
}

function labelled(rows, labels) {
  if (labels.length === 0) return rows;
  return nested(rows, labels) ?? nested(rows, [labels.join(", ")]) ?? rows.otherwise;
}

function nested(rows, labels) {
  const inner = (outer, label) =>
    typeof outer === "object" && Object.hasOwn(outer, label) ? outer[label] : undefined;
  return labels.reduce(inner, rows);
}

/** Throws an error with a `place` if two nodes would become one. */
export function toShortForm(draft) {
  const nodes = Object.create(null);
  for (const node of draft.nodes) {
    if (!node.name || node.name in nodes) {
      const message = node.name ? `Two nodes are called ${node.name}.` : "A node has no name.";
      throw Object.assign(new Error(message), { place: { node: node.name, field: "name", row: [] } });
    }
    nodes[node.name] = fieldsOf(node, parentsOf(draft, node));
  }
  return {
    network: draft.name,
    target: isDiagram(draft) ? undefined : nodeOf(draft, draft.target)?.name,
    cases: draft.cases || undefined,
    remembers: draft.remembers,
    nodes,
  };
}

export function isDiagram(draft) {
  return draft.nodes.some(({ kind }) => kind === "decision" || kind === "utility");
}

function fieldsOf(node, parents) {
  const { kind, states, label, position, diagnosis, bnserve } = node;
  const rowsOf = (value, rows = node.rows) =>
    nest(rows.map((row) => [labelsOf(node, parents, row), value(row)]));
  const column = (id) => (row) => cellOf(node, row, id);
  const fields = { label, position, bnserve, parents: parents.map(({ name }) => name) };
  if (kind === "utility") return { ...fields, utility: rowsOf(column(VALUE)) };
  Object.assign(fields, {
    [kind === "decision" ? "decision" : "states"]: states.map(({ name }) => name),
    cuts:
      node.cuts || (node.isOneBin && states.length === 1 + hasGapState(node)) ? listOf(node.cuts) : undefined,
    gap_state: hasGapState(node),
    state_labels: states.some((state) => state.label) ? states.map((state) => state.label ?? "") : undefined,
    fault_states: states.filter((state) => state.isFault).map(({ name }) => name),
    diagnosis,
  });
  if (kind === "decision") return fields;
  if (kind === "deterministic") {
    const result = (row) => states.find(({ id }) => id === cellOf(node, row, VALUE)).name;
    return { ...fields, deterministic: rowsOf(result) };
  }
  const absent = kind === "noisy" && absentState(node);
  const chances = (row) => states.map((state) => (state === absent ? "rest" : cellOf(node, row, state.id)));
  fields.cases = node.hasRowCases ? rowsOf(column(CASES)) : node.cases || undefined;
  if (kind === "table") return { ...fields, table: rowsOf(chances) };
  const causes = rowsOf(chances, node.rows.slice(0, -1));
  return { ...fields, absent: absent.name, noisy_max: causes, leak: chances(node.rows.at(-1)) };
}

/** Nested labels suit every name, even one with a comma. */
function nest(rows) {
  if (rows[0]?.[0].length === 0) return rows[0][1];
  const all = Object.create(null);
  for (const [labels, value] of rows) {
    const inner = labels.slice(0, -1).reduce((outer, label) => (outer[label] ??= Object.create(null)), all);
    inner[labels.at(-1)] = value;
  }
  return all;
}
