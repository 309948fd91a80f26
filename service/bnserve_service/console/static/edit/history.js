// A draft's changes, to undo and redo. The browser keeps the latest draft until it is saved or discarded.

const MOST_STEPS = 200;

export class History {
  /** `ref` is the version that the draft starts from, if any. */
  constructor(ref, original) {
    Object.assign(this, { key: `bnserve.draft.${ref}`, original: JSON.stringify(original) });
    Object.assign(this, { past: [], future: [], isKept: true });
    this.text = localStorage.getItem(this.key) ?? this.original;
    this.draft = JSON.parse(this.text);
  }

  get isChanged() {
    return this.text !== this.original;
  }

  /** `edit` changes the draft, or throws and changes nothing. Keystrokes in one `control` are one step. */
  change(edit, control) {
    try {
      edit(this.draft);
    } catch (error) {
      this.draft = JSON.parse(this.text);
      throw error;
    }
    if (!control || control !== this.control) this.past = [...this.past.slice(-MOST_STEPS), this.text];
    Object.assign(this, { control, future: [] });
    this.keep(JSON.stringify(this.draft));
  }

  undo() {
    this.step(this.past, this.future);
  }

  redo() {
    this.step(this.future, this.past);
  }

  step(from, to) {
    if (from.length === 0) return;
    to.push(this.text);
    this.keep(from.pop());
    Object.assign(this, { draft: JSON.parse(this.text), control: null });
  }

  /** It too can be undone. */
  discard() {
    this.change((draft) => Object.assign(draft, JSON.parse(this.original)));
  }

  forget() {
    localStorage.removeItem(this.key);
  }

  keep(text) {
    this.text = text;
    this.forget();
    try {
      if (this.isChanged) localStorage.setItem(this.key, text);
      this.isKept = true;
    } catch {
      this.isKept = false; // the browser's storage is full
    }
  }
}
