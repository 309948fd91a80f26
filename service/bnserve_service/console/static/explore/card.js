// One node on the canvas: its posterior as bars that can be clicked.

import { fill, h, styled } from "../dom.js";
import { count, percent } from "../format.js";
import { select } from "../widgets.js";
import { barParts, barsOf, hasUnshownStates, probabilityOf, stateLabel } from "./bars.js";

export class Card {
  constructor(node, prior, actions) {
    const { name } = node;
    Object.assign(this, { node, prior, bars: barsOf(node, prior) });
    const observe = (value) => actions.observe(name, value);
    this.buttons = this.bars.map((_, at) => {
      const onclick = ({ currentTarget }) =>
        observe(currentTarget.ariaPressed === "true" ? null : this.bars[at].value);
      return h("button", { class: "bar", onclick });
    });
    this.entry = entryFor(node, observe);
    const title = node.label || name;
    this.element = h(
      "section",
      { class: `card ${node.kind} ${node.hidden ? "latent" : ""}`, role: "group", "aria-label": name },
      h(
        "header",
        {},
        h("button", { class: "name", title: `Ask about ${title}`, onclick: () => actions.ask(name) }, title),
        h("button", {
          class: "icon",
          title: "Show its table",
          "aria-label": `Table of ${name}`,
          onclick: () => actions.showTable(name),
        }),
      ),
      this.buttons,
      this.entry,
    );
    const labels = hasUnshownStates(node) ? node.states : this.bars.map((bar) => bar.label);
    styled(this.element, { "--letters": Math.max(...labels.map((label) => label.length)) });
  }

  /** `observed` is the node's evidence, if it has any. */
  update(posterior, observed, isAskedAbout) {
    const { node, prior, entry } = this;
    const isObserved = observed !== undefined;
    if (hasUnshownStates(node)) this.bars = barsOf(node, prior, posterior);
    // Most of a large network is unmoved by one finding, and drawing it all again would be slow.
    const figures = this.bars.map((bar) => [bar.label, posterior && percent(probabilityOf(bar, posterior))]);
    const look = JSON.stringify([figures, observed, isAskedAbout]);
    if (look === this.look) return;
    this.look = look;
    this.bars.forEach((bar, at) => {
      const holdsIt = bar.states.includes(observed) || (posterior && probabilityOf(bar, posterior) > 0.5);
      fill(this.buttons[at], barParts(bar, prior, posterior)).ariaPressed = String(
        Boolean(isObserved && holdsIt),
      );
    });
    this.element.classList.toggle("observed", isObserved);
    this.element.classList.toggle("asked", isAskedAbout);
    if (entry instanceof HTMLSelectElement) entry.value = observed ?? "";
    else if (entry && observed !== this.observed) {
      const isBin = node.states.includes(observed);
      entry.value = isBin ? "" : (observed ?? "");
      entry.placeholder = isBin ? stateLabel(node, observed) : promptFor(node);
    }
    this.observed = observed;
  }

  focus() {
    (this.entry ?? this.buttons[0]).focus({ preventScroll: true });
    this.element.animate({ boxShadow: ["0 0 0 14px #1f63b580", "0 0 0 0 #1f63b500"] }, 900);
  }
}

function entryFor(node, observe) {
  const attributes = {
    "aria-label": `Value of ${node.name}`,
    onchange: ({ target }) => observe((node.cuts ? target.value.trim() : target.value) || null),
  };
  if (node.cuts) return h("input", { ...attributes, placeholder: promptFor(node), autocomplete: "off" });
  return hasUnshownStates(node)
    ? select([["", `All ${count(node.states.length)} states…`], ...node.states], "", attributes)
    : null;
}

function promptFor(node) {
  return node.dates ? "Type a date" : "Type a number";
}
