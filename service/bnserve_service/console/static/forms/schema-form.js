// Forms made from the API's JSON Schemas, so that a new option needs no change here.

import { openApi } from "../api.js";
import { h } from "../dom.js";
import { inPageWords, words } from "../format.js";
import { field, folded, select } from "../widgets.js";
import { arcsIn, groupsIn, tiersIn } from "./lists.js";

const NAMES_A_COLUMN = /^(A column|Columns to)\b/;
const EXAMPLES = {
  list: "a, b, c",
  arcs: "a -> b, a -> c",
  tiers: "a, b -> c -> d",
  object: '{"yes": {"no": 5}}',
};
const LIST_READERS = { arcs: arcsIn, tiers: tiersIn, list: (text, known) => groupsIn(text, known).flat() };

/**
 * `values()` gives only the fields that were filled in. Forms that share `typed`, a Map, keep each other's
 * text. `columns` is a datalist of the table's column names.
 */
export function schemaForm(properties, { typed = new Map(), columns } = {}) {
  const entries = Object.entries(properties).map(([name, schema]) => {
    const control = controlFor(schema);
    control.value = typed.get(name) ?? "";
    if (control.selectedIndex < 0) control.value = "";
    control.addEventListener("input", () => typed.set(name, control.value));
    if (columns && NAMES_A_COLUMN.test(schema.description)) control.setAttribute("list", columns.id);
    return { name, schema, control };
  });
  const filled = () => entries.filter(({ control }) => control.value !== "");
  const read = ({ name, schema, control }) => {
    try {
      return [
        name,
        valueOf(
          schema,
          control.value,
          [...(columns?.options ?? [])].map(({ value }) => value),
        ),
      ];
    } catch (error) {
      throw new Error(`“${words(name)}” cannot be read. ${error.message}`);
    }
  };
  const fields = entries.map(({ name, schema, control }) =>
    field(words(name), control, inPageWords(schema.description)),
  );
  return {
    element: h("div", { class: "fields" }, fields),
    values: () => Object.fromEntries(filled().map(read)),
    filledNames: () => filled().map(({ name }) => name),
  };
}

/** A form that is folded away. Its title names the fields that are set, so that none acts unseen. */
export function foldedForm(title, form, ...more) {
  const note = h("small", { class: "set" });
  const tell = () => (note.textContent = form.filledNames().map(words).join(", "));
  const element = folded([h("span", {}, title), note], form.element, more);
  element.addEventListener("input", tell);
  tell();
  return element;
}

/** The fields of one of the API's request shapes, less those that are named. */
export async function fieldsOf(shape, ...leftOut) {
  const { properties } = (await openApi()).components.schemas[shape];
  return Object.fromEntries(Object.entries(properties).filter(([name]) => !leftOut.includes(name)));
}

export function readingFields() {
  return fieldsOf("TableFields", "rows", "file");
}

function typeOf(schema) {
  const [type] = [schema.type].flat();
  if (type !== "array") return type;
  if (/\[parent, child\]/.test(schema.description)) return "arcs";
  return schema.items.type === "array" ? "tiers" : "list";
}

function controlFor(schema) {
  const type = typeOf(schema);
  const choices = schema.enum ?? (type === "boolean" && [true, false]);
  if (choices) {
    const text = (choice) => (type === "boolean" ? ["no", "yes"][Number(choice)] : choice);
    const usual = schema.default ?? null;
    const others = choices.filter((choice) => choice !== null && choice !== usual);
    return select([
      ["", usual === null ? "automatic" : text(usual)],
      ...others.map((one) => [one, text(one)]),
    ]);
  }
  return h("input", { placeholder: exampleOf(schema, type), spellcheck: "false" });
}

function exampleOf(schema, type) {
  if (type === "list" && schema.items.type === "number") return "Numbers, with commas between";
  return EXAMPLES[type] ?? schema.default;
}

/** Text that is no number goes as it is, and the API then says what is wrong with it. */
function valueOf(schema, text, known) {
  const type = typeOf(schema);
  if (type === "boolean") return text === "true";
  if (type === "number" || type === "integer") return text.trim() && Number.isFinite(+text) ? +text : text;
  if (type === "object" || (type in LIST_READERS && /^\s*\[\s*["[\]\d-]/.test(text))) return JSON.parse(text);
  if (!(type in LIST_READERS)) return text;
  const entries = LIST_READERS[type](text, known);
  return type === "list" ? entries.map((entry) => valueOf(schema.items, entry, known)) : entries;
}
