// The result of a job that tried a version on the logged traffic.

import { addressOf } from "../address.js";
import { h } from "../dom.js";
import { count, percent } from "../format.js";
import { badge, panel, table, warnings } from "../widgets.js";

export function replayResult(job) {
  const { rows, disagreement_rate, changes, outcomes, verdict } = job.replay;
  const columns = [
    { title: "Served", cell: (change) => change.served },
    { title: "Replayed", cell: (change) => change.replayed },
    { title: "Rows", isNumber: true, cell: (change) => count(change.rows) },
  ];
  return [
    h(
      "header",
      { class: "spread" },
      h("h1", {}, `${job.model}, version ${job.version} `, badge("replay")),
      h("a", { class: "button", href: addressOf("models", job.model) }, "Versions"),
    ),
    h("p", {}, h("strong", {}, verdict)),
    warnings(job.warnings),
    panel(
      "How often it disagrees",
      h("p", {}, `It gives another class for ${percent(disagreement_rate)} of ${count(rows, "logged row")}.`),
      changes.length > 0 && table("Disagreements", columns, changes),
    ),
    outcomes && panel(`Who was right, on ${count(outcomes.rows, "outcome")}`, contest(outcomes)),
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
