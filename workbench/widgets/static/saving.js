// The script's side of saving.py.

import { fill, h, onEnter } from "./base.js";

/**
 * A box for a file's name and a button, which send the event "save". The trait `_saving` has the `name` to suggest, or
 * none if there is nothing to save, and the file that was `saved`.
 */
export function savingForm(view, label, title) {
  const file = h("input", { type: "text", spellcheck: false, "aria-label": "File name" });
  const save = (event) => event?.detail > 1 || view.send("save", { name: file.value });
  const outcome = h("span.wb-muted", { role: "status" });
  const form = h(".wb-saving", {}, onEnter(file, save), h("button", { title, onclick: save }, label), outcome);
  let suggested = "";
  view.watch("_saving", ({ name, saved }) => {
    if (file.value === suggested) file.value = name ?? ""; // and not the user's own
    suggested = name ?? "";
    fill(outcome, saved && `Saved as ${saved}`);
    form.hidden = !name;
  });
  return form;
}
