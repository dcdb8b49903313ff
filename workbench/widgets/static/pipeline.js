import { fill, h, onEnter, widget } from "./base.js";
import { isFitted, onResized, picture, rebuild } from "./redrawn.js";
import { savingForm } from "./saving.js";
import { uploadButton } from "./uploads.js";

/** A box for a setting. Text that Python refuses goes back to the value in use. */
function textSetting(send, isFixed) {
  const control = h("input", { type: "text", readOnly: isFixed, spellcheck: false });
  let isTyping = false;
  const commit = () => {
    if (isTyping) send(control.value);
    isTyping = false;
  };
  control.oninput = () => (isTyping = true);
  control.onblur = commit;
  onEnter(control, commit);
  const show = (text) => {
    if (!isTyping && control.value !== text) control.value = text;
  };
  return { control, show };
}

/** A list for a setting. A choice that Python refuses stays until the list is left, so that the arrows can pass it. */
function listSetting(send, choices) {
  const control = h(
    "select",
    {},
    choices.map((choice) => h("option", {}, choice)),
  );
  let inUse;
  let isChoosing = false;
  const show = (text) => {
    inUse = text;
    isChoosing &&= control.value !== text && control === document.activeElement;
    if (!isChoosing) control.value = text;
  };
  control.onchange = () => {
    isChoosing = true;
    send(control.value);
  };
  control.onblur = () => show(inUse);
  return { control, show };
}

/** One setting: its name, its control, and a mark if its value is a guess. `update` brings it a field's new state. */
function setting(view, { name, choices, hint }) {
  const label = name.replaceAll("_", " ");
  const send = (text) => view.send("edit", { name, text });
  const { control, show } = choices.length > 1 ? listSetting(send, choices) : textSetting(send, choices.length === 1);
  control.ariaLabel = label;
  const warning = "The model's file does not say. Check it against the model's documentation.";
  const mark = h("span.wb-guess", { title: warning }, "guess");
  const update = ({ text, guessed }) => {
    show(text);
    mark.hidden = !guessed;
  };
  const element = h("label.wb-setting", { title: hint }, h("span", {}, label, mark), control);
  return { element, update, choices: choices.join() };
}

function settingsForm(view) {
  const [counted, usual] = [h("span"), h(".wb-switch")];
  const remove = h(
    "button.wb-icon",
    { title: "Remove the uploaded labels", onclick: () => view.send("remove_labels") },
    "×",
  );
  const labelling = h(
    ".wb-setting",
    {},
    counted,
    h(".wb-labels", {}, uploadButton(view, "Upload labels…", {}), remove),
  );
  const form = h(".wb-settings", {}, labelling, h(".wb-setting.wb-usual", {}, h("span", {}, "usual scalings"), usual));
  const settings = new Map();
  // An edit that is refused changes only the error.
  view.watch("_form _error", ({ fields, labels, uploaded }) => {
    for (const [name, { element, choices }] of settings) {
      if (fields.some((field) => field.name === name && field.choices.join() === choices)) continue;
      element.remove();
      settings.delete(name);
    }
    let next = labelling;
    for (const field of fields.toReversed()) {
      if (!settings.has(field.name)) {
        settings.set(field.name, setting(view, field));
        form.insertBefore(settings.get(field.name).element, next);
      }
      settings.get(field.name).update(field);
      next = settings.get(field.name).element;
    }
    fill(counted, `${labels ? labels.toLocaleString("en") : "no"} labels`);
    remove.hidden = !uploaded;
  });
  rebuild(view, usual, "_form", ({ scalings }) =>
    scalings.map(([name, used]) =>
      h("button", { ariaPressed: used, onclick: () => view.send("scaling", { name }) }, name),
    ),
  );
  return form;
}

/** What keeps the outputs from being read, with a button for each head that may settle it. */
function doubtBanner(view) {
  const banner = rebuild(view, h(".wb-doubt", { role: "alert" }), "_form", ({ doubt, heads }) => {
    const choose = (text) => h("button", { onclick: () => view.send("edit", { name: "head", text }) }, text);
    return [h("div", {}, doubt), heads.map(choose)];
  });
  view.watch("_form", ({ doubt }) => (banner.hidden = !doubt));
  return banner;
}

/** In a saved page there is nothing to choose or edit, and `_received` shows the settings too. */
function savedPanel(view) {
  const page = h(".wb-scroll", {}, doubtBanner(view), view.embed("result"), picture(view, "_received"));
  fill(view.body, page).classList.add("wb-pipeline");
}

export default widget((view) => {
  if (view.isSaved) return savedPanel(view);
  const reset = h("button", { onclick: () => view.send("reset") }, "Undo edits");
  // The result may be scrolled out of sight while a setting is edited, so its first line is repeated here.
  const outcome = h("span.wb-spacer.wb-outcome", { role: "status" });
  view.watch("_form", (form) => {
    reset.hidden = !form.edited;
    fill(outcome, form.edited && form.outcome).title = form.outcome;
  });
  const title = h(".wb-received-title", {}, h("b", {}, "What the model received"), outcome, reset);
  const error = view.root.querySelector(".wb-error"); // moved to beside the fields that cause it
  const received = h(".wb-received", {}, picture(view, "_received"), settingsForm(view));
  const chooser = view.embed("chooser");
  const saving = savingForm(view, "Save as ONNX", "With these labels, this head and this preprocessing recorded in it");
  const page = h(".wb-scroll", {}, chooser, doubtBanner(view), view.embed("result"), title, error, received, saving);
  fill(view.body, page).classList.add("wb-pipeline");
  const report = () => view.set("_height", isFitted(view) ? Math.max(page.clientHeight - chooser.offsetHeight, 1) : 0);
  for (const element of [page, chooser]) onResized(view, element, report);
});
