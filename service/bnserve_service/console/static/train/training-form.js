// What to learn from one table. All that the user enters stays when the table is read again.

import { addressOf } from "../address.js";
import { get, postOnce } from "../api.js";
import { fill, h } from "../dom.js";
import { count, words } from "../format.js";
import { fieldsOf, foldedForm, readingFields, schemaForm } from "../forms/schema-form.js";
import { actionForm, field, panel, select, warnings } from "../widgets.js";
import { ColumnsEditor } from "./columns.js";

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
const MANY_NUMBERS = 20;
// A field in none of these is under "More settings".
const GROUPS = {
  "Thresholds and costs": ["positive_class", "sensitivity", "costs"],
  "Gaps, weights and experiments": ["gaps", "weight", "half_life", "intervention"],
};

/** `currentDataset` gives the one to train on. `describe` shows a dataset's columns. */
export async function trainingForm(modelName, currentDataset) {
  const columns = h("datalist", { id: "columns" });
  const editor = new ColumnsEditor(await fieldsOf("ColumnOverride", "kind"));
  const learner = learnerChoice((await get("v1/learners")).items, columns);
  const evaluation = schemaForm(await fieldsOf("Evaluation"), { columns });
  const settings = await settingsForms(columns);
  const [target, size, cautions] = [select([]), h("p", { class: "muted" }), h("div", { class: "stack" })];
  const name = h("input", { value: modelName, required: true, spellcheck: "false" });

  const kind = targetKind(target, editor);

  const describe = (dataset) => {
    const [names, chosen] = [dataset.columns.map((column) => column.name), target.value];
    const options = (selected) => names.map((one) => new Option(one, one, false, one === selected));
    fill(target, new Option("Choose a column", ""), options(chosen));
    fill(columns, options());
    editor.show(dataset.columns);
    kind.refresh();
    fill(
      size,
      `${count(dataset.rows, "row")} and ${count(names.length, "column")}. Correct any that reads wrongly.`,
    );
    fill(cautions, warnings(dataset.warnings));
  };
  const train = async () => {
    const dataset = await currentDataset();
    describe(dataset);
    editor.checkTarget(target.value);
    const job = await postOnce("v1/train", {
      ...Object.assign({}, ...settings.map(({ form }) => form.values())),
      ...learner.values(),
      name: name.value.trim(),
      dataset: dataset.id,
      target: target.value || null,
      columns: kind.addedTo(editor.overrides()),
      evaluation: evaluation.values(),
    });
    location.hash = addressOf("train", job.id);
  };
  const [first, second, rest] = settings.map(({ title, form }) => foldedForm(title, form));
  const form = actionForm(
    "Starting…",
    train,
    h(
      "div",
      { class: "fields" },
      field("Target", target, "The column to predict."),
      kind.field,
      field("Model name", name, "A name that exists gets a new version."),
      learner.field,
    ),
    h("div", { class: "folds" }, learner.options, first, second, foldedForm("Evaluation", evaluation), rest),
    h("button", { class: "primary" }, "Train"),
  );
  return {
    describe,
    panels: [panel("2. Train", form, columns), panel("The columns", size, cautions, editor.element)],
  };
}

/** A column of numbers may hold amounts or classes, so the form shows which it will be. */
function targetKind(target, editor) {
  const choice = select([
    ["categorical", "classes"],
    ["numeric", "a number"],
  ]);
  const element = field(
    "Predict it as",
    choice,
    "A number gets a mean and an interval, and classes a probability each.",
  );
  const isMany = () => editor.numbersIn(target.value) >= MANY_NUMBERS;
  const refresh = () => (element.hidden = editor.numbersIn(target.value) <= 2);
  const reset = () => {
    choice.value = isMany() ? "numeric" : "categorical";
    refresh();
  };
  target.addEventListener("change", reset);
  editor.element.addEventListener("change", (event) => event.target.name === target.value && reset());
  const addedTo = (overrides) => {
    const own = overrides[target.value];
    const isUsual =
      element.hidden || own?.cuts || (choice.value === "categorical" && !isMany() && !own?.kind);
    return isUsual ? overrides : { ...overrides, [target.value]: { ...own, kind: choice.value } };
  };
  return { field: element, refresh, addedTo };
}

async function settingsForms(columns) {
  const all = await fieldsOf("TrainRequest", ...ASKED_ELSEWHERE, ...Object.keys(await readingFields()));
  const rest = Object.keys(all).filter((name) => !Object.values(GROUPS).flat().includes(name));
  return Object.entries({ ...GROUPS, "More settings": rest }).map(([title, names]) => ({
    title,
    form: schemaForm(Object.fromEntries(names.map((name) => [name, all[name]])), { columns }),
  }));
}

/** An option that was typed for one learner is there for each other that has it. */
function learnerChoice(learners, columns) {
  const [summary, options, typed] = [h("span", {}), h("div", {}), new Map()];
  let form;
  const choose = () => {
    const learner = learners[choice.selectedIndex];
    const unused = [...typed].filter(([name, text]) => text && !(name in learner.options));
    const names = unused.map(([name]) => `“${words(name)}”`).join(", ");
    form = schemaForm(learner.options, { typed, columns });
    const fold = Object.assign(foldedForm("The learner's options", form), { open: options.firstChild?.open });
    fill(summary, learner.summary, learner.needs_target ? "" : " It needs no target.");
    fill(
      options,
      fold,
      names && warnings([`${names}: kept for other learners, as this one has no such option.`]),
    );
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
