// One node of a draft on the canvas. Its name chooses it, and its bars set evidence.

import { fill, h } from "../dom.js";
import { barParts, barsOf } from "../explore/bars.js";
import { amount } from "../format.js";
import { listOf } from "./draft.js";

export class DraftCard {
  constructor(actions) {
    this.actions = actions;
    this.element = h("section", { role: "group" });
  }

  /** `answer` is the server's, if the draft is sound. */
  update(node, answer, { observed, isChosen, isFaulty }) {
    const { element, actions } = this;
    const posterior = answer?.posteriors[node.name];
    const utility = answer?.utilities?.[node.name]?.mean;
    const title = node.label || node.name;
    const look = JSON.stringify([
      title,
      node.kind,
      node.states,
      posterior,
      utility,
      observed,
      isChosen,
      isFaulty,
    ]);
    if (look === this.look) return;
    this.look = look;
    const focused = [...element.querySelectorAll("button")].indexOf(document.activeElement);
    const marks = [node.kind, isChosen && "asked", observed && "observed", isFaulty && "faulty"];
    Object.assign(element, { className: `card ${marks.filter(Boolean).join(" ")}`, ariaLabel: node.name });
    const name = h(
      "button",
      { class: "name", title: `Edit ${title}`, onclick: () => actions.choose(node.id) },
      title,
    );
    fill(
      element,
      h("header", {}, name),
      node.kind === "utility" ? worth(utility) : this.bars(node, posterior, observed),
    );
    element.querySelectorAll("button")[focused]?.focus({ preventScroll: true });
  }

  bars(node, posterior, observed) {
    const states = node.states.map(({ name }) => name);
    const shown = { states, cuts: node.cuts ? listOf(node.cuts).map(Number) : null };
    const even = Object.fromEntries(states.map((state) => [state, 1 / states.length]));
    const known = states.every((state) => posterior?.[state] !== undefined) ? posterior : undefined;
    return barsOf(shown, even, known).map((bar) => {
      const isObserved = bar.states.includes(observed);
      const onclick = () =>
        this.actions.observe(node.id, isObserved ? null : node.states[states.indexOf(bar.value)].id);
      return h(
        "button",
        { class: "bar", "aria-pressed": String(isObserved), onclick },
        barParts(bar, even, known),
      );
    });
  }
}

function worth(mean) {
  return h("p", { class: "worth", title: "Expected utility" }, mean === undefined ? "–" : amount(mean));
}
