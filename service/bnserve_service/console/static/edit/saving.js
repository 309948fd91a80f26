// What holds for the whole draft, and the dialog that makes it a version or a file.

import { addressOf } from "../address.js";
import { modelPath, postOnce, send } from "../api.js";
import { h } from "../dom.js";
import { nameFor } from "../format.js";
import { actionForm, dialog, download, field, folded, outcome, select, warnings } from "../widgets.js";
import { isDiagram, toShortForm } from "./short-form.js";

export function networkForm(draft, type) {
  const bound = (name, control, valueOf = () => control.value.trim()) => {
    control.addEventListener("input", () => type(() => (draft[name] = valueOf()), control));
    return control;
  };
  const text = (name) => bound(name, h("input", { value: draft[name], autocomplete: "off" }));
  const target = select([["", "None"], ...draft.nodes.map(({ id, name }) => [id, name])], draft.target);
  const box = h("input", { type: "checkbox", checked: draft.remembers });
  const remembers = bound("remembers", box, () => box.checked);
  return folded(
    "The whole network",
    h(
      "div",
      { class: "stack" },
      field("Title", text("name")),
      isDiagram(draft)
        ? h("label", { class: "check" }, remembers, "Decisions remember all that was known before")
        : field("Target", bound("target", target), "The node to predict when you score a file."),
      field("Usual cases", text("cases"), "What a row is worth in a refit, where its node does not say."),
    ),
  );
}

export function saveDialog(history, model) {
  const name = h("input", { required: true, spellcheck: "false", value: model });
  const save = async () => {
    const file = new File([JSON.stringify(toShortForm(history.draft))], "draft.short.json");
    const added = await postOnce(modelPath(name.value.trim(), "import"), {}, file);
    history.forget();
    const link = h("a", { href: addressOf("explore", `${added.model}:${added.version}`) }, "Explore it");
    return [
      h("p", { class: "notice done" }, `Saved as ${added.model}, version ${added.version}. `, link),
      warnings(added.warnings),
    ];
  };
  const exported = outcome();
  const asFile = async () => {
    const response = await send("POST", "v1/drafts/export", { network: toShortForm(history.draft) });
    return download(response, `${nameFor(name.value || "network")}.yaml`);
  };
  const buttons = h(
    "div",
    { class: "row" },
    h("button", { class: "primary" }, "Save as a new version"),
    h("button", { type: "button", onclick: () => exported.run("Exporting…", asFile) }, "Download as YAML"),
  );
  const hint = "A name that exists gets a new version, and keeps its champion.";
  dialog(
    "Save the draft",
    actionForm("Saving…", save, field("Model name", name, hint), buttons, exported.element),
  );
}
