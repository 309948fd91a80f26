// The cards and arcs on a surface that scrolls and zooms.

import { fill, h, styled, svg } from "../dom.js";

const MARGIN = 24;
const DOUBTFUL = 0.8;
const ZOOM = { least: 0.02, far: 0.45, readable: 0.85, most: 2, step: 1.3 };

export class Canvas {
  constructor() {
    this.scale = 1;
    this.layout = { width: 0, height: 0, nodes: {} };
    this.sheet = h("div", { class: "sheet" });
    this.extent = h("div", { class: "extent" }, this.sheet);
    this.element = h(
      "div",
      { class: "canvas", tabindex: 0, role: "region", "aria-label": "Network" },
      this.extent,
    );
    this.element.addEventListener("wheel", (event) => this.onWheel(event), { passive: false });
    this.element.addEventListener("pointerdown", (event) => this.startDrag(event));
    const button = (text, label, onclick) =>
      h("button", { "aria-label": label, title: label, onclick }, text);
    this.zoomButtons = h(
      "div",
      { class: "zoom" },
      button("−", "Zoom out", () => this.zoom(this.scale / ZOOM.step)),
      button("+", "Zoom in", () => this.zoom(this.scale * ZOOM.step)),
      button("Fit", "Fit the whole network", () => this.zoom(this.fittingScale())),
    );
  }

  /** `cards` are elements by name. `layOut` gets their sizes, and gives the API's layout. */
  async show(cards, layOut, centreOn) {
    const turn = (this.latest = Symbol());
    this.sheet.classList.add("unplaced");
    fill(this.sheet, [...cards.values()]);
    const sizes = [...cards].map(([name, card]) => [
      name,
      { width: card.offsetWidth, height: card.offsetHeight },
    ]);
    const layout = await layOut(Object.fromEntries(sizes));
    if (turn !== this.latest) return;
    this.layout = layout;
    const box = (name) => layout.nodes[name];
    const inReadingOrder = [...cards.keys()].sort((a, b) => box(a).y - box(b).y || box(a).x - box(b).x);
    const arrows = layout.arcs.map(arrow);
    const placed = inReadingOrder.map((name) => {
      const [card, { x, y, width, height }] = [cards.get(name), box(name)];
      const light = (isOn) => () =>
        layout.arcs.forEach((arc, at) =>
          arrows[at].classList.toggle("lit", isOn && [arc.parent, arc.child].includes(name)),
        );
      Object.assign(card, { onpointerenter: light(true), onpointerleave: light(false) });
      return styled(card, { left: `${x - width / 2}px`, top: `${y - height / 2}px` });
    });
    fill(
      this.sheet,
      svg(
        "svg",
        { width: layout.width, height: layout.height, "aria-hidden": "true" },
        ["arrowhead", "hollow-head"].map(arrowhead),
        arrows,
        layout.arcs.map(confidenceLabel),
      ),
      placed,
    );
    this.sheet.classList.remove("unplaced");
    this.zoom(Math.max(this.fittingScale(), ZOOM.readable));
    this.scrollTo(cards.has(centreOn) ? centreOn : mostConnected(layout));
  }

  centre(name) {
    this.zoom(Math.max(this.scale, ZOOM.readable));
    this.scrollTo(name);
    this.element.scrollIntoView({ block: "nearest" });
  }

  scrollTo(name) {
    this.keepAt(this.layout.nodes[name], this.middle());
  }

  fittingScale() {
    const { offsetWidth, offsetHeight } = this.element;
    const room = (side) => side - 2 * MARGIN - 2;
    return Math.min(room(offsetWidth) / this.layout.width, room(offsetHeight) / this.layout.height, 1.1);
  }

  /** What is under `anchor`, a point of the window, stays there. */
  zoom(scale, anchor = this.middle()) {
    const { left, top } = this.sheet.getBoundingClientRect();
    const point = { x: (anchor.x - left) / this.scale, y: (anchor.y - top) / this.scale };
    this.scale = Math.min(Math.max(scale, ZOOM.least), ZOOM.most);
    const [width, height] = [this.layout.width, this.layout.height].map((side) => `${side * this.scale}px`);
    styled(this.extent, { width, height, padding: `${MARGIN}px` });
    styled(this.sheet, { scale: this.scale }).classList.toggle("far", this.scale < ZOOM.far);
    this.keepAt(point, anchor);
  }

  keepAt(point, anchor) {
    const { left, top } = this.sheet.getBoundingClientRect();
    this.element.scrollBy(left + point.x * this.scale - anchor.x, top + point.y * this.scale - anchor.y);
  }

  middle() {
    const { left, top, width, height } = this.element.getBoundingClientRect();
    return { x: left + width / 2, y: top + height / 2 };
  }

  /** Browsers report a pinch as the wheel with Ctrl. */
  onWheel(event) {
    if (!(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    const notch = Math.max(-25, Math.min(event.deltaY, 25));
    this.zoom(this.scale * Math.exp(-notch / 120), { x: event.clientX, y: event.clientY });
  }

  startDrag(start) {
    const { element } = this;
    const isOnScrollbar =
      start.target === element &&
      (start.offsetX > element.clientWidth || start.offsetY > element.clientHeight);
    if (start.pointerType !== "mouse" || start.button !== 0 || isOnScrollbar || start.target.closest(".card"))
      return;
    const [left, top] = [element.scrollLeft + start.clientX, element.scrollTop + start.clientY];
    element.setPointerCapture(start.pointerId);
    element.onpointermove = (event) => element.scrollTo(left - event.clientX, top - event.clientY);
    element.onlostpointercapture = () => (element.onpointermove = null);
  }
}

function arrow({ path, thickness, opacity, settled, confidence }) {
  const element = svg("path", { d: path, class: "arc", "stroke-width": thickness, opacity });
  element.classList.toggle("unsettled", !settled);
  element.classList.toggle("doubtful", (confidence ?? 1) < DOUBTFUL);
  return element;
}

function confidenceLabel({ confidence, middle: [x, y] }) {
  const share = Math.min(Math.round(confidence * 100), 99);
  return (confidence ?? 1) < 1 && svg("text", { x, y, class: "confidence" }, `${share}%`);
}

function arrowhead(id) {
  const attributes = {
    id,
    markerUnits: "userSpaceOnUse",
    markerWidth: 10,
    markerHeight: 10,
    refY: 5,
    orient: "auto",
  };
  return svg("marker", attributes, svg("path", { d: "M0.6,1 L9,5 L0.6,9 z" }));
}

function mostConnected({ nodes, arcs }) {
  const ties = new Map(Object.keys(nodes).map((name) => [name, 0]));
  for (const name of arcs.flatMap((arc) => [arc.parent, arc.child])) ties.set(name, ties.get(name) + 1);
  return [...ties].reduce((best, next) => (next[1] > best[1] ? next : best))[0];
}
