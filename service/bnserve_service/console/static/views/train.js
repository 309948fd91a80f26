// From a file to a training job.

import { addressOf } from "../address.js";
import { formOf, get, post } from "../api.js";
import { fill, h } from "../dom.js";
import { count, moment, nameFor } from "../format.js";
import { fieldsOf, readingFields, schemaForm } from "../schema-form.js";
import {
  actionForm,
  badge,
  dropZone,
  field,
  folded,
  outcome,
  panel,
  select,
  table,
  warnings,
} from "../widgets.js";
import { columnsEditor } from "./columns.js";

const ASKED_ELSEWHERE = [
  "name",
  "target",
  "learner",
  "options",
  "columns",
  "evaluation",
  "dataset",
  "rows",
  "file",
];

// Kept while other views show, so that a failed job can be corrected and sent again.
let steps;

export async function show(page) {
  steps ??= await firstStep();
  const jobs = outcome();
  fill(page, h("h1", {}, "Train a model"), steps, jobs.element);
  await jobs.run("", recentJobs);
}

async function firstStep() {
  const [learners, reading] = [(await get("v1/learners")).items, schemaForm(await readingFields())];
  const laterSteps = outcome();
  let file;
  const read = () =>
    laterSteps.run(`Reading ${file.name}…`, async () =>
      datasetSteps(await post("v1/datasets", formOf(file, reading.values())), file.name, learners),
    );
  const zone = dropZone(
    "Drop a table here, or choose a file",
    "CSV, TSV, Excel, ARFF, Parquet or JSON",
    (chosen) => {
      file = chosen;
      read();
    },
  );
  const again = actionForm("", async () => file && read(), reading.element, h("button", {}, "Read again"));
  return h(
    "div",
    { class: "stack" },
    panel("1. Choose a table", zone, folded("How to read it", again)),
    laterSteps.element,
  );
}

async function datasetSteps(dataset, filename, learners) {
  const columns = columnsEditor(dataset, await fieldsOf("ColumnOverride", "kind"));
  const settings = schemaForm(
    await fieldsOf("TrainRequest", ...ASKED_ELSEWHERE, ...Object.keys(await readingFields())),
  );
  const evaluation = schemaForm(await fieldsOf("Evaluation"));
  const learner = learnerChoice(learners);
  const target = select([["", "Choose a column"], ...dataset.columns.map((column) => column.name)]);
  const name = h("input", { value: nameFor(filename), required: true, spellcheck: "false" });

  const train = async () => {
    const job = await post("v1/train", {
      ...settings.values(),
      ...learner.values(),
      name: name.value.trim(),
      dataset: dataset.id,
      target: target.value || null,
      columns: columns.overrides(),
      evaluation: evaluation.values(),
    });
    location.hash = addressOf("train", job.id);
  };
  const form = actionForm(
    "Starting…",
    train,
    h(
      "div",
      { class: "fields" },
      field("Target", target, "The column to predict."),
      field("Model name", name, "A name that exists gets a new version."),
      learner.field,
    ),
    folded("The learner's options", learner.options),
    folded("Evaluation", evaluation.element),
    folded("More settings", settings.element),
    h("button", { class: "primary" }, "Train"),
  );
  const size = h(
    "p",
    { class: "muted" },
    `${count(dataset.rows, "row")} and ${count(dataset.columns.length, "column")}.`,
  );
  const checks = panel("2. Check the columns", size, columns.element, warnings(dataset.warnings));
  return [checks, panel("3. Train", form)];
}

function learnerChoice(learners) {
  const [summary, options] = [h("span", {}), h("div", {})];
  let form;
  const choose = () => {
    const learner = learners[choice.selectedIndex];
    form = schemaForm(learner.options);
    fill(summary, learner.summary, learner.needs_target ? "" : " It needs no target.");
    fill(options, form.element);
  };
  const choice = select(
    learners.map((learner) => learner.name),
    "auto",
    { onchange: choose },
  );
  choose();
  return {
    field: field("Learner", choice, summary),
    options,
    values: () => ({ learner: choice.value, options: form.values() }),
  };
}

async function recentJobs() {
  const { items } = await get("v1/jobs", { limit: 5 });
  const columns = [
    { title: "Model", cell: (job) => h("a", { href: addressOf("train", job.id) }, job.model) },
    { title: "Learner", cell: (job) => job.learner },
    { title: "Status", cell: (job) => badge(job.status, job.status) },
    { title: "Submitted", cell: (job) => moment(job.created_at) },
  ];
  return items.length > 0 && panel("Recent jobs", table("Recent jobs", columns, items));
}
