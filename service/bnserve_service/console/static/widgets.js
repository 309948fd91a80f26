// Parts that several views use.

import { fill, h, keepingFocus } from "./dom.js";
import { inPageWords } from "./format.js";

let fieldsMade = 0;

/** Where another key would help, it offers to take one, and then to `retry`. */
export function problem({ message, remedy }, retry) {
  const onclick = async () => (await remedy()) && retry?.();
  const offer = remedy && [" ", h("button", { type: "button", onclick }, "Use another key")];
  return h("p", { class: "notice problem", role: "alert" }, inPageWords(message), offer);
}

export function warnings(texts) {
  return (
    texts.length > 0 &&
    h(
      "ul",
      { class: "notice warning" },
      texts.map((text) => h("li", {}, inPageWords(text))),
    )
  );
}

export function field(label, control, hint) {
  control.id = `field-${++fieldsMade}`;
  if (hint) control.setAttribute("aria-describedby", `${control.id}-hint`);
  return h(
    "div",
    { class: "field" },
    h("label", { for: control.id }, label),
    control,
    hint && h("small", { id: `${control.id}-hint` }, hint),
  );
}

/** Each choice is a text, or a value and its text. */
export function select(choices, chosen, attributes = {}) {
  const pairs = choices.map((choice) => (Array.isArray(choice) ? choice : [choice, choice]));
  return h(
    "select",
    attributes,
    pairs.map(([value, text]) => h("option", { value, selected: value === chosen }, text)),
  );
}

export function panel(title, ...content) {
  return h("section", { class: "panel stack" }, h("h2", {}, title), content);
}

export function folded(title, ...content) {
  return h("details", {}, h("summary", {}, title), content);
}

export function badge(text, kind = "") {
  return h("span", { class: `badge ${kind}` }, text);
}

export function mlflowLink(url, text) {
  return url && h("a", { href: url, target: "_blank", rel: "noreferrer", class: "outside" }, text);
}

/** Each column is `{ title, cell(item), isNumber }`. */
export function table(label, columns, items) {
  const style = (column) => column.isNumber && "number";
  const row = (item) =>
    h(
      "tr",
      {},
      columns.map((column) => h("td", { class: style(column) }, column.cell(item))),
    );
  const head = h(
    "tr",
    {},
    columns.map((column) => h("th", { scope: "col", class: style(column) }, column.title)),
  );
  return h(
    "div",
    { class: "scrolls", tabindex: 0, role: "group", "aria-label": label },
    h("table", {}, h("thead", {}, head), h("tbody", {}, items.map(row))),
  );
}

export function dialog(title, ...content) {
  const close = h("button", { class: "quiet", "aria-label": "Close", onclick: () => element.close() }, "✕");
  const element = h(
    "dialog",
    { "aria-label": title, onclose: () => element.remove() },
    h("header", { class: "spread" }, h("h2", {}, title), close),
    content,
  );
  document.body.append(element);
  element.showModal();
  return element;
}

/** A file chooser that also takes a dropped file. */
export function dropZone(prompt, hint, onFile) {
  const title = h("strong", {}, prompt);
  const take = ([file]) => {
    if (!file) return;
    title.textContent = file.name;
    zone.classList.add("filled");
    onFile(file);
    input.value = ""; // so that the same file can be chosen again after an edit
  };
  const input = h("input", { type: "file", class: "unseen", onchange: () => take(input.files) });
  const zone = h(
    "label",
    {
      class: "drop",
      ondragover: () => zone.classList.add("over"),
      ondragleave: () => zone.classList.remove("over"),
      ondrop: (event) => {
        zone.classList.remove("over");
        take(event.dataTransfer.files);
      },
    },
    input,
    title,
    h("small", {}, hint),
  );
  return zone;
}

/** A place for the outcome of some work. Of several runs only the latest shows, and `work` can ask if it is that. */
export function outcome() {
  const element = h("div", { class: "stack outcome", "aria-live": "polite" });
  let latest;
  const run = async (waiting, work) => {
    const turn = (latest = Symbol());
    const isLatest = () => turn === latest;
    if (waiting) fill(element, h("p", { class: "waiting" }, waiting));
    element.setAttribute("aria-busy", "true");
    const content = await work(isLatest).catch((error) => problem(error, () => run(waiting, work)));
    if (isLatest()) keepingFocus(element, () => fill(element, content).removeAttribute("aria-busy"));
  };
  return { element, run };
}

/** A form whose `work` gives what to show below it. It is not sent again while that runs. */
export function actionForm(waiting, work, ...content) {
  const result = outcome();
  const onsubmit = (event) => {
    event.preventDefault();
    if (!result.element.hasAttribute("aria-busy")) result.run(waiting, work);
  };
  return h("form", { class: "stack", onsubmit }, content, result.element);
}

/** Saves the file in an answer, and gives a link to save it again with the answer's warnings. */
export async function download(response, filename) {
  const content = await response.blob();
  // Excel reads a CSV file as UTF-8 only if it starts with a byte order mark.
  const file = content.type.startsWith("text/csv") ? new Blob(["\ufeff", content], content) : content;
  const link = h("a", { href: URL.createObjectURL(file), download: filename }, filename);
  link.click();
  return [
    h("p", { class: "notice done" }, "Downloaded ", link),
    warnings(JSON.parse(response.headers.get("X-Warnings") ?? "[]")),
  ];
}
