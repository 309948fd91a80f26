// A version's validation report, and a form to evaluate it on another table.

import { formOf, get, modelPath, post } from "../api.js";
import { fill, h } from "../dom.js";
import { reportPanels } from "../report/panels.js";
import { fieldsOf, readingFields, schemaForm } from "../schema-form.js";
import { actionForm, dropZone, folded, mlflowLink, outcome, panel, warnings } from "../widgets.js";

export async function show(page, { subject: ref }) {
  const [training, readingSchema] = await Promise.all([get(modelPath(ref, "training")), readingFields()]);
  const reading = schemaForm(readingSchema);
  const columns = schemaForm(
    await fieldsOf("EvaluateRequest", "rows", "file", "dataset", ...Object.keys(readingSchema)),
  );
  const shown = outcome();
  let file;
  const evaluate = async () => {
    if (!file) throw new Error("Choose a file first.");
    const result = await post(modelPath(ref, "evaluate"), formOf(file, { ...reading.values(), ...columns.values() }));
    await shown.run("", async () => [
      warnings(result.warnings),
      h("p", {}, mlflowLink(result.mlflow_url, "The run, with its model card, in MLflow")),
      reportPanels(result, `Measured on ${file.name}.`),
    ]);
  };
  const form = actionForm(
    "Evaluating…",
    evaluate,
    dropZone("Drop a labelled table here, or choose a file", "It is not kept.", (chosen) => (file = chosen)),
    folded("Subgroups, weights, groups and time", columns.element),
    folded("How to read it", reading.element),
    h("button", { class: "primary" }, "Evaluate"),
  );
  fill(
    page,
    h("h1", {}, `${training.model}, version ${training.version}`),
    panel("Evaluate it on new rows", form),
    shown.element,
  );
  if ((training.evaluation ?? "none") !== "none")
    fill(shown.element, reportPanels(training, `Measured in training, by ${training.evaluation}.`, ref));
}
