// A node's probability table, in a dialog.

import { get } from "../api.js";
import { h, styled } from "../dom.js";
import { amount, count } from "../format.js";
import { dialog, field, outcome, select, table } from "../widgets.js";
import { labelsOf } from "./bars.js";

const MOST_CELLS = 10_000;

export function showTable(model, path, name) {
  const content = outcome();
  const { kind } = model.nodes.find((node) => node.name === name);
  const members = model.member_weights.flatMap((weight, member) => (weight > 0 ? [member] : []));
  const load = (query) =>
    content.run("Loading…", async () => {
      const found = await get(path("table"), { node: name, ...query });
      choice.value = found.member;
      if (kind === "decision") return knownAt(found);
      return kind === "utility" ? utilitiesOf(found) : tableOf(found, labelsOf(model));
    });
  const choice = select(members, null, { onchange: () => load({ member: choice.value }) });
  const hint = `Each of the model's ${members.length} networks has its own parents, bins and tables.`;
  dialog(
    `The table of ${name}`,
    h("div", { class: "stack" }, members.length > 1 && field("Network", choice, hint), content.element),
  );
  load({});
}

function tableOf({ node, parents, states, rows }, label) {
  const exactly = (name, state) => h("span", { title: state }, label(name, state));
  const shaded = (probability) =>
    styled(h("span", { class: "shaded" }, figure(probability)), { "--now": probability });
  const columns = [
    ...parents.map((title, at) => ({ title, cell: (row) => exactly(title, row.given[at]) })),
    ...states.map((state, at) => ({
      title: ["P(", exactly(node, state), ")"],
      isNumber: true,
      cell: (row) => shaded(row.probabilities[at]),
    })),
  ];
  const shown = rows.slice(0, Math.ceil(MOST_CELLS / columns.length));
  return [
    h(
      "p",
      { class: "muted" },
      parents.length > 0
        ? `Each row gives the probabilities of ${node} for one setting of its parents.`
        : `${node} has no parents.`,
    ),
    h("div", { class: "tall" }, table(`Probabilities of ${node}`, columns, shown)),
    cutShort(shown, rows),
  ];
}

function knownAt({ node, parents }) {
  const known = parents.length > 0 ? ` Its arcs say that it is made knowing ${parents.join(", ")}.` : "";
  return h("p", {}, `${node} is a decision, so it has a policy and no table.${known}`);
}

function utilitiesOf({ node, parents, rows, utilities }) {
  const columns = [
    ...parents.map((title, at) => ({ title, cell: (row) => rows[row].given[at] })),
    { title: "Utility", isNumber: true, cell: (row) => amount(utilities[row]) },
  ];
  const shown = [...rows.keys()].slice(0, Math.ceil(MOST_CELLS / columns.length));
  return [h("div", { class: "tall" }, table(`Utilities of ${node}`, columns, shown)), cutShort(shown, rows)];
}

function cutShort(shown, rows) {
  const text = `The first ${count(shown.length)} of ${count(rows.length)} rows. An export has them all.`;
  return shown.length < rows.length && h("p", { class: "muted" }, text);
}

function figure(probability) {
  if (probability === 0 || probability === 1) return String(probability);
  return probability < 0.0001 ? probability.toExponential(1) : probability.toFixed(4);
}
