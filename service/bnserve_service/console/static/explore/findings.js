// Beside the network: the evidence, the prediction, why, and which test to do next.

import { post } from "../api.js";
import { fill, h, styled } from "../dom.js";
import { percent } from "../format.js";
import { outcome, select, warnings } from "../widgets.js";
import { barParts, barsOf, hasUnshownStates, probabilityOf, stateLabel } from "./bars.js";
import { intervalsFor, LEVEL, reasonsFor } from "./reasons.js";
import { whatIfButtons } from "./what-if.js";

const MOST_TESTS = 5;
const LEAST_BITS = 0.0005;
const UNUSUAL = 0.99;

export class Findings {
  constructor(model, path, priors, theCase, actions) {
    Object.assign(this, { model, path, priors, case: theCase, actions });
    this.evidence = h("section", { "aria-label": "Evidence", tabindex: -1 });
    this.prediction = outcome();
    this.tests = outcome();
    this.element = h(
      "aside",
      { class: "findings" },
      this.prediction.element,
      this.tests.element,
      this.evidence,
    );
  }

  showCase() {
    const { evidence } = this.case;
    const button = (attributes, act, ...content) => {
      const onclick = () => {
        act();
        this.evidence.focus({ preventScroll: true }); // the button is gone
      };
      return h("button", { ...attributes, onclick }, content);
    };
    const chip = (name) =>
      button(
        { class: "chip", "aria-label": `Take back ${this.finding(name)}` },
        () => this.actions.observe(name, null),
        h("span", { class: "clipped" }, this.finding(name)),
        "✕",
      );
    const clear = evidence.size > 0 && button({ class: "quiet" }, this.actions.clear, "Clear all");
    fill(
      this.evidence,
      h("header", { class: "spread" }, h("h2", {}, "Evidence"), clear),
      evidence.size > 0
        ? h("div", { class: "chips" }, [...evidence.keys()].map(chip))
        : hint("Click a state, or type a number, on any node."),
    );
  }

  showProblem(notice) {
    this.prediction.run("", async () => notice);
    this.tests.run("", async () => null);
  }

  showAnswer(answer) {
    const { about, evidence } = this.case;
    const isOpen = about !== null && !evidence.has(about);
    const waiting =
      about === null
        ? "Click a node's name to ask about it."
        : `${this.titleOf(about)} is observed. Click another node's name to ask about it.`;
    this.prediction.run("", async () => [
      warnings(answer.warnings),
      isOpen ? await this.predicted(answer.posteriors[about]) : section("Prediction", hint(waiting)),
    ]);
    this.tests.run("", async () => isOpen && this.nextTests());
  }

  async predicted(posterior) {
    const node = this.case.nodes.get(this.case.about);
    const [title, prior] = [this.titleOf(node.name), this.priors[node.name]];
    const bars = barsOf(node, prior, posterior);
    if (hasUnshownStates(node))
      bars.sort((a, b) => probabilityOf(b, posterior) - probabilityOf(a, posterior));
    const [reasons, intervals] = await Promise.all([
      reasonsFor(this.model, this.path, this.case, bars, posterior),
      intervalsFor(this.model, this.path, this.case),
    ]);
    const { choice, weights, rarity } = reasons;
    const bounds = choice.states.length === 1 && intervals?.[choice.states[0]];
    const probability = probabilityOf(choice, posterior);
    const isByRule = bars.some((bar) => probabilityOf(bar, posterior) > probability + 1e-9);
    return [
      section(
        "Prediction",
        h(
          "p",
          { class: "verdict" },
          h("span", {}, `${title}: `, h("strong", {}, choice.label)),
          h("strong", {}, percent(probability)),
        ),
        bounds && hint(`${LEVEL * 100}% credible interval: ${bounds.map(percent).join(" to ")}`),
        bars.map((bar) => h("div", { class: "bar" }, barParts(bar, prior, posterior))),
        isByRule && hint("The model's costs call for this class, though another is more probable."),
        rarity >= UNUSUAL &&
          warnings(["This case is unusual: the model expects fewer than 1 in 100 to be as odd."]),
        whatIfButtons(this.model, this.path, this.case),
      ),
      weights.length > 0 && this.why(reasons, node, posterior),
    ];
  }

  /** Of the model's target, any class can be explained. With two, one is just the other turned round. */
  why({ choice, weightsFor, ...first }, node, posterior) {
    const rows = (bar, { weights, addUp }) => {
      const [from, to] = [this.priors[node.name], posterior].map((each) => percent(probabilityOf(bar, each)));
      const meaning = addUp
        ? `Each finding's part in moving the odds of “${bar.label}”, from ${from} to ${to}.`
        : `What each finding does to the odds of “${bar.label}”, given the rest.`;
      return h("div", {}, hint(meaning), this.weightRows(weights));
    };
    const shown = outcome();
    fill(shown.element, rows(choice, first));
    const onchange = ({ target: { value } }) =>
      shown.run("", async () => rows({ label: value, states: [value] }, await weightsFor(value)));
    const picker =
      weightsFor &&
      node.states.length > 2 &&
      select(node.states, choice.label, { "aria-label": "Class to explain", onchange });
    return section("Why", picker && h("p", {}, picker), shown.element);
  }

  weightRows(weights) {
    const longest = Math.max(...weights.map(({ weight }) => Math.min(Math.abs(weight), 5)), 1);
    return weights.map(({ feature, weight }) =>
      h(
        "div",
        { class: `bar weight ${weight < 0 ? "against" : ""}` },
        h("span", { class: "label", title: this.finding(feature) }, this.finding(feature)),
        styled(h("span", { class: "track" }), { "--now": Math.min(Math.abs(weight) / longest, 1) }),
        h(
          "span",
          { class: "share", title: `A weight of evidence of ${weight.toFixed(2)} nats` },
          factorOf(weight),
        ),
      ),
    );
  }

  async nextTests() {
    const { about } = this.case;
    const advice = await post(this.path("next-test"), { row: this.case.row(), targets: [about] });
    const tests = advice.tests.filter((test) => test.information >= LEAST_BITS).slice(0, MOST_TESTS);
    const row = ({ feature, information }) =>
      h(
        "button",
        { class: "bar test", onclick: () => this.actions.reveal(feature) },
        h("span", { class: "label", title: this.titleOf(feature) }, this.titleOf(feature)),
        styled(h("span", { class: "track" }), { "--now": information / tests[0].information }),
        h(
          "span",
          { class: "share", title: `${information.toFixed(3)} bits` },
          percent(information / advice.entropy),
        ),
      );
    const meaning =
      tests.length > 0
        ? "How much of the remaining doubt each is expected to remove."
        : "Nothing else would tell much.";
    return section("Test next", hint(meaning), tests.map(row));
  }

  titleOf(name) {
    return this.case.nodes.get(name)?.label || name;
  }

  finding(name) {
    return `${this.titleOf(name)}: ${stateLabel(this.case.nodes.get(name), this.case.evidence.get(name))}`;
  }
}

export function section(title, ...content) {
  return h("section", { "aria-label": title }, h("h2", {}, title), content);
}

export function hint(text) {
  return h("p", {}, h("small", {}, text));
}

function factorOf(weight) {
  const factor = Math.exp(Math.abs(weight));
  return `${weight < 0 ? "÷" : "×"} ${factor >= 999.5 ? "999+" : factor.toPrecision(factor < 99.5 ? 2 : 3)}`;
}
