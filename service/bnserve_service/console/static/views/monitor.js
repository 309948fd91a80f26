// A version's traffic over time: from an alarm to the feature that raised it.

import { addressOf } from "../address.js";
import { get, modelPath, post } from "../api.js";
import { fill, h } from "../dom.js";
import { labelsOf } from "../explore/bars.js";
import { count, measure, percent } from "../format.js";
import { TableChooser } from "../forms/table-chooser.js";
import { modelPicker, showAnyModel } from "../model-picker.js";
import { featureBrowser, sharesChart } from "../monitor/features.js";
import { logControls } from "../monitor/log.js";
import { barPlot, linePlot } from "../monitor/plot.js";
import { actionForm, folded, outcome, panel, select, warnings } from "../widgets.js";

const HOUR = 3600 * 1000;
const STEPS = { hour: HOUR, day: 24 * HOUR, week: 7 * 24 * HOUR };
const RANGES = {
  "48h": { title: "The last 48 hours", period: "hour" },
  "7d": { title: "The last 7 days", period: "day" },
  "30d": { title: "The last 30 days", period: "day" },
  "90d": { title: "The last 90 days", period: "week" },
};
const LEAST_PERIODS = 7;
const MOST_CLASSES = 4;
const MOST_NAMES = 5;

export async function show(page, { subject: ref, parameters }) {
  if (!ref) return showAnyModel(page, "monitor", { needsTarget: true, served: true });
  const since = Object.hasOwn(RANGES, parameters.get("since")) ? parameters.get("since") : "7d";
  const { period } = RANGES[since];
  const linkTo = (more) => addressOf("monitor", ref, new URLSearchParams({ since, ...more }));
  const ranges = Object.entries(RANGES).map(([value, { title }]) => [value, title]);
  const onchange = (event) => (location.hash = linkTo({ since: event.target.value }));
  const choices = [select(ranges, since, { "aria-label": "Time", onchange }), modelPicker("monitor", ref)];
  fill(page, h("header", { class: "spread" }, h("h1", {}, "Monitor"), h("div", { class: "row" }, choices)));

  const report = await get(modelPath(ref, "drift"), { since, period });
  const version = `${report.model}:${report.version}`;
  const label = labelsOf(await get(modelPath(version)));
  const [plots, log] = [h("div", { class: "halves" }), outcome()];
  const axis = axisOf(report.periods, period);
  const plotOutcomes = async () => {
    const [latest, { periods }] = await Promise.all(
      ["drift", "performance"].map((action) => get(modelPath(version, action), { since, period })),
    );
    if (periods.length > 0) fill(plots, overTime(latest, periods, axisOf(latest.periods, period), linkTo));
  };
  // Outcomes need MLflow, and drift does not, so the view goes on without them.
  const tryOutcomes = () => plotOutcomes().catch(() => {});

  if (report.rows === 0) {
    page.append(
      h("p", { class: "empty" }, `Version ${report.version} has made no predictions in this time.`),
    );
  } else {
    const chosen = report.periods.find(({ start }) => start === parameters.get("period"));
    const until = chosen && new Date(Date.parse(chosen.start) + axis.step).toISOString();
    const shown = chosen ? await get(modelPath(version, "drift"), { since: chosen.start, until }) : report;
    const title = chosen
      ? `The ${period} of ${axis.name(Date.parse(chosen.start))} (UTC)`
      : RANGES[since].title;
    const all = chosen && h("a", { href: linkTo({}) }, "Show the whole time");
    const detail = panel(title, all, details(shown, label));
    fill(plots, overTime(report, [], axis, linkTo));
    page.append(verdict(report, axis, linkTo), panel("Over time", plots), detail);
    if (chosen) detail.scrollIntoView();
    tryOutcomes();
  }
  const check = folded("Check a table for drift", await tableForm(version, label));
  page.append(panel("Prediction log", log.element), Object.assign(check, { className: "panel" }));
  const controls = async () =>
    logControls(await get(modelPath(report.model, "logging")), reload, tryOutcomes);
  const reload = () => log.run("", controls);
  await reload();
}

async function tableForm(version, label) {
  const chooser = await TableChooser.make(
    "Drop a table here, or choose a file",
    "It is not kept, or counted as traffic.",
  );
  const check = async () => {
    const report = await post(modelPath(version, "drift"), chooser.form());
    const found = report.drifted ? `Drift in ${namesIn(report)}` : "No drift was found";
    const style = report.drifted ? "problem" : "plain";
    return [
      h("p", { class: `notice ${style}` }, `${found}, on ${count(report.rows, "row")}.`),
      details(report, label),
    ];
  };
  return actionForm(
    "Comparing…",
    check,
    chooser.zone,
    chooser.options,
    h("button", {}, "Compare with training"),
  );
}

function axisOf(periods, period) {
  if (periods.length === 0) return null;
  const [step, last] = [STEPS[period], Date.parse(periods.at(-1).start)];
  const first = Math.min(Date.parse(periods[0].start), last - (LEAST_PERIODS - 1) * step);
  const hours = period === "hour" && { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  const style = { timeZone: "UTC", month: "short", day: "numeric", ...hours };
  return { first, last, step, name: (time) => new Date(time).toLocaleString(undefined, style) };
}

function verdict(report, axis, linkTo) {
  const traffic = `${count(report.rows, "prediction")} by version ${report.version}`;
  const alarm = report.periods.findLast((period) => period.drifted);
  if (alarm) {
    const when = h("a", { href: linkTo({ period: alarm.start }) }, axis.name(Date.parse(alarm.start)));
    return h("p", { class: "notice problem" }, `Drift in ${namesIn(alarm)}, last on `, when, `. ${traffic}.`);
  }
  if (report.drifted) return h("p", { class: "notice problem" }, `Drift in ${namesIn(report)}. ${traffic}.`);
  return h(
    "p",
    { class: report.classes ? "notice done" : "muted" },
    `${traffic}${report.classes ? ", and no drift" : ""}.`,
  );
}

function namesIn({ features }) {
  const names = Object.keys(features);
  const rest = names.length > MOST_NAMES ? ` and ${names.length - MOST_NAMES} more` : "";
  return names.slice(0, MOST_NAMES).join(", ") + rest;
}

function overTime(report, scored, axis, linkTo) {
  const bars = report.periods.map((period) => {
    const time = Date.parse(period.start);
    const label = `${axis.name(time)}: ${count(period.rows, "row")}${period.drifted ? `, drift in ${namesIn(period)}` : ""}`;
    const kind = period.drifted ? "alarm" : "series-0";
    return { time, value: period.rows, kind, label, href: linkTo({ period: period.start }) };
  });
  const keys = [
    ["series-0", "No drift"],
    ["alarm", "Drift"],
  ];
  const isNumber = report.expected_error !== null;
  const judged = report.periods.filter(
    (period) => (period.expected_accuracy ?? period.expected_error) !== null,
  );
  return [
    barPlot("Predictions", axis, bars, keys, count),
    judged.length > 0 && [
      (isNumber ? errorPlots : accuracyPlots)(report, judged, scored, axis),
      h(
        "p",
        { class: "muted" },
        `Choose a bar to see its period alone. The expected ${isNumber ? "error" : "accuracy"} needs no outcomes. ` +
          "It holds while the inputs mean what they meant in training, and bear on the target as they did.",
      ),
    ],
  ];
}

function accuracyPlots(report, judged, scored, axis) {
  const accuracies = [
    line("Expected", judged, (period) => period.expected_accuracy),
    line("By outcomes", scored, (period) => period.metrics.accuracy),
    level("Held out", report.held_out_accuracy, axis),
  ];
  const { labels, after } = report.classes;
  const classes = [...labels.keys()]
    .sort((one, other) => after[other] - after[one])
    .slice(0, MOST_CLASSES)
    .map((place) => line(labels[place], judged, (period) => period.classes[labels[place]]));
  return [
    linePlot("Accuracy", axis, accuracies, percent),
    linePlot("Predicted classes", axis, classes, percent),
  ];
}

function errorPlots(report, judged, scored, axis) {
  const errors = [
    line("Expected", judged, (period) => period.expected_error),
    line("By outcomes", scored, (period) => period.metrics.mae),
    level("Held out", report.held_out_error, axis),
  ];
  const cover = [line("By outcomes", scored, (period) => period.metrics.cover), level("Right", 0.9, axis)];
  return [
    linePlot("Mean absolute error", axis, errors, measure, Infinity),
    cover[0].points.length > 0 && linePlot("Cover of the 90% interval", axis, cover, percent),
  ];
}

function line(name, periods, valueOf) {
  const points = periods.map((period) => ({ time: Date.parse(period.start), value: valueOf(period) }));
  return { name, points: points.filter(({ value }) => typeof value === "number") };
}

function level(name, value, { first, last }) {
  return {
    name,
    points: value === null ? [] : [first, last].map((time) => ({ time, value })),
    isDashed: true,
  };
}

function details(report, label) {
  const hasFeatures = Object.keys({ ...report.features, ...report.stable }).length > 0;
  return [
    warnings(report.warnings),
    hasFeatures && featureBrowser(report, label),
    report.classes &&
      h(
        "div",
        { class: "halves" },
        h(
          "div",
          { class: "scrolls long" },
          sharesChart(report.confidence ? "Predicted class" : "Predicted mean", report.classes),
        ),
        report.confidence && sharesChart("Its probability", withoutEmpty(report.confidence)),
      ),
  ];
}

function withoutEmpty({ labels, before, after }) {
  const isUsed = (_, place) => after[place] > 0 || before?.[place] > 0;
  return { labels: labels.filter(isUsed), before: before?.filter(isUsed), after: after.filter(isUsed) };
}
