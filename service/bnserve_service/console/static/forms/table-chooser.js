// A table from the user's disk, and the options for reading it.

import { formOf } from "../api.js";
import { fill, h } from "../dom.js";
import { dropZone } from "../widgets.js";
import { foldedForm, readingFields, schemaForm } from "./schema-form.js";

export class TableChooser {
  /** `onChange(isAnother)` follows each file and each option. Another file starts with no options. */
  static async make(prompt, hint, onChange = () => {}) {
    return new TableChooser(prompt, hint, onChange, await readingFields());
  }

  constructor(prompt, hint, onChange, fields) {
    this.options = h("div", { onchange: () => this.file && onChange(false) });
    const clear = () => fill(this.options, foldedForm("How to read it", (this.reading = schemaForm(fields))));
    this.zone = dropZone(prompt, hint, (file) => {
      const isAnother = file.name !== this.file?.name;
      if (isAnother && this.file) clear();
      this.file = file;
      onChange(isAnother);
    });
    clear();
  }

  /** The body of a request, with the options as they stand on the screen. */
  form(fields = {}) {
    if (!this.file) throw new Error("Choose a file first.");
    return formOf(this.file, { ...this.reading.values(), ...fields });
  }
}
