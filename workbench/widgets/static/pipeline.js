/** One setting: its name, its control, and a mark if its value is a guess. */
function setting(view, { name, text, choices, guessed, hint }) {
  const label = name.replace("_", " ");
  const options = choices.map((choice) => h("option", { selected: choice === text }, choice));
  const control = choices.length > 1 ? h("select", {}, options) : h("input", { type: "text", value: text, readOnly: choices.length === 1, spellcheck: false });
  control.ariaLabel = label;
  control.onchange = () => view.send("edit", { name, text: control.value });
  const mark = guessed && h("span.wb-guess", { title: "The model's file does not say. Check it against the model's documentation." }, "guess");
  return h("label.wb-setting", { title: hint }, h("span", {}, label, mark), control);
}

export default widget((view) => {
  const reset = h("button", { onclick: () => view.send("reset") }, "Undo edits");
  const upload = uploadButton(view, "Upload…", {});
  // An edit that is refused changes only the error, and its field must go back to the value in use.
  const form = rebuild(view, h(".wb-settings"), "_form _error", ({ fields, scalings, labels, edited }) => {
    reset.hidden = !edited;
    const usual = scalings.map(([name, used]) => h("button", { ariaPressed: used, onclick: () => view.send("scaling", { name }) }, name));
    return [
      fields.map((field) => setting(view, field)),
      h(".wb-setting", {}, h("span", {}, `labels: ${labels ? labels.toLocaleString("en") : "none"}`), upload),
      h(".wb-setting.wb-usual", {}, h("span", {}, "usual scalings"), h(".wb-switch", {}, usual)),
    ];
  });
  const title = h(".wb-received-title", {}, h("b", {}, "What the model received"), reset);
  const error = view.root.querySelector(".wb-error"); // moved to beside the fields that cause it
  view.body.classList.add("wb-pipeline");
  fill(view.body, view.embed("chooser"), view.embed("result"), title, error, h(".wb-received", {}, picture(view, "_received"), form));
});
