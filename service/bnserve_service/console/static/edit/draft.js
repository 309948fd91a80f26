// A network that is being edited, as plain values, and the changes that keep its tables in step.
//
// Nodes and states are known by ids, so a new name changes nothing else. A row is { given, cells }: `given` has
// a state's id for each parent's id, and `cells` the text that was typed, by column. A cell that was never
// typed in is left out, and has its usual value.

const MOST_CELLS = 100_000;

export const [VALUE, CASES] = ["value", "cases"];
export const KINDS = {
  table: "Chance",
  noisy: "Noisy-OR or MAX",
  deterministic: "Deterministic",
  decision: "Decision",
  utility: "Utility",
};

export function emptyDraft() {
  return { name: "", target: null, cases: "", remembers: true, nodes: [], ids: 0 };
}

export function newId(draft) {
  return `i${++draft.ids}`;
}

export function nodeOf(draft, id) {
  return draft.nodes.find((node) => node.id === id);
}

export function parentsOf(draft, node) {
  return node.parents.map((id) => nodeOf(draft, id));
}

export function childrenOf(draft, node) {
  return draft.nodes.filter(({ parents }) => parents.includes(node.id));
}

/** The nodes that can become its parents without making a cycle. */
export function possibleParents(draft, node) {
  const below = new Set([node]);
  for (const one of below) for (const child of childrenOf(draft, one)) below.add(child);
  return draft.nodes.filter(
    (other) => !below.has(other) && other.kind !== "utility" && !node.parents.includes(other.id),
  );
}

export function addNode(draft, kind) {
  const stem = { decision: "Decision", utility: "Utility" }[kind] ?? "Node";
  const states = ["yes", "no"].map((name) => ({ id: newId(draft), name }));
  const name = freeName(stem, draft.nodes);
  const node = { id: newId(draft), name, kind, states, parents: [], rows: [], cuts: "", cases: "" };
  draft.nodes.push(node);
  fitRows(draft, node);
  return node;
}

export function removeNode(draft, node) {
  for (const child of childrenOf(draft, node)) removeParent(draft, child, node.id);
  draft.nodes.splice(draft.nodes.indexOf(node), 1);
  if (draft.target === node.id) draft.target = null;
}

export function setKind(draft, node, kind) {
  Object.assign(node, { kind, rows: [], hasRowCases: false });
  fitRows(draft, node);
}

export function addParent(draft, node, id) {
  node.parents.push(id);
  fitRows(draft, node);
}

export function removeParent(draft, node, id) {
  node.parents.splice(node.parents.indexOf(id), 1);
  fitRows(draft, node);
}

export function addState(draft, node) {
  const state = { id: newId(draft), name: freeName("state", node.states) };
  setStates(draft, node, node.states.toSpliced(node.states.length - hasGapState(node), 0, state));
}

export function setStates(draft, node, states) {
  node.states = states;
  for (const child of childrenOf(draft, node)) fitRows(draft, child);
}

export function hasGapState(node) {
  return Boolean(node.states.at(-1).isGap);
}

/** The node gets one state for each bin. States keep their rows, and any names that the user gave them. */
export function setCuts(draft, node, text) {
  const [before, after] = [node.cuts, text].map((cuts) => binNames(listOf(cuts)));
  const gap = node.states.filter((state) => state.isGap);
  const bins = node.states.filter((state) => !state.isGap);
  const isNamed = bins.length === after.length && bins.some((state, at) => state.name !== before[at]);
  node.cuts = text;
  if (!text || isNamed) return;
  const named = after.map((name, at) => ({ id: bins[at]?.id ?? newId(draft), name }));
  setStates(draft, node, [...named, ...gap]);
}

export function listOf(text) {
  return text.split(/[,;\s]+/).filter(Boolean);
}

/** As the server names them, which writes small and large numbers as Python does. */
export function binNames(cuts) {
  const spelt = (cut) => {
    const size = Math.abs(cut);
    const isPlain = size === 0 || (size >= 1e-4 && size < 1e16);
    return isPlain ? String(cut) : cut.toExponential().replace(/e([-+])(\d)$/, "e$10$2");
  };
  const edges = ["-inf", ...cuts.map(Number).map(spelt)];
  return edges.map((low, at) => (at < cuts.length ? `(${low}, ${edges[at + 1]}]` : `(${low}, inf)`));
}

export function absentState(node) {
  return node.isRising ? node.states[0] : node.states.at(-1);
}

/** Each is { id, title }. */
export function columnsOf(node) {
  const ofStates = (states) => states.map(({ id, name }) => ({ id, title: name }));
  const own = {
    table: ofStates(node.states),
    noisy: ofStates(node.states.filter((state) => state !== absentState(node))),
    deterministic: [{ id: VALUE, title: "State" }],
    utility: [{ id: VALUE, title: "Utility" }],
    decision: [],
  }[node.kind];
  return node.hasRowCases ? [...own, { id: CASES, title: "Cases" }] : own;
}

/** A new row of probabilities is even. A state that is added to a filled row has none. */
export function cellOf(node, row, column) {
  const typed = row.cells[column];
  if (node.kind === "deterministic") return (node.states.find(({ id }) => id === typed) ?? node.states[0]).id;
  if (typed !== undefined || column === CASES) return typed ?? "1";
  if (node.kind !== "table" || Object.keys(row.cells).some((key) => key !== CASES)) return "0";
  return column === node.states.at(-1).id ? "rest" : `1/${node.states.length}`;
}

export function setCell(node, row, column, text) {
  const shown = columnsOf(node).map(({ id }) => [id, cellOf(node, row, id)]);
  row.cells = { ...Object.fromEntries(shown), [column]: text };
}

/** The names that a row is given: a state of each parent or, for a cause, a parent and its state. */
export function labelsOf(node, parents, row) {
  const state = (parent) => parent.states.find(({ id }) => id === row.given[parent.id]).name;
  if (node.kind !== "noisy") return parents.map(state);
  return parents.filter(({ id }) => id in row.given).flatMap((parent) => [parent.name, state(parent)]);
}

/** Gives the node the rows that its parents call for. Each starts from the old row that is most like it. */
export function fitRows(draft, node) {
  const old = node.rows[0]?.given ?? {};
  const shared = node.parents.filter((id) => node.kind === "noisy" || id in old);
  const keyOf = (given) => shared.map((id) => given[id]).join();
  const isKept = ({ given }) =>
    node.kind !== "noisy" || Object.keys(given).every((id) => shared.includes(id));
  const kept = node.rows.filter(isKept).map((row) => [keyOf(row.given), row.cells]);
  const cells = new Map(kept.toReversed());
  node.rows = settingsOf(node, parentsOf(draft, node)).map((given) => ({
    given,
    cells: { ...cells.get(keyOf(given)) },
  }));
}

/** A noisy node has a row for each state of each parent, and one that is given nothing for the leak. */
function settingsOf(node, parents) {
  const single = (parent) => parent.states.map((state) => ({ [parent.id]: state.id }));
  if (node.kind === "decision") return [];
  if (node.kind === "noisy") return [...parents.flatMap(single), {}];
  if (parents.reduce((cells, { states }) => cells * states.length, columnsOf(node).length) > MOST_CELLS) {
    throw new Error(`The table of ${node.name} would have over ${MOST_CELLS.toLocaleString("en")} cells.`);
  }
  return parents.reduce(
    (settings, parent) => settings.flatMap((given) => single(parent).map((one) => ({ ...given, ...one }))),
    [{}],
  );
}

function freeName(stem, named) {
  let number = 1;
  while (named.some(({ name }) => name === `${stem} ${number}`)) number++;
  return `${stem} ${number}`;
}
