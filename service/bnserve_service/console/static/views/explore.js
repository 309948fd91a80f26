// A network to question: evidence goes in on the nodes, and every posterior follows.

import { get, modelPath, post } from "../api.js";
import { fill, h } from "../dom.js";
import { Canvas } from "../explore/canvas.js";
import { Card } from "../explore/card.js";
import { Case } from "../explore/case.js";
import { Findings } from "../explore/findings.js";
import { showTable } from "../explore/node-table.js";
import { shownNodes, unusedColumns } from "../explore/shown-nodes.js";
import { StrategyFindings, UtilityCard } from "../explore/strategy.js";
import { count } from "../format.js";
import { modelPicker, showAnyModel } from "../model-picker.js";
import { outcome, problem } from "../widgets.js";

export async function show(page, address) {
  if (!address.subject) return showAnyModel(page, "explore");
  const toolbar = h(
    "div",
    { class: "toolbar row" },
    h("h1", { class: "unseen" }, "Explore"),
    modelPicker("explore", address.subject),
  );
  fill(page, toolbar);
  const model = await get(modelPath(address.subject));
  // Every later request names the version, so that a promotion meanwhile cannot mix two models.
  const path = (action) => modelPath(`${model.model}:${model.version}`, action);
  const unobserved = await post(path(questionFor(model)));
  if (page.isConnected)
    await new Explorer(model, path, unobserved, new Case(model, address)).open(page, toolbar);
}

function questionFor(model) {
  return model.nodes.some((node) => node.kind === "utility") ? "decide" : "query";
}

class Explorer {
  /** `unobserved` is the API's answer with no evidence. */
  constructor(model, path, unobserved, theCase) {
    const priors = unobserved.posteriors;
    Object.assign(this, { model, path, unobserved, priors, case: theCase, posteriors: priors });
    this.cards = new Map();
    this.found = new Set();
    this.actions = {
      observe: (name, value) => this.observe(name, value),
      ask: (name, state) => this.ask(name, state),
      reveal: (name) => this.reveal(name),
      clear: () => this.clear(),
      showTable: (name) => showTable(model, path, name),
    };
    this.canvas = new Canvas();
    this.question = questionFor(model);
    const Panel = this.question === "decide" ? StrategyFindings : Findings;
    this.findings = new Panel(model, path, unobserved, theCase, this.actions);
    this.legend = outcome();
    this.blanketBox = h("input", { type: "checkbox", onchange: () => this.toggleBlanket() });
  }

  async open(page, toolbar) {
    const search = this.searchBox();
    page.addEventListener("keydown", (event) => {
      if (event.key !== "Escape" || search.contains(event.target)) return;
      search.elements[0].focus();
      search.elements[0].select();
    });
    toolbar.append(
      search,
      h(
        "label",
        { class: "check", title: "The nodes that shield the chosen node from all others" },
        this.blanketBox,
        "Markov blanket only",
      ),
      this.canvas.zoomButtons,
    );
    page.classList.replace("page", "explore");
    page.append(
      this.findings.element,
      this.canvas.element,
      h("div", { class: "legend" }, this.legend.element),
    );
    await Promise.all([this.draw(), this.update()]);
  }

  observe(name, value) {
    this.case.observe(name, value);
    this.update();
  }

  clear() {
    for (const name of [...this.case.evidence.keys()]) this.case.observe(name, null);
    this.update();
  }

  ask(name, state) {
    this.case.ask(name, state);
    if (this.case.blanketOnly) this.draw();
    this.update();
  }

  toggleBlanket() {
    this.case.showBlanketOnly(this.blanketBox.checked);
    this.found.clear();
    this.draw();
  }

  async reveal(name) {
    if (!this.cards.get(name)?.element.isConnected) {
      this.found.add(name);
      await this.draw();
    }
    this.canvas.centre(name);
    // Not a bar or a list, where the next key would set evidence unasked.
    const { element } = this.cards.get(name);
    (element.querySelector("input") ?? element).focus({ preventScroll: true });
    element.animate({ boxShadow: ["0 0 0 14px #1f63b580", "0 0 0 0 #1f63b500"] }, 900);
  }

  searchBox() {
    const { nodes } = this.model;
    const find = (event) => {
      event.preventDefault();
      const wanted = input.value.trim().toLowerCase();
      const matches = (node) => `${node.name}\n${node.label ?? ""}`.toLowerCase().includes(wanted);
      const node = nodes.find(({ name }) => name.toLowerCase() === wanted) ?? nodes.find(matches);
      input.setCustomValidity(node ? "" : "No node has that in its name.");
      if (wanted && input.reportValidity()) this.reveal(node.name);
    };
    const oninput = (event) => {
      input.setCustomValidity("");
      const isPicked = [undefined, "insertReplacementText"].includes(event.inputType);
      if (isPicked && this.case.nodes.has(input.value) && event.isTrusted) find(event);
    };
    const input = h("input", {
      type: "search",
      list: "nodes",
      placeholder: "Find a node (Esc)",
      "aria-keyshortcuts": "Escape",
      "aria-label": "Find a node",
      oninput,
    });
    const choices = h(
      "datalist",
      { id: "nodes" },
      nodes.map((node) => h("option", { value: node.name }, node.label)),
    );
    return h("form", { role: "search", onsubmit: find }, input, choices);
  }

  draw() {
    const nodes = shownNodes(this.model, this.case, this.found);
    for (const node of nodes.filter(({ name }) => !this.cards.has(name))) {
      const { name, kind } = node;
      const card =
        kind === "utility"
          ? new UtilityCard(node, this.actions)
          : new Card(node, this.priors[name], this.actions);
      this.cards.set(name, card);
    }
    this.paint();
    const cards = new Map(nodes.map(({ name }) => [name, this.cards.get(name).element]));
    return this.legend.run("Laying out the network…", async () => {
      await this.canvas.show(cards, (sizes) => post(this.path("layout"), { nodes: sizes }), this.case.about);
      return this.legendText(nodes.length);
    });
  }

  legendText(shown) {
    const { nodes, member_weights: weights } = this.model;
    const unused = unusedColumns(this.model).size;
    const networks = weights.filter((weight) => weight > 0).length;
    return [
      `Version ${this.model.version}, ${this.model.learner}.`,
      shown < nodes.length
        ? `${count(shown)} of ${count(nodes.length, "node")}.`
        : `${count(shown, "node")}.`,
      unused > 0 && `The model does not use ${count(unused, "column")}.`,
      networks > 1 && `These are the main arcs that most of its ${networks} networks share.`,
      this.canvas.layout.arcs.some((arc) => arc.opacity < 1) &&
        `Faint arcs all come from ${this.model.target}.`,
      this.canvas.layout.arcs.some((arc) => !arc.settled) &&
        "A hollow head means that the data do not settle the direction.",
      this.canvas.layout.arcs.some((arc) => arc.confidence !== null) &&
        "A number is the share of resamples with the arc, if not all; under 80% it is dashed.",
      this.question === "decide" && "Decisions are green and utilities purple.",
      "A thicker arc tells more. A tick marks the probability with no evidence.",
    ]
      .filter(Boolean)
      .join(" ");
  }

  async update() {
    const turn = (this.latest = Symbol());
    this.findings.showCase();
    this.canvas.element.setAttribute("aria-busy", "true");
    const query = () =>
      post(this.path(this.question), { evidence: this.case.row() }).catch((error) => ({ error }));
    const answer = this.case.evidence.size > 0 ? await query() : this.unobserved;
    if (turn !== this.latest) return;
    this.posteriors = answer.posteriors; // with none, the bars go blank: the old ones would mislead
    this.payoffs = answer.utilities;
    this.paint();
    this.canvas.element.removeAttribute("aria-busy");
    if (answer.error) this.findings.showProblem(problem(answer.error, () => this.update()));
    else this.findings.showAnswer(answer);
  }

  paint() {
    this.blanketBox.checked = this.case.blanketOnly;
    this.blanketBox.disabled = this.case.about === null;
    for (const [name, card] of this.cards) {
      if (card instanceof UtilityCard) card.update(this.payoffs?.[name]);
      else card.update(this.posteriors?.[name], this.case.evidence.get(name), name === this.case.about);
    }
  }
}
