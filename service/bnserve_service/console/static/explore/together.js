// The states of several nodes at once, given the evidence: two in full, or the likeliest case of all.

import { post } from "../api.js";
import { h } from "../dom.js";
import { percent } from "../format.js";
import { dialog, field, outcome, select, table, warnings } from "../widgets.js";
import { allBars, barsOf, hasUnshownStates, probabilityOf, stateLabel } from "./bars.js";

const MOST_PAIRS = 200;

export function showTogether(path, theCase, priors) {
  const { about, nodes, evidence } = theCase;
  const content = outcome();
  const load = () =>
    content.run("Working it out…", () =>
      choice.value ? pairs(path, theCase, priors, choice.value) : likeliestCase(path, theCase),
    );
  const others = [...nodes.keys()].filter((name) => name !== about && !evidence.has(name));
  const choice = select([["", "All the unobserved nodes"], ...others], "", { onchange: load });
  dialog(
    `${about} and other nodes`,
    h("div", { class: "stack" }, field("Together with", choice), content.element),
  );
  load();
}

async function likeliestCase(path, theCase) {
  const found = await post(path("most-probable"), { evidence: theCase.row() });
  const columns = [
    { title: "Node", cell: ([name]) => name },
    { title: "State", cell: ([name, state]) => stateLabel(theCase.nodes.get(name), state) },
  ];
  return [
    warnings(found.warnings),
    h(
      "p",
      {},
      `The likeliest case${found.exact ? "" : " that was found"} has a probability of ${percent(found.probability)}.`,
    ),
    h("div", { class: "tall" }, table("The likeliest case", columns, Object.entries(found.states))),
  ];
}

async function pairs(path, theCase, priors, other) {
  const names = [theCase.about, other];
  const found = await post(path("query"), { evidence: theCase.row(), targets: names, joint: names });
  const [firsts, seconds] = names
    .map((name) => theCase.nodes.get(name))
    .map((node) => (hasUnshownStates(node) ? allBars(node) : barsOf(node, priors[node.name])));
  const chance = (first, second) =>
    first.states.reduce((sum, state) => sum + probabilityOf(second, found.joint[state]), 0);
  const rows = firsts.flatMap((first) =>
    seconds.map((second) => [first.label, second.label, chance(first, second)]),
  );
  const columns = [
    ...names.map((title, at) => ({ title, cell: (row) => row[at] })),
    { title: "Probability", isNumber: true, cell: (row) => percent(row[2]) },
  ];
  const likeliest = rows.toSorted((a, b) => b[2] - a[2]).slice(0, MOST_PAIRS);
  return [
    warnings(found.warnings),
    h("div", { class: "tall" }, table("The likeliest pairs", columns, likeliest)),
  ];
}
