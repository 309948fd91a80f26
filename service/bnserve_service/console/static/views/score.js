// From a file of rows to a file of predictions, or to the same file with its gaps filled.

import { get, modelPath, post, send } from "../api.js";
import { fill, h } from "../dom.js";
import { count } from "../format.js";
import { fieldsOf, foldedForm, schemaForm } from "../forms/schema-form.js";
import { TableChooser } from "../forms/table-chooser.js";
import { modelPicker, showAnyModel } from "../model-picker.js";
import { ruleText } from "../report/settings.js";
import { actionForm, download, field, folded, outcome, select } from "../widgets.js";

const MEDIA_TYPES = { csv: "text/csv", parquet: "application/vnd.apache.parquet" };
const MOST_NAMES = 20;
const MOST_CARRIED = 10;
const EXTRAS = [
  { label: "A 90% credible interval for each probability", fields: { interval: 0.9 }, needsCounts: true },
  { label: "Its three main reasons", fields: { reasons: 3 } },
  { label: "How unusual it is, from 0 to 1", fields: { rarity: true } },
];

export async function show(page, { subject: ref }) {
  if (!ref) return showAnyModel(page, "score", { needsTarget: true });
  fill(page, h("header", { class: "spread" }, h("h1", {}, "Score a file"), modelPicker("score", ref)));
  const model = await get(modelPath(ref));
  if (model.target === null)
    throw new Error(`${model.model} has no target to predict. Import or train it with one.`);
  page.append(h("section", { class: "panel stack" }, about(model), await scoringForm(model)));
}

function about({ model, version, target, features, decision }) {
  const rest = features.length > MOST_NAMES ? ` and ${count(features.length - MOST_NAMES)} more` : "";
  const rule = decision && decision.set_by !== "most_probable" && ruleText(decision);
  return [
    h("p", {}, `${model}, version ${version}, predicts `, h("strong", {}, target), ". ", rule),
    h(
      "p",
      { class: "muted" },
      `It reads ${features.slice(0, MOST_NAMES).join(", ")}${rest}. Any of them may be missing.`,
    ),
  ];
}

async function scoringForm(model) {
  const carried = carriedColumns(model);
  const chooser = await TableChooser.make(
    "Drop a table here, or choose a file",
    "It is scored and not kept.",
    (isAnother) => carried.list(chooser, isAnother),
  );
  const format = select([
    ["csv", "CSV"],
    ["parquet", "Parquet"],
  ]);
  const gaps = select([
    ["model", "As in training"],
    ["unknown", "Not yet known"],
  ]);
  const extras = EXTRAS.filter(
    ({ needsCounts }) => !needsCounts || (model.has_counts && !model.numeric_target),
  ).map((extra) => ({
    ...extra,
    box: h("input", { type: "checkbox" }),
  }));
  const { costs, class_prior, quantiles, above } = await fieldsOf("PredictRequest");
  const rule = schemaForm(model.numeric_target ? { quantiles, above } : { costs, class_prior });
  const answer = model.numeric_target ? "mean and quantiles" : "class and every class's probability";
  const fetchTable = async (action, fields, suffix) => {
    const path = modelPath(`${model.model}:${model.version}`, action);
    const response = await send("POST", path, chooser.form(fields), { Accept: MEDIA_TYPES[format.value] });
    return download(response, `${chooser.file.name.replace(/\.\w+(\.gz)?$/, "")}-${suffix}.${format.value}`);
  };
  const score = async () => {
    const wanted = extras.filter(({ box }) => box.checked).map(({ fields }) => fields);
    const fields = { gaps: gaps.value, keep: await carried.names(), ...rule.values() };
    return fetchTable("predict", Object.assign(fields, ...wanted), "predictions");
  };
  const filling = outcome();
  const fillGaps = () => filling.run("Filling…", () => fetchTable("impute", {}, "filled"));
  return actionForm(
    "Scoring…",
    score,
    chooser.zone,
    carried.element,
    model.numeric_target && rule.element,
    h(
      "div",
      { class: "fields" },
      model.nodes.some((node) => node.gap_state) &&
        field("Empty cells", gaps, "In training, an empty cell itself told something."),
      field("Format", format, `Each row gets its ${answer}.`),
    ),
    h(
      "div",
      { class: "folds" },
      folded(
        "More for each row",
        extras.map(({ label, box }) => h("p", {}, h("label", { class: "check" }, box, label))),
      ),
      !model.numeric_target && foldedForm("Other costs, or another population", rule),
      chooser.options,
    ),
    h(
      "div",
      { class: "row" },
      h("button", { class: "primary" }, "Download the predictions"),
      h("button", { type: "button", class: "quiet", onclick: fillGaps }, "Or the table with its gaps filled"),
    ),
    filling.element,
  );
}

/** A box for each column of the file. At first those that are no part of the model, such as ids, are ticked. */
function carriedColumns(model) {
  const [{ element, run }, ticked] = [outcome(), new Map()];
  const nodes = new Set(model.nodes.map(({ name }) => name.toLowerCase()));
  let listed;
  const box = (name, isUsual) => {
    const onchange = ({ target }) => ticked.set(name, target.checked);
    const input = h("input", {
      type: "checkbox",
      value: name,
      checked: ticked.get(name) ?? isUsual,
      onchange,
    });
    return h("label", { class: "check" }, input, name);
  };
  const list = (chooser, isAnother) => {
    if (isAnother) ticked.clear();
    listed = run("", async () => {
      const { columns } = await post("v1/columns", chooser.form());
      const usual = columns.filter((name) => !nodes.has(name.toLowerCase())).slice(0, MOST_CARRIED);
      const boxes = columns.map((name) => box(name, usual.includes(name)));
      return h("fieldset", {}, h("legend", {}, "Columns to carry along"), h("div", { class: "row" }, boxes));
    });
  };
  const names = async () => {
    await listed;
    return [...element.querySelectorAll(":checked")].map(({ value }) => value);
  };
  return { element, list, names };
}
