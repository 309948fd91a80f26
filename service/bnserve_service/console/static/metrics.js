// Metrics as table columns and tiles.

import { h } from "./dom.js";
import { count, words } from "./format.js";

const MEANINGS = {
  accuracy: "The share of rows that get the right class. Higher is better.",
  balanced_accuracy: "The same, with every class counting equally. Higher is better.",
  auc: "How well rows are ranked: 0.5 is chance, and 1 is perfect. Higher is better.",
  log_loss: "How far off the probabilities are. Lower is better.",
  log_likelihood: "How well the network foresees a new row. Higher is better.",
};
const CALIBRATION = {
  calibration_in_the_large: "0 is right. Above it, the event happens more often than predicted.",
  calibration_slope: "1 is right. Below it the model is too sure, and above it too timid.",
};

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
  const isBetter = value > 0 === MEANINGS[name].endsWith("Higher is better.");
  const size = Math.abs(value).toFixed(3);
  return Number(size) === 0 ? "the same" : `${size} ${isBetter ? "better" : "worse"}`;
}

export function figure(metrics, name) {
  const [value, spread] = [metrics[name], metrics[`${name}_std`]];
  if (typeof value !== "number") return "–";
  if (SIZES.includes(name)) return count(value);
  const [low, high] = [metrics[`${name}_low`], metrics[`${name}_high`]];
  if (low !== undefined) {
    const ends = `${low.toFixed(3)} to ${high.toFixed(3)}`;
    return [value.toFixed(3), h("small", { class: "interval", title: "Its confidence interval" }, ends)];
  }
  const margin = typeof spread === "number" && ` ±${spread.toFixed(3)}`;
  return [value.toFixed(3), margin && h("small", { title: "The standard deviation over the folds" }, margin)];
}
