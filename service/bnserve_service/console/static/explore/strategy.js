// Beside an influence diagram: the best policies, what each option is worth, and what is worth finding out.

import { post } from "../api.js";
import { h, styled } from "../dom.js";
import { amount } from "../format.js";
import { dialog, outcome, table, warnings } from "../widgets.js";
import { stateLabel } from "./bars.js";
import { Findings, hint, section } from "./findings.js";
import { nameOf, tornado } from "./what-if.js";

const MOST_RULES = 200;
const MOST_VALUES = 5;
const MOST_PARAMETERS = 8;

export class StrategyFindings extends Findings {
  showAnswer(answer) {
    const decisions = Object.keys(answer.policies);
    const memory = answer.remembers ? "remembers all that came before it" : "knows only its parents";
    this.prediction.run("", async () => [
      this.warnings(answer),
      section(
        "Best strategy",
        h(
          "p",
          { class: "verdict" },
          h("span", {}, "Expected utility"),
          h("strong", {}, amount(answer.expected_utility)),
        ),
        decisions.length > 1 && hint(`Each decision ${memory}.`),
      ),
      decisions.map((name) => section(this.titleOf(name), this.policy(name, answer))),
    ]);
    this.tests.run("", async () => decisions.length > 0 && this.information());
  }

  /** A decision that waits on nothing has its options. Any other has a rule for each situation. */
  policy(name, { policies, options, choices }) {
    const { observes, rules } = policies[name];
    const label = (node, state) => stateLabel(this.case.nodes.get(node), state);
    const worth = (cell) => ({ title: "Worth", isNumber: true, cell: (row) => amount(cell(row)) });
    if (observes.length === 0) {
      const option = (state) => h(state === choices[name] ? "strong" : "span", {}, label(name, state));
      const columns = [{ title: "Option", cell: option }, worth((state) => options[name][state])];
      const { states } = this.case.nodes.get(name);
      return [
        table(`Options of ${name}`, columns, states),
        states.length > 1 &&
          h("button", { class: "quiet", onclick: () => this.showFlips(name) }, "What would change it…"),
      ];
    }
    const situation = ({ given }) =>
      observes.map((node) => h("div", {}, `${this.titleOf(node)}: ${label(node, given[node])}`));
    const columns = [
      { title: "If", cell: situation },
      { title: "Choose", cell: ({ choice }) => h("strong", {}, label(name, choice)) },
      worth((rule) => rule.options[rule.choice]),
    ];
    return [
      table(`Policy of ${name}`, columns, rules.slice(0, MOST_RULES)),
      rules.length > MOST_RULES && hint(`These are the first ${MOST_RULES} rules. Evidence narrows them.`),
    ];
  }

  async information() {
    const { values } = await post(this.path("value-of-information"), { evidence: this.case.row() });
    const gains = Object.entries(values).filter(([, value]) => value > 0);
    const best = gains.toSorted((a, b) => b[1] - a[1]).slice(0, MOST_VALUES);
    const row = ([name, value]) =>
      h(
        "button",
        { class: "bar test", onclick: () => this.actions.reveal(name) },
        h("span", { class: "label", title: this.titleOf(name) }, this.titleOf(name)),
        styled(h("span", { class: "track" }), { "--now": value / best[0][1] }),
        h("span", { class: "share" }, amount(value, 4)),
      );
    const meaning =
      best.length > 0
        ? "What knowing each, as early as it can be known, would add."
        : "No one node would add.";
    return section("Worth finding out", hint(meaning), best.map(row));
  }

  showFlips(decision) {
    const content = outcome();
    dialog(`What would change ${decision}?`, content.element);
    content.run("Working it out…", async () => {
      const asked = { decision, evidence: this.case.row(), limit: MOST_PARAMETERS };
      const found = await post(this.path("decision-sensitivity"), asked);
      const flips = [...found.flips, ...found.utility_flips];
      return [
        warnings(found.warnings),
        flips.length > 0 ? flipsTable(flips) : h("p", {}, "No change to one parameter was found to flip it."),
        h("h3", {}, `The lead of “${found.choice}” over “${found.rival}”`),
        tornado({ ...found, posterior: found.lead }, (lead) => amount(lead, 4)),
      ];
    });
  }
}

/** A utility on the canvas: what it is expected to bring, if the policies are followed. */
export class UtilityCard {
  constructor({ name, label }, actions) {
    this.figure = h("p", { class: "worth" });
    const tableButton = h("button", {
      class: "icon",
      title: "Show its table",
      "aria-label": `Table of ${name}`,
      onclick: () => actions.showTable(name),
    });
    this.element = h(
      "section",
      { class: "card utility", role: "group", "aria-label": name, tabindex: -1 },
      h("header", {}, h("span", { class: "name" }, label || name), tableButton),
      this.figure,
    );
  }

  update(payoff) {
    this.figure.textContent = payoff ? amount(payoff.mean) : "–";
  }
}

function flipsTable(flips) {
  const columns = [
    { title: "Any one change", cell: nameOf },
    { title: "Now", isNumber: true, cell: ({ value }) => amount(value, 4) },
    { title: "Past", isNumber: true, cell: ({ needed }) => amount(needed, 4) },
    { title: "Choose", cell: ({ choice }) => choice },
  ];
  return table("Changes that flip the choice", columns, flips);
}
