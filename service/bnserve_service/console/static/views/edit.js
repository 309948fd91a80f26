// A network to build or change. The server answers for the draft at each change, and registers nothing.

import { get, modelPath, post, send, withQuery } from "../api.js";
import { fill, h } from "../dom.js";
import { DraftCard } from "../edit/draft-card.js";
import { addNode, emptyDraft, nodeOf } from "../edit/draft.js";
import { History } from "../edit/history.js";
import { NodeForm } from "../edit/node-form.js";
import { networkForm, saveDialog } from "../edit/saving.js";
import { fromShortForm, toShortForm } from "../edit/short-form.js";
import { Canvas } from "../explore/canvas.js";
import { amount } from "../format.js";
import { outcome, problem, warnings } from "../widgets.js";

export async function show(page, { subject, parameters }) {
  if (!subject) return new Editor(new History("", emptyDraft()), "", []).open(page);
  const { model, version, member_weights: weights } = await get(modelPath(subject));
  const member =
    parameters.get("member") ?? (weights.length > 1 ? weights.indexOf(Math.max(...weights)) : "");
  const path = withQuery(modelPath(`${model}:${version}`, "export"), { format: "short-json", member });
  const response = await send("GET", path);
  const history = new History(`${model}:${version}:${member}`, fromShortForm(await response.json()));
  const cautions = JSON.parse(response.headers.get("X-Warnings") ?? "[]");
  if (page.isConnected) await new Editor(history, model, cautions).open(page);
}

class Editor {
  /** `cautions` are about the version that the draft starts from. */
  constructor(history, model, cautions) {
    Object.assign(this, { history, model, cautions, chosen: history.draft.nodes[0]?.id, preview: {} });
    Object.assign(this, { cards: new Map(), evidence: new Map(), canvas: new Canvas(), legend: outcome() });
    this.actions = {
      type: (edit, control) => this.change(edit, control),
      change: (edit) => this.change(edit),
      choose: (id) => this.choose(id),
      observe: (id, state) => this.observe(id, state),
    };
    this.forms = h("div", { class: "stack" });
    this.results = h("div", { class: "stack outcome" });
    this.finder = h("select", {
      "aria-label": "Go to a node",
      onchange: () => this.reveal(this.finder.value),
    });
    this.status = h("span", { class: "muted" });
  }

  get draft() {
    return this.history.draft;
  }

  open(page) {
    const { history } = this;
    const button = (text, onclick, style) => h("button", { onclick, class: style }, text);
    const travel = (step) => () => {
      history[step]();
      this.refresh();
    };
    this.buttons = {
      undo: button("Undo", travel("undo")),
      redo: button("Redo", travel("redo")),
      discard: button("Discard", travel("discard")),
      save: button("Save…", () => saveDialog(history, this.model), "primary"),
    };
    const adders = { table: "Add a node", decision: "Add a decision", utility: "Add a utility" };
    page.classList.remove("page");
    page.classList.add("explore", "editor");
    document.onkeydown = (event) => {
      const isUndo = (event.ctrlKey || event.metaKey) && event.key.toLowerCase() === "z";
      if (!isUndo || !page.isConnected || document.querySelector("dialog")) return;
      event.preventDefault();
      travel(event.shiftKey ? "redo" : "undo")();
    };
    fill(
      (this.page = page),
      h(
        "div",
        { class: "toolbar row" },
        h("h1", { class: "unseen" }, "Edit"),
        Object.entries(adders).map(([kind, text]) => button(text, () => this.add(kind))),
        h("div", { class: "row" }, Object.values(this.buttons)),
      ),
      h("aside", { class: "findings" }, warnings(this.cautions), this.forms),
      this.canvas.element,
      h(
        "div",
        { class: "legend stack" },
        this.results,
        this.legend.element,
        h(
          "div",
          { class: "spread" },
          this.status,
          h("div", { class: "row" }, this.finder, this.canvas.zoomButtons),
        ),
      ),
    );
    this.refresh();
  }

  add(kind) {
    this.change((draft) => (this.chosen = addNode(draft, kind).id));
    this.form.controls.name.select();
  }

  choose(id) {
    this.chosen = id;
    this.drawForms();
    this.paint();
  }

  reveal(id) {
    this.choose(id);
    this.finder.value = "";
    if (id in this.canvas.layout.nodes) this.canvas.centre(id);
  }

  observe(id, state) {
    this.evidence.set(id, state);
    this.ask();
  }

  /** With the `control` that is being typed in, the forms stay as they are. */
  change(edit, control) {
    try {
      this.history.change(edit, control);
    } catch (error) {
      this.drawForms();
      return fill(this.results, problem(error));
    }
    this.refresh(control);
  }

  refresh(control) {
    const { history, buttons, draft } = this;
    buttons.undo.disabled = history.past.length === 0;
    buttons.redo.disabled = history.future.length === 0;
    buttons.discard.disabled = !history.isChanged;
    this.status.textContent = statusOf(history);
    const listed = draft.nodes.toSorted((a, b) => a.name.localeCompare(b.name));
    fill(
      this.finder,
      new Option("Go to a node…", ""),
      listed.map(({ id, name }) => new Option(name, id)),
    );
    if (!control) this.drawForms();
    this.cards = new Map(
      draft.nodes.map(({ id }) => [id, this.cards.get(id) ?? new DraftCard(this.actions)]),
    );
    this.paint();
    this.layOut();
    this.ask();
  }

  /** What was open or had the focus still has. */
  drawForms() {
    const { draft, forms, page } = this;
    const node = nodeOf(draft, this.chosen) ?? draft.nodes.at(-1);
    const [hadFocus, focused] = [forms.contains(document.activeElement), document.activeElement.name];
    const open = [...forms.querySelectorAll("details")].map((one) => one.open);
    Object.assign(this, { chosen: node?.id, form: node && new NodeForm(draft, node, this.actions) });
    fill(
      forms,
      node
        ? [this.form.element, networkForm(draft, this.actions.type)]
        : h("p", { class: "empty" }, "Add a node to begin, or choose Edit on a version under Models."),
    );
    forms.querySelectorAll("details").forEach((one, at) => (one.open = Boolean(open[at])));
    if (hadFocus) (forms.querySelector(`[name="${focused}"]:enabled`) ?? page).focus({ preventScroll: true });
  }

  /** Only when a box or an arc has changed, so that typing moves nothing. */
  layOut() {
    const { nodes } = this.draft;
    const shape = JSON.stringify(
      nodes.map(({ id, kind, parents, states }) => [id, kind, parents, states.length]),
    );
    if (shape === this.shape) return;
    this.shape = shape;
    const place = (sizes) => {
      const boxes = nodes.map(({ id, parents, position }) => [id, { ...sizes[id], parents, position }]);
      return post("v1/drafts/layout", { nodes: Object.fromEntries(boxes) });
    };
    this.canvas.sheet.hidden = nodes.length === 0;
    const cards = new Map([...this.cards].map(([id, card]) => [id, card.element]));
    this.legend.run("", async () => nodes.length > 0 && this.canvas.show(cards, place, this.chosen));
  }

  /** One request at a time. Changes that come meanwhile are answered together. */
  async ask() {
    this.isStale = true;
    if (this.results.hasAttribute("aria-busy")) return;
    this.results.setAttribute("aria-busy", "true");
    while (this.isStale) {
      this.isStale = false;
      this.preview = await this.fetchPreview().catch(({ message, place }) => ({ problem: message, place }));
    }
    this.results.removeAttribute("aria-busy");
    const { answer, problem: fault, place, warnings: cautions = [] } = this.preview;
    const faulty = this.faultyNode();
    const point = () => {
      this.reveal(faulty.id);
      this.form.focus(place);
      this.paint();
    };
    const pointer = faulty && h("button", { onclick: point }, "Show me");
    fill(
      this.results,
      fault && h("div", { class: "row unbroken" }, problem({ message: fault }), pointer),
      warnings(cautions),
      answer?.options && worthOf(answer),
    );
    this.paint();
  }

  async fetchPreview() {
    const { nodes } = this.draft;
    if (nodes.length === 0) return {};
    const evidence = nodes.map((node) => [node.name, this.observed(node)]).filter(([, state]) => state);
    return post("v1/drafts/preview", {
      network: toShortForm(this.draft),
      evidence: Object.fromEntries(evidence),
    });
  }

  observed({ id, kind, states }) {
    return kind === "utility" ? undefined : states.find((state) => state.id === this.evidence.get(id))?.name;
  }

  faultyNode() {
    const named = this.draft.nodes.filter(({ name }) => name === this.preview.place?.node);
    return named.find(({ id }) => id === this.chosen) ?? named[0];
  }

  paint() {
    const faulty = this.faultyNode();
    for (const node of this.draft.nodes) {
      const marks = {
        observed: this.observed(node),
        isChosen: node.id === this.chosen,
        isFaulty: node === faulty,
      };
      this.cards.get(node.id).update(node, this.preview.answer, marks);
    }
    this.form?.mark(faulty?.id === this.chosen && this.preview.place);
    this.buttons.save.disabled = this.draft.nodes.length === 0;
  }
}

/** A diagram's expected utility, and that of each option of the decisions that wait on nothing. */
function worthOf({ expected_utility: best, options, choices }) {
  const listed = (decision) =>
    Object.entries(options[decision]).map(([choice, worth]) => `${choice} ${amount(worth)}`);
  return h(
    "p",
    { class: "row worth", role: "status" },
    h("strong", {}, `Expected utility ${amount(best)}`),
    Object.keys(choices)
      .filter((decision) => decision in options)
      .map((decision) => h("span", {}, `${decision}: ${listed(decision).join(", ")}`)),
  );
}

function statusOf({ isChanged, isKept }) {
  if (!isKept) return "The draft is too large for this browser to keep. Save it before you leave.";
  return `Click a name to edit a node, and a state to observe it.${isChanged ? " This browser keeps the draft." : ""}`;
}
