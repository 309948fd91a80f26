// The result of a job that tried a version on the logged traffic.

import { addressOf } from "../address.js";
import { h } from "../dom.js";
import { count, measure, percent } from "../format.js";
import { metricColumns } from "../metrics.js";
import { badge, panel, table, warnings } from "../widgets.js";

export function replayResult(job) {
  const { replay } = job;
  return [
    h(
      "header",
      { class: "spread" },
      h("h1", {}, `${job.model}, version ${job.version} `, badge("replay")),
      h("a", { class: "button", href: addressOf("models", job.model) }, "Versions"),
    ),
    h("p", {}, h("strong", {}, replay.verdict)),
    warnings(job.warnings),
    "mean_shift" in replay ? ofNumbers(replay) : ofClasses(replay),
  ];
}

function ofClasses({ rows, disagreement_rate: rate, changes, outcomes }) {
  const columns = [
    { title: "Served", cell: (change) => change.served },
    { title: "Replayed", cell: (change) => change.replayed },
    { title: "Rows", isNumber: true, cell: (change) => count(change.rows) },
  ];
  return [
    panel(
      "How often it disagrees",
      h("p", {}, `It gives another class for ${percent(rate)} of ${count(rows, "logged row")}.`),
      changes.length > 0 && table("Disagreements", columns, changes),
    ),
    outcomes && panel(`Who was right, on ${count(outcomes.rows, "outcome")}`, contest(outcomes)),
  ];
}

function ofNumbers({ rows, mean_shift: shift, mean_change: change, largest_change: largest, outcomes }) {
  const text =
    `On ${count(rows, "logged row")}, its mean differs by ${measure(change, 3)} on average, and by ${measure(largest, 3)} at most. ` +
    `Overall it is ${measure(Math.abs(shift), 3)} ${shift < 0 ? "lower" : "higher"}.`;
  const sides = outcomes
    ? Object.entries({ Served: outcomes.served_metrics, Replayed: outcomes.metrics })
    : [];
  const columns = [
    { title: "Answers", cell: ([name]) => h("strong", {}, name) },
    ...metricColumns(sides, ([, metrics]) => metrics),
  ];
  return [
    panel("How far it disagrees", h("p", {}, text)),
    outcomes &&
      panel(`Who was nearer, on ${count(outcomes.rows, "outcome")}`, table("Who was nearer", columns, sides)),
  ];
}

function contest(judged) {
  const sides = [
    ["Served", judged.served_accuracy, judged.served_log_loss, judged.only_served_right],
    ["Replayed", judged.accuracy, judged.log_loss, judged.only_replayed_right],
  ];
  const columns = [
    { title: "Answers", cell: (side) => h("strong", {}, side[0]) },
    { title: "Accuracy", isNumber: true, cell: (side) => side[1].toFixed(3) },
    { title: "Log loss", isNumber: true, cell: (side) => side[2].toFixed(3) },
    { title: "Alone right", isNumber: true, cell: (side) => count(side[3]) },
  ];
  return table("Who was right", columns, sides);
}
