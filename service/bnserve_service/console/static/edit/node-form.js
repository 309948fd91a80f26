// The chosen node's name, kind, states, parents and table.

import { h } from "../dom.js";
import { field, folded, select } from "../widgets.js";
import * as edits from "./draft.js";
import { TableForm } from "./table-form.js";

export class NodeForm {
  /** `actions.type` changes the draft and leaves this form in place. `actions.change` makes it anew. */
  constructor(draft, node, actions) {
    Object.assign(this, { draft, node, actions, controls: {} });
    this.table = new TableForm(draft, node, actions.type);
    const hasStates = node.kind !== "utility";
    const hasCases = ["table", "noisy"].includes(node.kind) && !node.hasRowCases;
    const remove = () => actions.change(() => edits.removeNode(draft, node));
    this.element = h(
      "section",
      { class: "stack", "aria-label": "Node" },
      h("div", { class: "halves" }, field("Name", this.text("name")), field("Kind", this.kindChoice())),
      hasStates && this.stateList(),
      this.parentList(),
      node.kind === "noisy" && field("When nothing causes it", this.absentChoice()),
      this.table.element,
      folded(
        "More",
        h(
          "div",
          { class: "stack" },
          field("Label", this.text("label"), "Shown in place of the name."),
          hasStates && field("Cuts", this.cuts(), "For a node that takes numbers, such as 15, 65."),
          hasCases && field("Cases", this.text("cases"), "How many cases each row is worth in a refit."),
        ),
      ),
      h("button", { onclick: remove }, "Delete the node"),
    );
  }

  text(name) {
    return (this.controls[name] = this.textOf(this.node, name));
  }

  /** Names also stand in the table, so it is drawn again. */
  textOf(owner, name, attributes) {
    const oninput = () => {
      this.actions.type(() => (owner[name] = input.value.trim()), input);
      this.table.draw();
    };
    const input = h("input", { value: owner[name], oninput, autocomplete: "off", ...attributes });
    return input;
  }

  kindChoice() {
    const { draft, node } = this;
    const isParent = edits.childrenOf(draft, node).length > 0;
    const kinds = Object.entries(edits.KINDS).filter(([kind]) => kind !== "utility" || !isParent);
    const onchange = ({ target }) => this.actions.change(() => edits.setKind(draft, node, target.value));
    return select(kinds, node.kind, { onchange, name: "kind" });
  }

  stateList() {
    const { draft, node, actions } = this;
    const title = node.kind === "decision" ? "Choice" : "State";
    const inputs = node.states.map((state, at) =>
      this.textOf(state, "name", { "aria-label": `${title} ${at + 1}` }),
    );
    this.stateInputs = inputs;
    const remove = (at) => () =>
      actions.change(() => edits.setStates(draft, node, node.states.toSpliced(at, 1)));
    const canRemove = !node.cuts && node.states.length > 1;
    const item = (input, at) =>
      h(
        "span",
        { class: "item" },
        input,
        canRemove &&
          h(
            "button",
            { class: "quiet", "aria-label": `Remove ${title} ${at + 1}`, onclick: remove(at) },
            "✕",
          ),
      );
    const add = () => actions.change(() => edits.addState(draft, node));
    return group(
      `${title}s`,
      inputs.map(item),
      !node.cuts && h("button", { onclick: add, name: "add-state" }, `Add a ${title.toLowerCase()}`),
    );
  }

  parentList() {
    const { draft, node, actions } = this;
    const chip = ({ id, name }) => {
      const onclick = () => actions.change(() => edits.removeParent(draft, node, id));
      return h("button", { class: "chip", "aria-label": `Remove the arc from ${name}`, onclick }, name, " ✕");
    };
    const others = edits.possibleParents(draft, node).map(({ id, name }) => [id, name]);
    const onchange = ({ target }) => actions.change(() => edits.addParent(draft, node, target.value));
    const attributes = { "aria-label": "Add an arc from", name: "add-parent", disabled: others.length === 0 };
    return group(
      node.kind === "decision" ? "Known when it is made" : "Parents",
      edits.parentsOf(draft, node).map(chip),
      select([["", "Add an arc from…"], ...others], "", { ...attributes, onchange }),
    );
  }

  absentChoice() {
    const { node } = this;
    const ends = [
      ["first", `${node.states[0].name} (the first state)`],
      ["last", `${node.states.at(-1).name} (the last state)`],
    ];
    const onchange = ({ target }) => this.actions.change(() => (node.isRising = target.value === "first"));
    return select(ends, node.isRising ? "first" : "last", { onchange, name: "absent" });
  }

  cuts() {
    const { draft, node } = this;
    const onchange = ({ target }) =>
      this.actions.change(() => edits.setCuts(draft, node, target.value.trim()));
    return (this.controls.cuts = h("input", { value: node.cuts, onchange, name: "cuts" }));
  }

  inputsAt(place) {
    if (["states", "decision"].includes(place.field)) return [this.stateInputs[place.column ?? 0]];
    return this.controls[place.field] ? [this.controls[place.field]] : this.table.inputsAt(place);
  }

  /** Marks the controls at a place, or none. */
  mark(place) {
    for (const input of this.element.querySelectorAll("[aria-invalid]")) input.ariaInvalid = null;
    for (const input of place ? this.inputsAt(place) : []) input.ariaInvalid = "true";
  }

  focus(place) {
    this.table.turnTo(Math.max(this.table.rowAt(place), 0));
    const [input] = this.inputsAt(place);
    input?.closest("details")?.setAttribute("open", "");
    input?.focus();
  }
}

function group(title, ...content) {
  return h(
    "div",
    { class: "field", role: "group", "aria-label": title },
    h("strong", {}, title),
    h("div", { class: "chips" }, content),
  );
}
