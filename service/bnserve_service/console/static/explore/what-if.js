// Two further questions about a node, each in a dialog: what setting another node would do to it, and which
// table entries its posterior rests on. Both take the evidence that is on the network.

import { post } from "../api.js";
import { h, svg } from "../dom.js";
import { percent } from "../format.js";
import { dialog, field, outcome, select, table, warnings } from "../widgets.js";
import { allBars, stateLabel } from "./bars.js";
import { changeText, valueText } from "./number.js";
import { showTogether } from "./together.js";

const MOST_PARAMETERS = 12;
const CHART_WIDTH = 260;

/** The buttons for further questions. A model that is more than one network answers only one of them. */
export function whatIfButtons(model, path, theCase, priors) {
  const button = (label, show) =>
    h("button", { class: "quiet", onclick: () => show(path, theCase, priors) }, label);
  const isSingle = model.member_weights.length === 1 && model.learner !== "ensemble";
  return h(
    "div",
    { class: "row further" },
    isSingle && [button("Intervene…", showEffect), button("Sensitivity…", showSensitivity)],
    button("Together…", showTogether),
  );
}

function showEffect(path, theCase) {
  const { about, nodes } = theCase;
  const content = outcome();
  const load = () =>
    content.run("Working it out…", async () => {
      const treatment = choice.value;
      if (!treatment) return null;
      const evidence = theCase.row(treatment);
      const effect = await post(path("effect"), { treatment, outcome: about, evidence });
      const isNumber = Object.keys(effect.means).length > 0 && nodes.get(about).states.length > 2;
      const tableOf = isNumber ? meansTable : effectTable;
      return [warnings(effect.warnings), tableOf(effect, nodes.get(treatment), nodes.get(about))];
    });
  const others = [...nodes.keys()].filter((name) => name !== about);
  const choice = select([["", "Choose a node…"], ...others], "", { onchange: load });
  const hint = "Setting a node, as in an experiment, cuts it off from its causes.";
  dialog(
    `What would change ${about}?`,
    h("div", { class: "stack" }, field("Node to set", choice, hint), content.element),
  );
}

function effectTable({ posteriors, differences, observed, baseline }, treatment, result) {
  const figure = (title, cell) => ({ title, isNumber: true, cell });
  const points = (change) => `${change < 0 ? "−" : "+"}${Math.abs(change * 100).toFixed(1)} points`;
  const columns = [
    { title: result.name, cell: ({ state }) => stateLabel(result, state) },
    { title: treatment.name, cell: ({ option }) => stateLabel(treatment, option) },
    figure("If set", ({ option, state }) => percent(posteriors[option][state])),
    figure("Change", ({ option, state }) => (option === baseline ? "" : points(differences[option][state]))),
    figure("If only seen", ({ option, state }) =>
      observed[option] ? percent(observed[option][state]) : "–",
    ),
  ];
  const options = treatment.states.filter((option) => Object.hasOwn(posteriors, option));
  const rows = result.states.flatMap((state) => options.map((option) => ({ option, state })));
  return h("div", { class: "tall" }, table(`The effect of ${treatment.name}`, columns, rows));
}

function meansTable({ means, mean_differences: changes, observed_means: seen, baseline }, treatment, result) {
  const figure = (title, cell) => ({ title, isNumber: true, cell });
  const columns = [
    { title: treatment.name, cell: (option) => stateLabel(treatment, option) },
    figure("Mean if set", (option) => valueText(result, means[option])),
    figure("Change", (option) => (option === baseline ? "" : changeText(result, changes[option]))),
    figure("If only seen", (option) => (Object.hasOwn(seen, option) ? valueText(result, seen[option]) : "–")),
  ];
  const options = treatment.states.filter((option) => Object.hasOwn(means, option));
  return h("div", { class: "tall" }, table(`The effect of ${treatment.name}`, columns, options));
}

function showSensitivity(path, theCase) {
  const { about, nodes } = theCase;
  const content = outcome();
  const load = () =>
    content.run("Working it out…", async () => {
      const found = await post(path("sensitivity"), {
        target: about,
        state: choice.value,
        evidence: theCase.row(),
        goal: goal.value === "" ? null : Number(goal.value),
        limit: MOST_PARAMETERS,
      });
      return [
        warnings(found.warnings),
        found.changes.length > 0 && changesTable(found.changes),
        tornado(found),
      ];
    });
  const choice = select(
    allBars(nodes.get(about)).map(({ value, label }) => [value, label]),
    theCase.state,
    { onchange: load },
  );
  const goal = h("input", { type: "number", min: 0, max: 1, step: "any", onchange: load });
  const hint = "A probability from 0 to 1. Any one of the changes listed would reach it.";
  dialog(
    `What does ${about} rest on?`,
    h("div", { class: "stack" }, field("State", choice), field("Goal", goal, hint), content.element),
  );
  load();
}

/** A row for each parameter, the widest swing first. */
export function tornado({ posterior, parameters, spread }, shown = percent) {
  if (parameters.length === 0) return h("p", {}, "No parameter moves it.");
  const swing = ({ lowered, raised }) => Math.abs(raised - lowered);
  const ends = parameters.flatMap(({ lowered, raised }) => [lowered, raised]);
  const [least, most] = [Math.min(...ends), Math.max(...ends)];
  const place = (value) => ((value - least) / (most - least || 1)) * CHART_WIDTH;
  const bar = (end, fill) =>
    svg("rect", {
      x: place(Math.min(end, posterior)),
      width: Math.abs(place(end) - place(posterior)),
      height: "100%",
      fill,
    });
  const bars = ({ lowered, raised }) =>
    svg("svg", { width: CHART_WIDTH, height: 12 }, bar(lowered, "#e58a1f"), bar(raised, "#1f63b5"));
  const columns = [
    { title: "Parameter", cell: nameOf },
    { title: "Now", isNumber: true, cell: ({ value }) => value.toPrecision(4) },
    { title: "Lowered", isNumber: true, cell: ({ lowered }) => shown(lowered) },
    { title: "Raised", isNumber: true, cell: ({ raised }) => shown(raised) },
    { title: "Swing", cell: bars },
  ];
  const rows = parameters.toSorted((a, b) => swing(b) - swing(a));
  return [
    h(
      "p",
      { class: "muted" },
      `It is ${shown(posterior)} now. Each parameter is lowered (orange) and raised (blue) by up to ${spread}.`,
    ),
    table("Tornado chart", columns, rows),
  ];
}

function changesTable(changes) {
  const columns = [
    { title: "Parameter", cell: nameOf },
    { title: "Now", isNumber: true, cell: ({ value }) => value.toPrecision(4) },
    { title: "Needed", isNumber: true, cell: ({ needed }) => needed.toPrecision(4) },
  ];
  return table("Changes that reach the goal", columns, changes);
}

/** An entry of a utility has no state. */
export function nameOf({ node, state, given }) {
  const parents = Object.entries(given).map((pair) => pair.join(" = "));
  if (state === null) return `${node}(${parents.join(", ")})`;
  return `P(${node} = ${state}${parents.length > 0 ? " | " : ""}${parents.join(", ")})`;
}
