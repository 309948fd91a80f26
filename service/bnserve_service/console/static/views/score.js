// From a file of rows to a file of predictions, or to the same file with its gaps filled.

import { formOf, get, modelPath, send } from "../api.js";
import { fill, h } from "../dom.js";
import { count } from "../format.js";
import { modelPicker, showAnyModel } from "../model-picker.js";
import { readingFields, schemaForm } from "../schema-form.js";
import { actionForm, download, dropZone, field, folded, outcome, select } from "../widgets.js";

const MEDIA_TYPES = { csv: "text/csv", parquet: "application/vnd.apache.parquet" };
const MOST_NAMES = 20;
const EXTRAS = [
  { label: "A 90% credible interval for each probability", fields: { interval: 0.9 }, needsCounts: true },
  { label: "Its three main reasons", fields: { reasons: 3 } },
  { label: "How unusual it is, from 0 to 1", fields: { rarity: true } },
];

export async function show(page, { subject: ref }) {
  if (!ref) return showAnyModel(page, "score", (version) => version.target);
  fill(page, h("header", { class: "spread" }, h("h1", {}, "Score a file"), modelPicker("score", ref)));
  const model = await get(modelPath(ref));
  if (model.target === null)
    throw new Error(`${model.model} has no target to predict. Import or train it with one.`);
  page.append(
    h(
      "section",
      { class: "panel stack" },
      about(model),
      scoringForm(model, schemaForm(await readingFields())),
    ),
  );
}

function about({ model, version, target, features }) {
  const rest = features.length > MOST_NAMES ? ` and ${count(features.length - MOST_NAMES)} more` : "";
  return [
    h("p", {}, `${model}, version ${version}, predicts `, h("strong", {}, target), "."),
    h(
      "p",
      { class: "muted" },
      `It reads ${features.slice(0, MOST_NAMES).join(", ")}${rest}. Any of them may be missing.`,
    ),
  ];
}

function scoringForm(model, reading) {
  const keep = h("input", { spellcheck: "false" });
  const format = select([
    ["csv", "CSV"],
    ["parquet", "Parquet"],
  ]);
  const gaps = select([
    ["model", "As in training"],
    ["unknown", "Not yet known"],
  ]);
  const extras = EXTRAS.filter(({ needsCounts }) => model.has_counts || !needsCounts).map((extra) => ({
    ...extra,
    box: h("input", { type: "checkbox" }),
  }));
  let file;
  const fetchTable = async (action, fields, suffix) => {
    if (!file) throw new Error("Choose a file first.");
    const path = modelPath(`${model.model}:${model.version}`, action);
    const form = formOf(file, { ...reading.values(), ...fields });
    const response = await send("POST", path, form, MEDIA_TYPES[format.value]);
    return download(response, `${file.name.replace(/\.\w+(\.gz)?$/, "")}-${suffix}.${format.value}`);
  };
  const score = () => {
    const kept = keep.value
      .split(",")
      .map((name) => name.trim())
      .filter(Boolean);
    const wanted = extras.filter(({ box }) => box.checked).map(({ fields }) => fields);
    return fetchTable("predict", Object.assign({ gaps: gaps.value, keep: kept }, ...wanted), "predictions");
  };
  const filling = outcome();
  const fillGaps = () => filling.run("Filling…", () => fetchTable("impute", {}, "filled"));
  return actionForm(
    "Scoring…",
    score,
    dropZone(
      "Drop a table here, or choose a file",
      "It is scored and not kept.",
      (chosen) => (file = chosen),
    ),
    h(
      "div",
      { class: "fields" },
      field("Columns to carry along", keep, "Such as an id. Separate them with commas."),
      field("Empty cells", gaps, "In training, an empty cell can itself tell something."),
      field("Format", format, "Each row gets its class and every class's probability."),
    ),
    folded(
      "More for each row",
      extras.map(({ label, box }) => h("p", {}, h("label", { class: "check" }, box, label))),
    ),
    folded("How to read it", reading.element),
    h(
      "div",
      { class: "row" },
      h("button", { class: "primary" }, "Download the predictions"),
      h("button", { type: "button", class: "quiet", onclick: fillGaps }, "Or the table with its gaps filled"),
    ),
    filling.element,
  );
}
