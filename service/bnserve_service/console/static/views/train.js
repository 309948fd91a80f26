// From a file to a training job.

import { get, post } from "../api.js";
import { fill, h } from "../dom.js";
import { nameFor } from "../format.js";
import { TableChooser } from "../forms/table-chooser.js";
import { jobList } from "../train/job-list.js";
import { trainingForm } from "../train/training-form.js";
import { outcome, panel } from "../widgets.js";

// Kept while other views show, so that a job can be corrected and sent again.
let kept;

export async function show(page, { parameters }) {
  const steps = parameters.has("dataset") ? await fromDataset(parameters) : (kept ??= await fromFile());
  const jobs = outcome();
  fill(page, h("h1", {}, "Train a model"), steps, jobs.element);
  await jobs.run("", jobList);
}

async function fromFile() {
  const [status, steps] = [outcome(), h("div", { class: "stack" })];
  let form, latest;

  /** The dataset that the file and the options on the screen make. */
  const read = async () => {
    const [{ file }, options] = [chooser, JSON.stringify(chooser.reading.values())];
    if (latest?.file !== file || latest.options !== options)
      latest = { file, options, dataset: post("v1/datasets", chooser.form()) };
    return latest.dataset.catch((error) => {
      latest = null;
      throw error;
    });
  };
  const onChange = (isAnother) => {
    if (isAnother) fill(steps);
    if (isAnother) form = null;
    // Nothing moves while a form is there: the change may be the first half of a click on Train.
    status.run(form ? "" : `Reading ${chooser.file.name}…`, async (isLatest) => {
      const dataset = await read();
      const own = form ?? (await trainingForm(nameFor(chooser.file.name), read));
      if (!isLatest()) return;
      own.describe(dataset);
      if (own !== form) fill(steps, (form = own).panels);
    });
  };
  const chooser = await TableChooser.make(
    "Drop a table here, or choose a file",
    "CSV, Excel, SPSS, Stata, SAS, ARFF, Parquet or JSON",
    onChange,
  );
  return h(
    "div",
    { class: "stack" },
    panel("1. Choose a table", chooser.zone, chooser.options, status.element),
    steps,
  );
}

async function fromDataset(parameters) {
  const dataset = await get(`v1/datasets/${encodeURIComponent(parameters.get("dataset"))}`);
  const form = await trainingForm(parameters.get("name") ?? "", async () => dataset);
  form.describe(dataset);
  return [panel("1. The table", h("p", {}, `The dataset ${dataset.filename ?? dataset.id}.`)), form.panels];
}
