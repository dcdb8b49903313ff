import { fill, h, onEnter, widget } from "./base.js";
import { picture } from "./redrawn.js";
import { uploadButton } from "./uploads.js";

/** One setting: its name, its control, and a mark if its value is a guess. `update` brings it a field's new state. */
function setting(view, { name, choices, hint }) {
  const label = name.replace("_", " ");
  const control =
    choices.length > 1
      ? h(
          "select",
          {},
          choices.map((choice) => h("option", {}, choice)),
        )
      : h("input", { type: "text", readOnly: choices.length === 1, spellcheck: false });
  let typing = false;
  control.ariaLabel = label;
  control.oninput = () => (typing = true);
  const commit = () => {
    if (typing) view.send("edit", { name, text: control.value });
    typing = false;
  };
  control.onchange = control.onblur = commit;
  onEnter(control, commit);
  const mark = h(
    "span.wb-guess",
    { title: "The model's file does not say. Check it against the model's documentation." },
    "guess",
  );
  const update = ({ text, guessed }) => {
    if (!typing) control.value = text;
    mark.hidden = !guessed;
  };
  return Object.assign(h("label.wb-setting", { title: hint }, h("span", {}, label, mark), control), { update });
}

export default widget((view) => {
  const reset = h("button", { onclick: () => view.send("reset") }, "Undo edits");
  const [counted, usual, settings] = [h("span"), h(".wb-switch"), new Map()];
  const labelling = h(".wb-setting", {}, counted, uploadButton(view, "Upload labels…", {}));
  const form = h(".wb-settings", {}, labelling, h(".wb-setting.wb-usual", {}, h("span", {}, "usual scalings"), usual));
  // An edit that is refused changes only the error, and its field must go back to the value in use.
  view.watch("_form _error", ({ fields, scalings, labels, edited }) => {
    for (const [name, element] of settings) element.hidden = !fields.some((field) => field.name === name);
    let next = labelling;
    for (const field of fields.toReversed()) {
      if (!settings.has(field.name)) settings.set(field.name, form.insertBefore(setting(view, field), next));
      next = settings.get(field.name);
      settings.get(field.name).update(field);
    }
    fill(counted, `${labels ? labels.toLocaleString("en") : "no"} labels`);
    fill(
      usual,
      scalings.map(([name, used]) =>
        h("button", { ariaPressed: used, onclick: () => view.send("scaling", { name }) }, name),
      ),
    );
    reset.hidden = !edited;
  });
  const title = h(".wb-received-title", {}, h("b", {}, "What the model received"), reset);
  const error = view.root.querySelector(".wb-error"); // moved to beside the fields that cause it
  view.body.classList.add("wb-pipeline");
  fill(
    view.body,
    view.embed("chooser"),
    view.embed("result"),
    title,
    error,
    h(".wb-received", {}, picture(view, "_received"), form),
  );
});
