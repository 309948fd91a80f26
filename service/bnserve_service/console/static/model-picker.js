// The choice of a model and its version, for the views that work on one.

import { addressOf } from "./address.js";
import { getAll, modelPath } from "./api.js";
import { fill, h } from "./dom.js";
import { select } from "./widgets.js";

const LAST_USED = "bnserve.model";

/** The next view that is opened with no model takes this one. */
export function remember(ref) {
  sessionStorage.setItem(LAST_USED, ref);
}

/** Two lists that lead to the chosen version's page in a section. Another version keeps the page's parameters. */
export function modelPicker(section, ref) {
  const name = nameIn(ref);
  const models = select([[ref, name]], ref, {
    "aria-label": "Model",
    onchange: () => (location.hash = addressOf(section, models.value)),
  });
  const versions = select([[ref, ref === name ? "champion" : ref.slice(name.length + 1)]], ref, {
    "aria-label": "Model version",
    onchange: () => (location.hash = addressOf(section, versions.value, location.hash.split("?")[1])),
  });
  const offer = (list, choices) =>
    fill(
      list,
      !choices.some(([value]) => value === ref) && list.firstChild,
      choices.map(([value, text]) => new Option(text, value, false, value === ref)),
    );
  remember(ref);
  // The lists need MLflow, and a loaded model does not, so the view goes on without them.
  Promise.all([getAll("v1/models"), getAll(modelPath(name, "versions"))]).then(
    ([all, own]) => {
      const usable = all.items.filter((model) => model.latest);
      offer(
        models,
        usable.map((model) => [model.name === name ? ref : refOf(model), model.name]),
      );
      offer(versions, versionChoices(name, own.items));
    },
    () => {},
  );
  return h("div", { class: "row picker" }, models, versions);
}

function versionChoices(name, versions) {
  const champion = versions.find(({ aliases }) => aliases.includes("champion"));
  return [
    ...(champion ? [[name, `champion, now ${champion.version}`]] : []),
    ...versions.map(({ version }) => [`${name}:${version}`, `version ${version}`]),
  ];
}

/** Go to the version that was last used, or else to the newest model. `served` prefers its champion. */
export async function showAnyModel(page, section, { needsTarget, served } = {}) {
  const models = (await getAll("v1/models")).items.filter(
    (model) => model.latest && (!needsTarget || model.champion?.target || model.latest.target),
  );
  const lastUsed = sessionStorage.getItem(LAST_USED) ?? "";
  const last = models.find(({ name }) => name === nameIn(lastUsed));
  const [model] = last ? [last] : models.toSorted((a, b) => b.updated_at.localeCompare(a.updated_at));
  if (!page.isConnected) return;
  if (model) location.replace(addressOf(section, last && !served ? lastUsed : refOf(model)));
  else page.append(noModels());
}

export function refOf(model) {
  return model.champion ? model.name : `${model.name}:${model.latest.version}`;
}

export function noModels() {
  const [train, add] = [
    h("a", { href: "#/train" }, "Train one"),
    h("a", { href: "#/models" }, "import a network"),
  ];
  return h("p", { class: "empty" }, "There is no model for this yet. ", train, " or ", add, ".");
}

function nameIn(ref) {
  return ref.split(/[:@]/)[0];
}
