// Which bars stand for a node's states. A bar is { label, states, value }: a click observes its value.

import { h, styled } from "../dom.js";
import { percent } from "../format.js";
import { boundsOf, rangeLabel } from "./bins.js";

const MOST_BARS = 7;
const BARS_OF_MANY = 5;

/** Whether the node has states that no bar stands for. */
export function hasUnshownStates(node) {
  return !node.cuts && node.states.length > MOST_BARS;
}

/** A bar for each state. */
export function allBars(node) {
  return node.states.map((state) => barOf(node, state));
}

export function barOf(node, state) {
  return { label: stateLabel(node, state), states: [state], value: state };
}

/** Fine bins are joined into a few ranges. Of many categories, the likeliest are shown. */
export function barsOf(node, prior, posterior = prior) {
  const single = (state) => barOf(node, state);
  if (node.states.length <= MOST_BARS) return allBars(node);
  if (node.cuts) return [...ranges(node, prior), ...node.states.slice(node.cuts.length + 1).map(single)];
  const ranked = node.states.toSorted((a, b) => posterior[b] - posterior[a] || prior[b] - prior[a]);
  const likeliest = new Set(ranked.slice(0, BARS_OF_MANY));
  return node.states.filter((state) => likeliest.has(state)).map(single);
}

export function probabilityOf(bar, distribution) {
  return bar.states.reduce((sum, state) => sum + distribution[state], 0);
}

/** What goes inside a bar's element. With no posterior it is blank. */
export function barParts(bar, prior, posterior) {
  const probability = posterior ? probabilityOf(bar, posterior) : 0;
  return [
    h("span", { class: "label", title: bar.label }, bar.label),
    styled(h("span", { class: "track" }), { "--now": probability, "--before": probabilityOf(bar, prior) }),
    h("span", { class: "share" }, posterior ? percent(probability) : "–"),
  ];
}

export function stateLabel(node, state) {
  const bounds = boundsOf(node, state);
  return bounds ? rangeLabel(node, ...bounds) : node?.state_labels?.[node.states.indexOf(state)] || state;
}

/** Gives a function from a node's name and a state to its label. */
export function labelsOf({ nodes }) {
  const byName = new Map(nodes.map((node) => [node.name, node]));
  return (name, state) => stateLabel(byName.get(name), state);
}

/** Ranges of about equal prior probability. Each one's value is its median bin. */
function ranges(node, prior) {
  const bins = node.states.slice(0, node.cuts.length + 1);
  return split(bins, prior, BARS_OF_MANY).map((states) => ({
    label: rangeLabel(node, node.cuts[bins.indexOf(states[0]) - 1], node.cuts[bins.indexOf(states.at(-1))]),
    states,
    value: states[lengthHolding(states, prior, 0.5) - 1],
  }));
}

function split(bins, prior, parts) {
  if (parts === 1 || bins.length === 1) return [bins];
  const length = Math.min(lengthHolding(bins, prior, 1 / parts), bins.length - 1);
  return [bins.slice(0, length), ...split(bins.slice(length), prior, parts - 1)];
}

/** How many of the first bins it takes to hold a share of their probability. */
function lengthHolding(bins, prior, share) {
  let left = share * probabilityOf({ states: bins }, prior);
  return bins.findIndex((bin) => (left -= prior[bin]) <= 0) + 1;
}
