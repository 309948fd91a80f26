// Beside the network: the evidence, the prediction, why, and which test to do next.

import { post } from "../api.js";
import { fill, h, styled } from "../dom.js";
import { measure, percent } from "../format.js";
import { folded, outcome, select, warnings } from "../widgets.js";
import { allBars, barParts, barsOf, hasUnshownStates, probabilityOf, stateLabel } from "./bars.js";
import {
  changeText,
  hasMean,
  intervalRows,
  limitForm,
  reasonsForMean,
  summaryOf,
  valueText,
} from "./number.js";
import { intervalsFor, LEVEL, reasonsFor } from "./reasons.js";
import { whatIfButtons } from "./what-if.js";

const MOST_TESTS = 5;
const MOST_FAULTS = 5;
const LEAST_GAIN = 0.0005;
const UNUSUAL = 0.99;

export class Findings {
  constructor(model, path, unobserved, theCase, actions) {
    Object.assign(this, { model, path, unobserved, priors: unobserved.posteriors, case: theCase, actions });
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
        h("span", {}, this.finding(name)),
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
      this.warnings(answer),
      isOpen ? await this.predicted(answer) : section("Prediction", hint(waiting)),
      this.faults(answer.posteriors),
    ]);
    this.tests.run("", async () => isOpen && this.nextTests());
  }

  warnings(answer) {
    const lacking = this.case.leftOut.map(
      ([name, value]) => `This version cannot take ${name}: ${value}, so it is left out.`,
    );
    return warnings([...lacking, ...answer.warnings]);
  }

  async predicted(answer) {
    const node = this.case.nodes.get(this.case.about);
    const [prior, posterior] = [this.priors[node.name], answer.posteriors[node.name]];
    const bars = hasUnshownStates(node) ? allBars(node) : barsOf(node, prior);
    const ranked = bars.toSorted((a, b) => probabilityOf(b, posterior) - probabilityOf(a, posterior));
    const isNumber = hasMean(this.model, node, answer);
    const usual = isNumber ? undefined : this.usualState(node);
    const chosen = bars.find(({ states }) => states.includes(this.case.state ?? usual));
    const { name, figure, details, note, rarity, why } = await (isNumber && !chosen
      ? this.ofMean(node, summaryOf(answer, node))
      : this.ofState(chosen, ranked[0], prior, posterior));
    const rows = (hasUnshownStates(node) ? ranked : bars).map((bar) =>
      h("div", { class: "bar" }, barParts(bar, prior, posterior)),
    );
    return [
      section(
        [
          "Prediction",
          this.stateSwitch(
            node,
            bars,
            chosen,
            usual === undefined && (isNumber ? "the mean" : "the likeliest"),
          ),
        ],
        h(
          "p",
          { class: "verdict" },
          h("span", {}, `${this.titleOf(node.name)}: `, name),
          h("strong", {}, figure),
        ),
        details,
        h("div", { class: "states" }, rows),
        note && hint(note),
        rarity >= UNUSUAL &&
          warnings(["This case is unusual: the model expects fewer than 1 in 100 to be as odd."]),
        whatIfButtons(this.model, this.path, this.case, this.priors),
      ),
      why,
    ];
  }

  async ofState(chosen, likeliest, prior, posterior) {
    const [{ choice, predicted, weights, addUp, rarity }, intervals] = await Promise.all([
      reasonsFor(this.model, this.path, this.case, chosen, likeliest, posterior),
      intervalsFor(this.model, this.path, this.case),
    ]);
    const bounds = choice.states.length === 1 && intervals?.[choice.states[0]];
    const isByRule =
      predicted && probabilityOf(likeliest, posterior) > probabilityOf(predicted, posterior) + 1e-9;
    const rule = isByRule ? " by its threshold or costs, though another class is more probable" : "";
    const [from, to] = [prior, posterior].map((each) => percent(probabilityOf(choice, each)));
    const longest = Math.max(...weights.map(({ weight }) => Math.min(Math.abs(weight), 5)), 1);
    return {
      name: h("strong", {}, choice.label),
      figure: to,
      details: bounds && hint(`${LEVEL * 100}% credible interval: ${bounds.map(percent).join(" to ")}`),
      note:
        predicted &&
        (isByRule || predicted.value !== choice.value) &&
        `The model predicts “${predicted.label}”${rule}.`,
      rarity,
      why: this.why(`the odds of “${choice.label}”`, addUp && [from, to], weights, longest, factorOf),
    };
  }

  async ofMean(node, now) {
    const before = summaryOf(this.unobserved, node);
    const { weights, addUp, rarity } = await reasonsForMean(this.model, this.path, this.case, now.mean);
    const [from, to] = [before, now].map(({ mean }) => valueText(node, mean));
    const longest =
      Math.max(...weights.map(({ weight }) => Math.abs(weight)), (before.high - before.low) / 10) || 1;
    return {
      name: "mean",
      figure: to,
      details: [
        hint(`The median is ${valueText(node, now.median)}.`),
        intervalRows(node, now, before),
        limitForm(node, this.path, this.case),
      ],
      rarity,
      why: this.why("the mean", addUp && [from, to], weights, longest, (change) => changeText(node, change)),
    };
  }

  /** Of two states, people ask about the positive, faulty or rare one. Of more, about the likeliest. */
  usualState({ name, states, fault_states: faults }) {
    if (states.length !== 2) return undefined;
    const [prior, [first, second]] = [this.priors[name], states];
    const positive = name === this.model.target ? this.model.decision?.positive_class : undefined;
    return faults[0] ?? positive ?? (prior[first] < prior[second] ? first : second);
  }

  stateSwitch(node, bars, chosen, otherwise) {
    const choices = bars.map(({ value, label }) => [value, `for ${label}`]);
    const onchange = ({ target }) => this.actions.ask(node.name, target.value || undefined);
    const usual = otherwise ? [["", `for ${otherwise}`]] : [];
    return select([...usual, ...choices], chosen?.value, { "aria-label": "State to speak for", onchange });
  }

  /** A network made for diagnosis marks the states that are faults. */
  faults(posteriors) {
    const faults = this.model.nodes
      .filter(({ name, diagnosis_target: isTarget }) => isTarget && !this.case.evidence.has(name))
      .flatMap((node) =>
        node.fault_states.map((state) => ({ node, state, chance: posteriors[node.name][state] })),
      );
    const row = ({ node, state }) => {
      const bar = { label: `${this.titleOf(node.name)}: ${stateLabel(node, state)}`, states: [state] };
      const onclick = () => this.actions.ask(node.name, state);
      return h(
        "button",
        { class: "bar", onclick },
        barParts(bar, this.priors[node.name], posteriors[node.name]),
      );
    };
    const rows = faults.toSorted((a, b) => b.chance - a.chance).map(row);
    const others =
      rows.length > MOST_FAULTS && folded(`${rows.length - MOST_FAULTS} more`, rows.slice(MOST_FAULTS));
    return rows.length > 1 && section("Likeliest faults", rows.slice(0, MOST_FAULTS), others);
  }

  /** With a `move`, from one figure to another, the weights add up to it. */
  why(subject, move, weights, longest, textOf) {
    const meaning = move
      ? `Each finding's part in moving ${subject}, from ${move.join(" to ")}.`
      : `What each finding does to ${subject}, given the rest.`;
    const row = ({ feature, weight }) =>
      h(
        "div",
        { class: `bar weight ${weight < 0 ? "against" : ""}` },
        h("span", { class: "label" }, this.finding(feature)),
        styled(h("span", { class: "track" }), { "--now": Math.min(Math.abs(weight) / longest, 1) }),
        h("span", { class: "share" }, textOf(weight)),
      );
    return weights.length > 0 && section("Why", hint(meaning), weights.map(row));
  }

  /** A numeric target's tests cut its error, and all others remove entropy. */
  async nextTests() {
    const advice = await post(this.path("next-test"), { row: this.case.row(), targets: [this.case.about] });
    const isNumber = "error" in advice;
    const tests = advice.tests
      .filter((test) =>
        isNumber ? test.reduction > LEAST_GAIN * advice.error : test.information >= LEAST_GAIN,
      )
      .slice(0, MOST_TESTS)
      .map(({ feature, reduction, information }) => [
        feature,
        isNumber ? reduction / advice.error : information / advice.entropy,
      ]);
    const row = ([feature, share]) =>
      h(
        "button",
        { class: "bar test", onclick: () => this.actions.reveal(feature) },
        h("span", { class: "label" }, this.titleOf(feature)),
        styled(h("span", { class: "track" }), { "--now": share / tests[0][1] }),
        h("span", { class: "share" }, percent(share)),
      );
    const doubt = isNumber
      ? `the mean's typical error, now ${measure(advice.error, 3)},`
      : "the remaining doubt";
    const meaning =
      tests.length > 0 ? `How much of ${doubt} each is expected to remove.` : "Nothing else would tell much.";
    return section("Test next", hint(meaning), tests.map(row));
  }

  titleOf(name) {
    return this.case.nodes.get(name)?.label || name;
  }

  finding(name) {
    return `${this.titleOf(name)}: ${stateLabel(this.case.nodes.get(name), this.case.evidence.get(name))}`;
  }
}

/** `heading` is a title, or a title and a control to stand beside it. */
export function section(heading, ...content) {
  const [title, control] = [heading].flat();
  return h(
    "section",
    { "aria-label": title },
    h("header", { class: "spread" }, h("h2", {}, title), control),
    content,
  );
}

export function hint(text) {
  return h("p", {}, h("small", {}, text));
}

function factorOf(weight) {
  const factor = Math.exp(Math.abs(weight));
  return `${weight < 0 ? "÷" : "×"} ${factor >= 999.5 ? "999+" : factor.toPrecision(factor < 99.5 ? 2 : 3)}`;
}
