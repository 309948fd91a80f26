// Metrics as table columns and tiles.

import { h } from "./dom.js";
import { count, measure, words } from "./format.js";

const MEANINGS = {
  accuracy: "The share of rows that get the right class. Higher is better.",
  balanced_accuracy: "The same, with every class counting equally. Higher is better.",
  auc: "How well rows are ranked: 0.5 is chance, and 1 is perfect. Higher is better.",
  log_loss: "How far off the probabilities are. Lower is better.",
  rmse: "The mean's typical error, with large ones counting most. Lower is better.",
  mae: "The mean's average error. Lower is better.",
  r2: "The share of the variance that is explained. Higher is better.",
  pinball_loss: "How far off the quantiles are. Lower is better.",
  cover: "The share of rows inside their 90% interval. 0.9 is right.",
  log_likelihood: "How well the network foresees a new row. Higher is better.",
};
const CALIBRATION = {
  calibration_in_the_large: "0 is right. Above it, the event happens more often than predicted.",
  calibration_slope: "1 is right. Below it the model is too sure, and above it too timid.",
  bias: "0 is right. Above it, the mean is too high.",
  interval_width: "The average width of the 90% interval.",
};
const IN_UNITS = ["rmse", "mae", "pinball_loss", "bias", "interval_width"];

export const SIZES = ["features", "arcs"];
const MAIN_METRICS = [...Object.keys(MEANINGS), ...SIZES];

/** A column for each of the named metrics that some item has. */
export function metricColumns(items, metricsOf, names = MAIN_METRICS) {
  return names
    .filter((name) => items.some((item) => name in metricsOf(item)))
    .map((name) => ({
      name,
      title: h("span", { title: MEANINGS[name] ?? CALIBRATION[name] }, words(name)),
      isNumber: true,
      cell: (item) => figure(metricsOf(item), name),
    }));
}

export function metricTiles(metrics) {
  const tile = (name) =>
    h(
      "div",
      {},
      h("dt", {}, words(name)),
      h("dd", {}, figure(metrics, name)),
      h("dd", {}, h("small", {}, MEANINGS[name])),
    );
  return h(
    "dl",
    { class: "tiles" },
    Object.keys(MEANINGS)
      .filter((name) => name in metrics)
      .map(tile),
  );
}

/** How a metric differs from another model's. */
export function difference(metrics, name) {
  const value = metrics[`${name}_difference`];
  if (typeof value !== "number") return "–";
  const size = textOf(Math.abs(value), name);
  if (Number(size) === 0) return "the same";
  if (name === "cover") return `${size} ${value > 0 ? "more" : "less"}`;
  return `${size} ${value > 0 === MEANINGS[name].endsWith("Higher is better.") ? "better" : "worse"}`;
}

export function figure(metrics, name) {
  const [value, spread, low, high] = ["", "_std", "_low", "_high"].map((suffix) => metrics[name + suffix]);
  if (typeof value !== "number") return "–";
  // What rounding leaves of zero shows as zero.
  const text = (number) => textOf(Math.abs(number) < 1e-9 * (high - low) ? 0 : number, name);
  if (low !== undefined)
    return [
      text(value),
      h("small", { class: "interval", title: "Its confidence interval" }, `${text(low)} to ${text(high)}`),
    ];
  const margin = typeof spread === "number" && !SIZES.includes(name) && ` ±${text(spread)}`;
  return [text(value), margin && h("small", { title: "The standard deviation over the folds" }, margin)];
}

function textOf(value, name) {
  if (SIZES.includes(name)) return count(value);
  return IN_UNITS.includes(name) ? measure(value, 3) : value.toFixed(3);
}
