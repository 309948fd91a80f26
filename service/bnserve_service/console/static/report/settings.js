// What a version was asked to be: the settings of its training, and the rule by which it picks a class.

import { h } from "../dom.js";
import { percent, words } from "../format.js";
import { panel } from "../widgets.js";

const KINDS = { categorical: "categories", numeric: "numbers", ignored: "left out" };

/** `model` is a version's description. There is no panel if all is at its default. */
export function settingsPanel({ settings, decision, target, numeric_target: isNumber }) {
  const { columns = {}, options = {}, evaluation = {}, learner, ...rest } = settings ?? {};
  const goesWithoutSaying = ([name, own]) =>
    isNumber && name === target && Object.keys(own).join() === "kind";
  const lines = [
    ...Object.entries({ ...rest, ...evaluation })
      .concat(Object.entries(options))
      .map(line),
    ...Object.entries(columns)
      .filter((entry) => !goesWithoutSaying(entry))
      .map(([name, override]) => [`Column ${name}`, correction(override)]),
  ].filter(([, text]) => text);
  const hasRule = Boolean(decision) && decision.set_by !== "most_probable";
  return (
    (hasRule || lines.length > 0) &&
    panel(
      "What was asked for",
      h(
        "dl",
        { class: "facts", role: "group", "aria-label": "Settings" },
        lines.map(([title, text]) => [h("dt", {}, title), h("dd", {}, text)]),
      ),
      hasRule && h("p", {}, ruleText(decision)),
    )
  );
}

export function ruleText({ set_by: setBy, positive_class: positive, threshold, reached }) {
  const choice = setBy === "most_probable" ? "the most probable class" : "the class of least expected cost";
  const decides = threshold === null ? choice : `“${positive}” from a probability of ${percent(threshold)}`;
  const figures = ["sensitivity", "specificity", "precision"]
    .filter((name) => name in reached)
    .map((name) => `${name} ${percent(reached[name])}`);
  const about = threshold === null ? ` “${positive}”` : "";
  return `The model predicts ${decides}${figures.length > 0 ? `, which gave${about} ${figures.join(", ")}` : ""}.`;
}

function line([name, value]) {
  return [words(name), textOf(name, value)];
}

function correction({ kind, ...others }) {
  const parts = Object.entries(others).map((entry) => line(entry).join(": "));
  return [KINDS[kind], ...parts].filter(Boolean).join("; ");
}

/** As it would be typed. */
function textOf(name, value) {
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (!Array.isArray(value)) return typeof value === "object" ? JSON.stringify(value) : String(value);
  const [within, between] = name === "tiers" ? [", ", " → "] : [" → ", ", "];
  return value.map((entry) => [entry].flat().join(within)).join(between);
}
