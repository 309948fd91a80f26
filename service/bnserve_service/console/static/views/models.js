// The registered models, and the import of a network file.

import { addressOf } from "../address.js";
import { getAll, modelPath, postOnce } from "../api.js";
import { fill, h } from "../dom.js";
import { moment, nameFor } from "../format.js";
import { metricColumns } from "../metrics.js";
import { noModels, refOf, remember } from "../model-picker.js";
import { actionForm, dropZone, field, outcome, panel, table, warnings } from "../widgets.js";

export async function show(page) {
  const list = outcome();
  const refresh = () => list.run("", modelTable);
  fill(page, h("h1", {}, "Models"), h("section", { class: "panel" }, list.element), importPanel(refresh));
  await refresh();
}

async function modelTable() {
  const models = (await getAll("v1/models")).items.filter((model) => model.latest);
  if (models.length === 0) return noModels();
  const shown = (model) => model.champion ?? model.latest;
  const columns = [
    {
      title: "Model",
      cell: ({ name }) => h("a", { href: addressOf("models", name) }, h("strong", {}, name)),
    },
    { title: "Champion", cell: ({ champion }) => (champion ? `version ${champion.version}` : "none") },
    { title: "Learner", cell: (model) => shown(model).learner },
    { title: "Target", cell: (model) => h("span", { class: "wraps" }, shown(model).target) },
    ...metricColumns(models, (model) => shown(model).metrics, ["accuracy", "log_loss", "rmse", "cover"]),
    { title: "Changed", cell: (model) => moment(model.updated_at) },
    { title: "Open", cell: (model) => h("a", { href: addressOf("explore", refOf(model)) }, "Explore") },
  ];
  return table("Models", columns, models);
}

function importPanel(onImport) {
  const [name, target] = [
    h("input", { required: true, spellcheck: "false" }),
    h("input", { spellcheck: "false" }),
  ];
  let file;
  const zone = dropZone(
    "Drop a network here, or choose a file",
    "BIF, XMLBIF, XDSL, Hugin NET, Netica DNE, DSC, UAI, YAML or JSON",
    (chosen) => {
      if (!name.value || name.value === nameFor(file?.name ?? "")) name.value = nameFor(chosen.name);
      file = chosen;
    },
  );
  const send = async () => {
    if (!file) throw new Error("Choose a network file first.");
    const added = await postOnce(modelPath(name.value.trim(), "import"), { target: target.value }, file);
    onImport();
    remember(`${added.model}:${added.version}`);
    const link = h("a", { href: addressOf("explore", `${added.model}:${added.version}`) }, "Explore it");
    return [
      h("p", { class: "notice done" }, `Imported as ${added.model}, version ${added.version}. `, link),
      warnings(added.warnings),
    ];
  };
  const fields = h(
    "div",
    { class: "fields" },
    field("Model name", name, "A name that exists gets a new version."),
    field("Target", target, "Optional: the node to predict when you score a file."),
  );
  return panel(
    "Import a network",
    actionForm("Importing…", send, zone, fields, h("button", { class: "primary" }, "Import")),
  );
}
