// A version's settings and validation report, and a form to evaluate it on another table.

import { get, modelPath, post } from "../api.js";
import { fill, h } from "../dom.js";
import { fieldsOf, foldedForm, readingFields, schemaForm } from "../forms/schema-form.js";
import { TableChooser } from "../forms/table-chooser.js";
import { modelPicker } from "../model-picker.js";
import { reportPanels } from "../report/panels.js";
import { settingsPanel } from "../report/settings.js";
import { actionForm, folded, mlflowLink, warnings } from "../widgets.js";

export async function show(page, { subject }) {
  fill(page, h("header", { class: "spread" }, h("h1", {}, "Report"), modelPicker("report", subject)));
  const model = await get(modelPath(subject));
  const ref = `${model.model}:${model.version}`;
  const training = await get(modelPath(ref, "training"));
  const isEvaluated = (training.evaluation ?? "none") !== "none";
  const shown = fill(h("div", { class: "stack" }), [
    warnings(training.warnings ?? []),
    settingsPanel(model),
    isEvaluated && reportPanels(training, `Measured in training, by ${training.evaluation}.`, ref),
  ]);
  const fold = folded("Evaluate it on new rows", await evaluationForm(ref, shown));
  page.append(Object.assign(fold, { className: "panel", open: !isEvaluated }), shown);
}

async function evaluationForm(ref, shown) {
  const chooser = await TableChooser.make("Drop a labelled table here, or choose a file", "It is not kept.");
  const roles = schemaForm(
    await fieldsOf("EvaluateRequest", "rows", "file", "dataset", ...Object.keys(await readingFields())),
  );
  const evaluate = async () => {
    const result = await post(modelPath(ref, "evaluate"), chooser.form(roles.values()));
    fill(
      shown,
      warnings(result.warnings),
      h("p", {}, mlflowLink(result.mlflow_url, "The run, with its model card, in MLflow")),
      reportPanels(result, `Measured on ${chooser.file.name}.`),
    );
  };
  return actionForm(
    "Evaluating…",
    evaluate,
    chooser.zone,
    h("div", { class: "folds" }, foldedForm("Subgroups, weights, groups and time", roles), chooser.options),
    h("button", { class: "primary" }, "Evaluate"),
  );
}
