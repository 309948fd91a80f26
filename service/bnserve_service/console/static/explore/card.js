// One node on the canvas: its posterior as bars that can be clicked.

import { fill, h, styled } from "../dom.js";
import { count, percent } from "../format.js";
import { select } from "../widgets.js";
import { allBars, barParts, barsOf, hasUnshownStates, probabilityOf } from "./bars.js";

const MOST_PIXELS = 260;
const ruler = Object.assign(h("canvas", {}).getContext("2d"), { font: "bold 13px system-ui, sans-serif" });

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
    this.entry = entryFor(node, this.bars, observe);
    const title = node.label || name;
    this.element = h(
      "section",
      {
        class: `card ${node.kind} ${node.hidden ? "latent" : ""}`,
        role: "group",
        "aria-label": name,
        tabindex: -1,
      },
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
    const labels = (hasUnshownStates(node) ? allBars(node) : this.bars).map((bar) => bar.label);
    styled(this.element, { "--label": widthOf(labels), "--title": widthOf([title]) });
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
    else if (entry && observed !== this.observed)
      entry.value = node.states.includes(observed) ? "" : (observed ?? "");
    this.observed = observed;
  }
}

/** A card is as wide as all that it may show, so that no evidence moves the layout. */
function widthOf(texts) {
  const widest = Math.max(...texts.map((text) => ruler.measureText(text).width));
  return `${Math.min(Math.ceil(widest) + 2, MOST_PIXELS)}px`;
}

/** A control for the values that have no bar of their own. */
function entryFor(node, bars, observe) {
  const attributes = {
    "aria-label": `Value of ${node.name}`,
    onchange: ({ target }) => observe((node.cuts ? target.value.trim() : target.value) || null),
  };
  if (hasUnshownStates(node)) {
    const states = allBars(node).map(({ value, label }) => [value, label]);
    return select([["", `All ${count(states.length)} states…`], ...states], "", attributes);
  }
  const hasOwnBar = (number) => bars.some(({ label }) => label === String(number));
  if (!node.cuts || (node.few_numbers.length > 0 && node.few_numbers.every(hasOwnBar))) return null;
  return h("input", {
    ...attributes,
    placeholder: node.dates ? "Type a date" : "Type a number",
    autocomplete: "off",
  });
}
