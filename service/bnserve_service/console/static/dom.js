// The only way that the console makes elements. A string child is always text, never markup.

export function h(tag, attributes, ...children) {
  return build(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (isGiven(child)) element.append(child);
  return element;
}

/** Runs `redraw`. If that replaces the focused control, the new one of the same label or key has the focus. */
export function keepingFocus(element, redraw) {
  const keyOf = (control) => control.dataset.key ?? control.ariaLabel;
  const key = element.contains(document.activeElement) && keyOf(document.activeElement);
  redraw();
  const controls = key ? [...element.querySelectorAll("a, button, input, select")] : [];
  controls.find((control) => keyOf(control) === key)?.focus({ preventScroll: true });
}

export function styled(element, properties) {
  for (const [name, value] of Object.entries(properties)) element.style.setProperty(name, value);
  return element;
}

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (isGiven(value)) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

function isGiven(value) {
  return value !== null && value !== undefined && value !== false;
}
