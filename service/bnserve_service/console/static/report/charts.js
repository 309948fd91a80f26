// The curves of a validation report.

import { h, styled, svg } from "../dom.js";
import { roundTicks, tickText } from "../ticks.js";

const [WIDTH, HEIGHT, LEFT, BOTTOM] = [440, 280, 58, 42];
const COLOURS = ["#1f63b5", "#d9730d", "#1b8a5a", "#c23b6e", "#7a52b3", "#1c2733"];
const PALE = "#9aa5b1";
const RARE = 0.15;
const PREDICTORS = {
  model: ["This model", COLOURS[0]],
  logistic_regression: ["Logistic regression", COLOURS[1]],
  act_on_all: ["Act on all", PALE],
};

/** Of many parts, the largest. A rare event gets square-root scales. */
export function calibrationChart(report, parts) {
  const drawn = parts.filter((part) => part.calibration.length > 0);
  const largest = drawn.toSorted((a, b) => b.rows - a.rows).slice(0, COLOURS.length);
  const shown = drawn.filter((part) => largest.includes(part));
  if (shown.length === 0) return null;
  const points = shown.flatMap((part) => part.calibration);
  const top = Math.max(...points.flatMap((point) => [point.predicted, point.high]), 1e-6);
  const scale = { low: 0, high: top, power: report.overall.metrics.prevalence < RARE ? 0.5 : 1 };
  const plot = diagonalPlot(
    scale,
    shown.map((part) => part.calibration),
  );
  const keys = shown.length > 1 ? shown.map((part, at) => [part.name, COLOURS[at]]) : [];
  const labels =
    report.event === null
      ? ["Level of the predicted quantile", "Share of rows below it"]
      : [`Predicted probability of ${report.event}`, "Observed share"];
  return plot.figure("Calibration", "The dotted line is perfect.", labels, keys);
}

export function meanChart({ by_prediction: points }) {
  const ends = points.flatMap(({ predicted, low, high }) => [predicted, low, high]);
  const [low, high] = [Math.min(...ends), Math.max(...ends)];
  const margin = (high - low || Math.abs(high) || 1) / 20;
  const plot = diagonalPlot({ low: low - margin, high: high + margin, power: 1 }, [points]);
  return plot.figure(
    "Means",
    "Each point is some rows with like predictions.",
    ["Predicted mean", "Observed mean"],
    [],
  );
}

/** What was observed against what was predicted, with its interval. */
function diagonalPlot(scale, curves) {
  const plot = new Plot(scale, scale);
  plot.line([scale.low, scale.high], [scale.low, scale.high], PALE, { "stroke-dasharray": "2 4" });
  curves.forEach((points, at) => {
    const column = (name) => points.map((point) => point[name]);
    plot.line(column("predicted"), column("observed"), COLOURS[at], { "stroke-width": 2 });
    for (const { predicted, observed, low, high } of points) {
      plot.line([predicted, predicted], [low, high], COLOURS[at], { opacity: 0.4 });
      plot.dot(predicted, observed, COLOURS[at]);
    }
  });
  return plot;
}

export function decisionChart(report) {
  const { thresholds, net_benefit: benefits } = report.decision_curve;
  const top = Math.max(report.overall.metrics.prevalence, 1e-6);
  const across = { low: 0, high: thresholds.at(-1), power: 1 };
  const plot = new Plot(across, { low: -0.15 * top, high: top, power: 1 });
  plot.line([0, across.high], [0, 0], PALE, { opacity: 0.5 });
  const names = Object.keys(PREDICTORS).filter((name) => name in benefits);
  for (const name of names.toReversed())
    plot.line(thresholds, benefits[name], PREDICTORS[name][1], { "stroke-width": 2 });
  const stored = report.threshold.probability;
  const isShown = stored !== null && stored <= across.high;
  if (isShown) plot.line([stored, stored], [-top, top], PALE, { "stroke-dasharray": "6 4" });
  return plot.figure(
    "Decision curve",
    `Higher is better.${isShown ? " The dashed line is its threshold." : ""}`,
    [`Act from this probability of ${report.event}`, "Net benefit a row"],
    names.map((name) => PREDICTORS[name]),
  );
}

/** Each scale is `{ low, high, power }`. What lies below the frame is cut off. */
class Plot {
  constructor(across, up) {
    const share = ({ low, high, power }, value) => ((value - low) / (high - low)) ** power;
    this.x = (value) => LEFT + (WIDTH - LEFT - 6) * share(across, value);
    this.y = (value) => 6 + (HEIGHT - BOTTOM - 6) * (1 - share(up, value));
    [this.across, this.up, this.marks] = [across, up, []];
  }

  line(xs, ys, color, attributes) {
    const d = `M${xs.map((x, at) => `${this.x(x)},${this.y(ys[at])}`).join(" L")}`;
    this.marks.push(svg("path", { d, color, ...attributes }));
  }

  dot(x, y, color) {
    this.marks.push(svg("circle", { cx: this.x(x), cy: this.y(y), r: 3.5, color }));
  }

  figure(title, note, [xLabel, yLabel], keys) {
    const floor = HEIGHT - BOTTOM;
    const text = (x, y, anchor, words, more) => svg("text", { x, y, "text-anchor": anchor, ...more }, words);
    const picture = svg(
      "svg",
      { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": title },
      svg("path", { d: `M${LEFT},0 V${floor} H${WIDTH}`, color: PALE }),
      ticksOf(this.across).map((tick) => text(this.x(tick), floor + 16, "middle", tickText(tick))),
      ticksOf(this.up).map((tick) => text(LEFT - 6, this.y(tick) + 4, "end", tickText(tick))),
      text((LEFT + WIDTH) / 2, HEIGHT - 4, "middle", xLabel),
      text(-floor / 2, 10, "middle", yLabel, { transform: "rotate(-90)" }),
      svg("svg", { width: WIDTH, height: floor + 4 }, this.marks),
    );
    const key = ([name, color]) => styled(h("span", { class: "key" }, `● ${name}`), { color });
    const caption = h("figcaption", {}, h("strong", {}, title), " ", h("small", {}, note));
    return h("figure", { class: "stack" }, caption, picture, h("div", {}, keys.map(key)));
  }
}

/** Round numbers, about evenly spaced on the scale. */
function ticksOf({ low, high, power }) {
  const round = (value) => Number(value.toPrecision(1));
  if (power !== 1) return [0, ...[0.2, 0.4, 0.6, 0.8].map((share) => round(high * share ** 2))];
  return roundTicks(low, high);
}
