// A node's table as a grid of inputs, a page of rows at a time.

import { fill, h } from "../dom.js";
import { count } from "../format.js";
import { select, table } from "../widgets.js";
import { absentState, CASES, cellOf, columnsOf, labelsOf, parentsOf, setCell, VALUE } from "./draft.js";

const PAGE = 100;
const ROW_FIELDS = ["table", "deterministic", "utility", "noisy_max", "leak", "cases"];

export class TableForm {
  constructor(draft, node, change) {
    Object.assign(this, { node, change, parents: parentsOf(draft, node), start: 0 });
    this.element = h("div", { class: "stack grid" });
    this.draw();
  }

  draw() {
    const { node, parents, start } = this;
    this.inputs = new Map();
    if (node.kind === "decision") return;
    const titles = node.kind === "noisy" ? ["Cause"] : parents.map(({ name }) => name);
    const labels = (row) =>
      node.kind === "noisy"
        ? [labelsOf(node, parents, row).join(": ") || "Leak"]
        : labelsOf(node, parents, row);
    const columns = [
      ...titles.map((title, at) => ({ title, cell: (row) => labels(row)[at] })),
      ...columnsOf(node).map((column) => ({
        title: column.title,
        isNumber: node.kind !== "deterministic",
        cell: (row) => this.input(row, column, labels(row)),
      })),
    ];
    fill(
      this.element,
      node.rows.length > PAGE && this.pages(),
      table(`Table of ${node.name}`, columns, node.rows.slice(start, start + PAGE)),
      h("small", {}, hintFor(node)),
    );
  }

  input(row, { id, title }, labels) {
    const { node } = this;
    const attributes = {
      "aria-label": labels.length > 0 ? `${title} given ${labels.join(", ")}` : `${title} of ${node.name}`,
      oninput: () => this.change(() => setCell(node, row, id, input.value.trim()), input),
    };
    const value = cellOf(node, row, id);
    const input =
      node.kind === "deterministic"
        ? select(
            node.states.map((state) => [state.id, state.name]),
            value,
            attributes,
          )
        : h("input", { ...attributes, value, autocomplete: "off", onfocus: () => input.select() });
    this.inputs.set(row, { ...this.inputs.get(row), [id]: input });
    return input;
  }

  pages() {
    const { length } = this.node.rows;
    const starts = Array.from({ length: Math.ceil(length / PAGE) }, (_, page) => page * PAGE);
    const text = (start) => `Rows ${count(start + 1)} to ${count(Math.min(start + PAGE, length))}`;
    const onchange = ({ target }) => this.turnTo(Number(target.value));
    return select(
      starts.map((start) => [start, text(start)]),
      this.start,
      { "aria-label": "Rows", onchange },
    );
  }

  turnTo(row) {
    const start = row - (row % PAGE);
    if (start === this.start) return;
    this.start = start;
    this.draw();
  }

  /** The number of the row at a place that the server names, or -1. */
  rowAt({ field, row }) {
    const wanted = JSON.stringify(row);
    if (!ROW_FIELDS.includes(field) || (field === "cases" && !this.node.hasRowCases)) return -1;
    return this.node.rows.findIndex(
      (one) => JSON.stringify(labelsOf(this.node, this.parents, one)) === wanted,
    );
  }

  /** Those on the page that is shown: one cell, or a whole row if its sum is wrong. */
  inputsAt(place) {
    const inputs = this.inputs.get(this.node.rows[this.rowAt(place)]) ?? {};
    const column = place.field === "cases" ? CASES : (this.node.states[place.column]?.id ?? VALUE);
    return column in inputs ? [inputs[column]] : Object.values(inputs);
  }
}

function hintFor(node) {
  return {
    table: "Each row sums to 1. Type 0.25, 25% or 1/4, or rest for what the others leave.",
    noisy: `The chance that each cause alone brings a state about. “${absentState(node).name}” takes the rest.`,
    deterministic: "The state that follows from the parents.",
    utility: "What each outcome is worth. All utilities add up.",
  }[node.kind];
}
