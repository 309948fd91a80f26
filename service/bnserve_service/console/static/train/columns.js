// How a dataset's columns were read, and the user's corrections.

import { fill, h } from "../dom.js";
import { count } from "../format.js";
import { schemaForm } from "../forms/schema-form.js";
import { dialog, select, table } from "../widgets.js";

const KINDS = [
  ["categorical", "categories"],
  ["numeric", "numbers"],
  ["ignored", "left out"],
];

/** Corrections are kept by name, so they outlast another reading of the table. */
export class ColumnsEditor {
  constructor(otherFields) {
    Object.assign(this, { otherFields, kinds: new Map(), forms: new Map() });
    this.element = h("div", { class: "tall" });
  }

  show(columns) {
    if (columns === this.columns) return;
    this.columns = columns;
    const layout = [
      { title: "Column", cell: ({ name }) => h("strong", { class: "wraps" }, name) },
      { title: "Read as", cell: (column) => this.kindChoice(column) },
      { title: "Values", cell: valuesOf },
      {
        title: "Distinct",
        isNumber: true,
        cell: ({ distinct }) => (distinct === undefined ? "" : count(distinct)),
      },
      { title: "Empty", isNumber: true, cell: ({ gaps }) => (gaps ? count(gaps) : "") },
      { title: h("span", { class: "unseen" }, "More"), cell: (column) => this.moreButton(column) },
    ];
    fill(this.element, table("Columns", layout, columns));
  }

  overrides() {
    const names = this.columns.map(({ name }) => name);
    const corrected = names.filter((name) => this.kinds.has(name) || this.hasMore(name));
    return Object.fromEntries(
      corrected.map((name) => [name, { ...this.forms.get(name)?.values(), kind: this.kinds.get(name) }]),
    );
  }

  /** How many distinct numbers a column has, if it is read as numbers. */
  numbersIn(name) {
    const column = this.columns.find((one) => one.name === name);
    return (this.kinds.get(name) ?? column?.kind) === "numeric" ? (column.distinct ?? Infinity) : 0;
  }

  checkTarget(name) {
    const column = this.columns.find((one) => one.name === name);
    if ((this.kinds.get(name) ?? column?.kind) !== "ignored" || this.forms.get(name)?.values().keep) return;
    const cause = column.reason ? `, because ${column.reason}` : "";
    throw new Error(`“${name}” is left out${cause}. Choose another target, or change its “Read as” below.`);
  }

  hasMore(name) {
    return this.forms.get(name)?.filledNames().length > 0;
  }

  kindChoice({ name, kind }) {
    const onchange = ({ target }) => {
      if (target.value === kind) this.kinds.delete(name);
      else this.kinds.set(name, target.value);
      target.classList.toggle("changed", this.kinds.has(name));
    };
    const attributes = {
      name,
      "aria-label": `Read ${name} as`,
      class: this.kinds.has(name) && "changed",
      onchange,
    };
    return select(KINDS, this.kinds.get(name) ?? kind, attributes);
  }

  moreButton({ name }) {
    const mark = () => button.classList.toggle("changed", this.hasMore(name));
    const onclick = () => {
      if (!this.forms.has(name)) this.forms.set(name, schemaForm(this.otherFields));
      const done = h("button", { class: "primary" }, "Done");
      const form = h("form", { method: "dialog", class: "stack" }, this.forms.get(name).element, done);
      dialog(name, form).addEventListener("close", mark);
    };
    const button = h("button", { class: "quiet", "aria-label": `More for ${name}`, onclick }, "More…");
    mark();
    return button;
  }
}

function valuesOf(column) {
  const common = column.top_values.map(({ value }) => h("span", { class: "value clipped" }, String(value)));
  const shown =
    column.min === undefined ? common.slice(0, column.reason ? 2 : 5) : `${column.min} to ${column.max}`;
  return [shown, column.reason && h("small", { class: "reason" }, `Left out, because ${column.reason}.`)];
}
