// The answer about a numeric node: its mean and interval, its chance of passing a limit, and each finding's part.

import { post } from "../api.js";
import { h, styled } from "../dom.js";
import { measure, percent } from "../format.js";
import { outcome } from "../widgets.js";
import { dateText, daysOf } from "./bins.js";
import { isExplained, largestFirst, partsOf } from "./reasons.js";

/** A flag of two values is better told by their probabilities, as are a model's classes. */
export function hasMean(model, node, { means }) {
  if (node.name === model.target) return model.numeric_target;
  return Object.hasOwn(means, node.name) && node.few_numbers.length !== 2;
}

export function valueText(node, value) {
  return node.dates ? dateText(node, value) : measure(value);
}

export function changeText(node, change) {
  return `${change < 0 ? "−" : "+"}${measure(Math.abs(change), 3)}${node.dates ? " days" : ""}`;
}

/** `answer` is the API's. */
export function summaryOf({ means, quantiles }, { name }) {
  const { 0.05: low, 0.5: median, 0.95: high } = quantiles[name];
  return { mean: means[name], low, median, high };
}

/** The 90% interval and the mean, now and with no evidence, on one scale. */
export function intervalRows(node, now, before) {
  const ends = [now, before].flatMap(({ low, mean, high }) => [low, mean, high]);
  const [least, width] = [Math.min(...ends), Math.max(...ends) - Math.min(...ends) || 1];
  const row = (label, summary) => {
    const places = ["low", "mean", "high"].map((name) => [`--${name}`, (summary[name] - least) / width]);
    return h(
      "div",
      { class: "span" },
      h("small", {}, label),
      h("span", {}, `${valueText(node, summary.low)} to ${valueText(node, summary.high)}`),
      styled(h("span", { class: "track" }), Object.fromEntries(places)),
    );
  };
  return [row("90% interval", now), now.mean !== before.mean && row("With no evidence", before)];
}

/** The limit is a part of the case, so it stays while the evidence changes. */
export function limitForm(node, path, theCase) {
  const chance = outcome();
  const load = () =>
    chance.run("", async () => {
      if (!theCase.limit) return null;
      const above = [node.dates ? daysOf(theCase.limit) : Number(theCase.limit)];
      const answer = await post(path("query"), { evidence: theCase.row(), targets: [node.name], above });
      return h("strong", {}, percent(Object.values(answer.above[node.name])[0]));
    });
  const label = node.dates ? "Chance of after" : "Chance of more than";
  const input = h("input", {
    type: node.dates ? "date" : "number",
    step: "any",
    value: theCase.limit,
    "aria-label": label,
    onchange: () => {
      theCase.setLimit(input.value);
      load();
    },
  });
  load();
  return h("div", { class: "row limit" }, h("label", { class: "check" }, label, input), chance.element);
}

/** As `reasonsFor`, but the weights move the mean. */
export async function reasonsForMean(model, path, theCase, mean) {
  const [{ about }, row] = [theCase, theCase.row()];
  const names = Object.keys(row);
  if (names.length === 0) return { weights: [] };
  if (isExplained(model, theCase)) return partsOf(await post(path("explain"), { row }), row);
  const cases = names.map((name) => ({ evidence: theCase.row(name) }));
  const { answers } = await post(path("query"), { cases, targets: [about] });
  return {
    weights: largestFirst(names.map((feature, at) => ({ feature, weight: mean - answers[at].means[about] }))),
  };
}
