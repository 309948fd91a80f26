// A model's prediction log: its switch, looking a prediction up, outcomes, and what is made of them.

import { addressOf } from "../address.js";
import { formOf, get, modelPath, post, put, send } from "../api.js";
import { h } from "../dom.js";
import { count, measure, moment, percent } from "../format.js";
import { actionForm, download, dropZone, field, folded, outcome, table, warnings } from "../widgets.js";

/** `reload` shows these controls again, and `plotOutcomes` the plots. */
export function logControls(state, reload, plotOutcomes) {
  const { model, enabled, logged, lost, interruptions } = state;
  const troubles = [
    lost > 0 && `${count(lost, "row")} could not be logged.`,
    interruptions > 0 &&
      `${count(interruptions, "time")} a server died while it logged, and may have lost rows.`,
  ];
  const text = enabled
    ? `The log is on, and has taken ${count(logged, "row")}.`
    : "The log is off. It keeps each row with its answer, so that you can look it up and add its outcome.";
  return [
    h("p", {}, text),
    warnings(troubles.filter(Boolean)),
    folded("Settings", settingsForm(state, reload)),
    (enabled || logged > 0) && [
      folded("Look up a prediction", lookupForm(model)),
      folded("Add outcomes", outcomesForm(state, plotOutcomes)),
      folded("Try another version on it", replayForm(model)),
      folded("Take its rows", tableForm(model), datasetForm(model)),
    ],
  ];
}

function settingsForm({ model, enabled, id_column, retention_days }, reload) {
  const [column, days] = [
    h("input", { value: id_column, spellcheck: "false" }),
    h("input", { type: "number", min: 1, required: true, value: retention_days }),
  ];
  const toggle = h("input", { type: "checkbox", checked: enabled });
  const save = async () => {
    const settings = { enabled: toggle.checked, id_column: column.value, retention_days: Number(days.value) };
    await put(modelPath(model, "logging"), settings);
    await reload();
  };
  return actionForm(
    "Saving…",
    save,
    h("label", { class: "row" }, toggle, "Log predictions"),
    h(
      "div",
      { class: "fields" },
      field("Id column", column, "Without one, each prediction gets a new id."),
      field("Days to keep rows", days),
    ),
    h("button", {}, "Save"),
  );
}

function lookupForm(model) {
  const id = h("input", { required: true, spellcheck: "false" });
  const find = async () => {
    const path = modelPath(model, `predictions/${encodeURIComponent(id.value.trim())}`);
    const found = await get(path);
    const deletion = outcome();
    const remove = async () => {
      if (!confirm("Delete every logged prediction and outcome with this id? It cannot be undone."))
        return null;
      await send("DELETE", path);
      return h("p", { class: "notice done" }, "It is deleted from the log.");
    };
    const truth = found.outcome === null ? "No outcome is known." : `The outcome was ${found.outcome}.`;
    const columns = [
      { title: "Input", cell: ([name]) => name },
      { title: "Value", cell: ([, value]) => JSON.stringify(value) },
    ];
    return [
      h("p", {}, `${moment(found.time)}: version ${found.version} answered ${answerOf(found)}. ${truth}`),
      h("div", { class: "tall" }, table("Inputs", columns, Object.entries(found.inputs))),
      h("button", { type: "button", onclick: () => deletion.run("", remove) }, "Delete it from the log"),
      deletion.element,
    ];
  };
  return actionForm(
    "Looking…",
    find,
    h("div", { class: "row ends" }, field("Id", id), h("button", {}, "Look up")),
  );
}

/** An action that is no class has no probability. */
function answerOf({ class: chosen, posterior, mean, quantiles }) {
  if (posterior)
    return Object.hasOwn(posterior, chosen) ? `${chosen} (${percent(posterior[chosen])})` : chosen;
  const parts = Object.entries(quantiles).map(
    ([level, value]) => `${percent(Number(level))}: ${measure(value)}`,
  );
  return `a mean of ${measure(mean)}${parts.length > 0 ? ` (${parts.join(", ")})` : ""}`;
}

function outcomesForm({ model, id_column }, plotOutcomes) {
  let file;
  const add = async () => {
    if (!file) throw new Error("Choose a file first.");
    const added = await post(modelPath(model, "outcomes"), formOf(file, {}));
    plotOutcomes();
    const text = `Added ${count(added.rows, "outcome")}.`;
    return [h("p", { class: "notice done" }, text), warnings(added.warnings)];
  };
  const hint = `It needs the column ${id_column ?? "prediction_id"}, and the target's.`;
  const zone = dropZone("Drop a table here, or choose a file", hint, (chosen) => (file = chosen));
  return actionForm("Adding…", add, zone, h("button", {}, "Add the outcomes"));
}

function replayForm(model) {
  const version = h("input", { type: "number", min: 1, required: true });
  const start = async () => {
    const job = await post(modelPath(`${model}:${version.value}`, "replay"));
    location.hash = addressOf("train", job.id);
  };
  const fields = h(
    "div",
    { class: "row ends" },
    field("Version", version),
    h("button", {}, "Replay the log"),
  );
  return actionForm("Starting…", start, fields);
}

function tableForm(model) {
  const save = async () =>
    download(
      await send("GET", modelPath(model, "predictions"), undefined, { Accept: "text/csv" }),
      `${model}-log.csv`,
    );
  return actionForm("Reading the log…", save, h("button", {}, "Download the log"));
}

function datasetForm(model) {
  const keep = async () => {
    const { id } = await post("v1/datasets", { log: model });
    location.hash = addressOf("train", "", new URLSearchParams({ dataset: id, name: model }));
  };
  return actionForm("Reading the log…", keep, h("button", {}, "Train on the rows with outcomes"));
}
