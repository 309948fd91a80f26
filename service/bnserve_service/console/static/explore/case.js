// The evidence and the node that is asked about. The address always holds them, so a case can be shared.

import { addressOf } from "../address.js";
import { boundsOf, valueWithin } from "./bins.js";

const EVIDENCE = "e.";
const GAP = "(gap)";
const NUMBER = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;

export class Case {
  constructor(model, { subject, parameters }) {
    this.ref = subject;
    this.nodes = new Map(model.nodes.map((node) => [node.name, node]));
    this.usualAbout = model.target ?? model.nodes.find((node) => node.diagnosis_target)?.name ?? null;
    this.about = this.nodes.has(parameters.get("about")) ? parameters.get("about") : this.usualAbout;
    this.blanketOnly = this.about !== null && parameters.get("only") === "blanket";
    this.state = this.nodes.get(this.about)?.states.find((state) => state === parameters.get("state"));
    this.limit = parameters.get("above") ?? "";
    const given = [...parameters]
      .filter(([key]) => key.startsWith(EVIDENCE))
      .map(([key, value]) => [key.slice(EVIDENCE.length), value]);
    // The address may have been made for another version.
    const fits = ([name, value]) =>
      this.nodes.has(name) && (value !== GAP || this.nodes.get(name).states.includes(GAP));
    this.leftOut = given.filter((finding) => !fits(finding));
    this.evidence = new Map(given.filter(fits).map(([name, value]) => [name, this.lasting(name, value)]));
  }

  /** `value` is a state or a typed number, as text. Null takes the evidence back. */
  observe(name, value) {
    if (value === null) this.evidence.delete(name);
    else this.evidence.set(name, this.lasting(name, value));
    this.save();
  }

  /** Another version has other bins, so a bin is observed as a value in it. */
  lasting(name, value) {
    const node = this.nodes.get(name);
    const bounds = boundsOf(node, value);
    return bounds ? valueWithin(node, ...bounds) : value;
  }

  /** With a `state`, the answer speaks for that one. */
  ask(name, state) {
    Object.assign(this, { about: name, state, limit: name === this.about ? this.limit : "" });
    this.save();
  }

  /** A number or a date, as text, whose chance of being passed is wanted. */
  setLimit(limit) {
    this.limit = limit;
    this.save();
  }

  showBlanketOnly(isOn) {
    this.blanketOnly = isOn;
    this.save();
  }

  /** The evidence as the API takes it, with one node left out if it is named. */
  row(leftOut) {
    const entries = [...this.evidence].filter(([name]) => name !== leftOut);
    return Object.fromEntries(entries.map(([name, text]) => [name, cellOf(this.nodes.get(name), text)]));
  }

  save() {
    this.leftOut = [];
    const parameters = new URLSearchParams(
      [...this.evidence].map(([name, value]) => [EVIDENCE + name, value]),
    );
    if (this.about !== this.usualAbout) parameters.set("about", this.about);
    if (this.state !== undefined) parameters.set("state", this.state);
    if (this.limit) parameters.set("above", this.limit);
    if (this.blanketOnly) parameters.set("only", "blanket");
    history.replaceState(null, "", addressOf("explore", this.ref, parameters));
  }
}

/** A number goes as a number: as text, 1.250 would be read the way that the training file wrote its own. */
function cellOf(node, text) {
  if (node.gap_state && text === node.states.at(-1)) return null;
  const isNumber = node.cuts && !node.dates && !node.states.includes(text) && NUMBER.test(text);
  return isNumber && Number.isFinite(Number(text)) ? Number(text) : text;
}
