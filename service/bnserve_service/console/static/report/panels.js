// A validation report as panels, for a job, a version or an evaluation.

import { modelPath, send } from "../api.js";
import { h } from "../dom.js";
import { count, percent, words } from "../format.js";
import { figure, metricColumns, metricTiles } from "../metrics.js";
import { actionForm, download, folded, panel, table } from "../widgets.js";
import { calibrationChart, decisionChart, meanChart } from "./charts.js";
import { ruleText } from "./settings.js";

const CALIBRATION = ["calibration_in_the_large", "calibration_slope"];
const OF_NUMBERS = ["rmse", "mae", "pinball_loss", "bias", "cover", "interval_width"];
const COMPARED = ["auc", "log_loss", "brier_score", ...CALIBRATION, ...OF_NUMBERS];
const PART_METRICS = ["prevalence", "auc", ...CALIBRATION, "sensitivity", "specificity", ...OF_NUMBERS];
const CLASS_METRICS = ["prevalence", "sensitivity", "specificity", "precision", "f1"];

/** `result` has `metrics`, `per_class` and perhaps `validation`. With a `ref`, its predictions are offered. */
export function reportPanels(result, measured, ref) {
  const [report, classes] = [result.validation, Object.keys(result.per_class)];
  const hasEvent = Boolean(report) && report.event !== null;
  const isNumber = Boolean(report) && "pinball_loss" in report.overall.metrics;
  return [
    panel(
      ref ? "On rows that it did not learn from" : "On your table",
      h("p", { class: "muted" }, measured, report && about(report)),
      metricTiles(result.metrics),
      ref && (hasEvent || isNumber) && heldOutForm(ref),
    ),
    (hasEvent || isNumber) &&
      panel("What the model adds", baselines(report, isNumber ? "pinball_loss" : "log_loss")),
    isNumber && report.by_prediction.length > 0 && panel("Do its numbers hold?", charts(report)),
    hasEvent && panel(`The probability of ${report.event}`, rule(report), charts(report)),
    report?.breakdowns.map((breakdown) => breakdownPanel(report, breakdown)),
    classes.length > 0 && panel("By class", h("div", { class: "tall" }, byClass(classes, result.per_class))),
  ];
}

function about({ overall, groups, group, weight, interval, features, training_rows: trainingRows }) {
  const how =
    (groups ? ` in ${count(groups, "group")} of ${group}` : "") + (weight ? `, weighted by ${weight}` : "");
  const source = trainingRows ? `, learnt from ${count(trainingRows, "row")}` : "";
  return (
    ` It scored ${count(overall.rows, "row")}${how}. The model has ${count(features.length, "feature")}${source}.` +
    ` Under each figure is its ${Number((100 * interval).toPrecision(3))}% confidence interval.`
  );
}

function heldOutForm(ref) {
  const save = async () => {
    const response = await send("GET", modelPath(ref, "held-out"), undefined, { Accept: "text/csv" });
    return download(response, `${ref.replace(":", "-")}-held-out.csv`);
  };
  return actionForm("Fetching…", save, h("p", {}, h("button", {}, "Download the held-out predictions")));
}

function baselines(report, loss) {
  const lines = [{ name: "this_model", metrics: report.overall.metrics, gains: {} }, ...report.baselines];
  const gain = (name) => ({
    title: `${words(name)}: the model is better by`,
    isNumber: true,
    cell: (line) => figure(line.gains, name),
  });
  const columns = [
    {
      title: "Predictor",
      cell: (line) => [h("strong", {}, words(line.name)), h("small", { class: "reason" }, line.note)],
    },
    ...metricColumns(lines, (line) => line.metrics, COMPARED),
    gain(loss),
  ];
  return table("The model beside simpler predictors", columns, lines);
}

function rule({ threshold, event, overall }) {
  const decision = { ...threshold, positive_class: event, threshold: threshold.probability };
  return h("p", {}, `The prevalence is ${percent(overall.metrics.prevalence)}. ${ruleText(decision)}`);
}

function charts(report) {
  const second = report.event === null ? meanChart(report) : decisionChart(report);
  return h("div", { class: "charts" }, calibrationChart(report, [report.overall]), second);
}

function breakdownPanel(report, { by, column, parts }) {
  const title = { known: "When less is known", period: `By period of ${column}`, subgroup: `By ${column}` }[
    by
  ];
  const note = (part) => (Object.keys(part.metrics).length === 0 ? "too few rows" : part.stand_in);
  const name = (part) => [
    h("strong", {}, part.name),
    note(part) !== part.name && h("small", { class: "reason" }, note(part)),
  ];
  const columns = [
    { title: column ?? "Features known", cell: name },
    { title: "Rows", isNumber: true, cell: (part) => count(part.rows) },
    ...metricColumns(parts, (part) => part.metrics, [...PART_METRICS, "log_likelihood"]),
  ];
  const chart = calibrationChart(report, parts);
  return panel(
    title,
    by === "known" &&
      h("p", { class: "muted" }, "The same rows again, with the other features hidden at random."),
    h("div", { class: "tall" }, table(`Metrics by ${column ?? "features known"}`, columns, parts)),
    chart && folded("Calibration curves", h("div", { class: "charts" }, chart)),
  );
}

function byClass(classes, metrics) {
  const columns = [
    { title: "Class", cell: (name) => h("strong", {}, name) },
    ...metricColumns(classes, (name) => metrics[name], CLASS_METRICS),
  ];
  return table("Metrics by class", columns, classes);
}
