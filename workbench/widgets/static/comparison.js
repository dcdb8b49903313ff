import { all, fill, h, onEnter, widget } from "./base.js";
import { copyButton } from "./copy.js";
import { picture, rebuild, reportWidth } from "./redrawn.js";
import { savingForm } from "./saving.js";
import { keepInSight } from "./sight.js";

/** Ask Python for some work, unless it is still at the last, or this is the second click of a double one. */
function ask(view, event, name, details) {
  if (!view.get("_progress").label && !(event?.detail > 1)) view.send(name, details);
}

function comparisonHeadline(view) {
  const [title, subtitle] = [h("b"), h(".wb-muted.wb-spacer")];
  const budget = h("input", { type: "number", min: 0, step: "any", "aria-label": "Error budget" });
  const advise = (event) => ask(view, event, "advise", { percent: budget.value === "" ? null : budget.valueAsNumber });
  const hint = "Search for the fewest nodes to keep in float";
  const button = h("button.wb-primary", { title: hint, onclick: advise }, "Advise");
  const controls = h(".wb-budget", {}, h("label", {}, "Budget", onEnter(budget, advise), "%"), button);
  budget.value = view.get("_state").budget ?? "";
  view.watch("_state", ({ heading, budget: suggested }) => {
    fill(title, heading[0]);
    fill(subtitle, heading[1]).title = heading[1];
    controls.hidden = suggested == null;
  });
  return h(".wb-toolbar.wb-headline", {}, title, subtitle, controls);
}

/** The selected layer's name, and the button that keeps it in float. */
function layerHeading(view) {
  return rebuild(view, h(".wb-layer"), "_named", (layer) => {
    if (layer.name === undefined) return [];
    const { name, label, copied, type, kept, action } = layer;
    const onclick = (event) => ask(view, event, "keep", { name, in_float: !kept });
    const words = [h("b", {}, type), h("span.wb-muted", { title: copied }, h("bdi", {}, label))];
    const keep = action && !view.isSaved && h("button.wb-keep", { onclick }, action);
    return [h(".wb-named", {}, words, copyButton(copied)), keep];
  });
}

/** What came of keeping nodes in float, with the ways to take it away. It stays in the window. */
function adviceBanner(view) {
  const [lines, option] = [h(".wb-lines"), h("span")];
  const ways = h(".wb-ways", {}, option, savingForm(view, "Save model", "As a new ONNX file in the notebook's folder"));
  const reset = h("button", { hidden: view.isSaved, onclick: () => view.send("reset") }, "Reset");
  const banner = h(".wb-advice", { role: "status" }, h(".wb-spacer", {}, lines, ways), reset);
  const follow = keepInSight(banner, view.root, view.signal);
  view.onRepaint(view.body, follow);
  view.watch("_state", (state) => {
    fill(
      lines,
      state.advice.map((line) => h("div", {}, line)),
    );
    fill(option, state.option && copyButton(state.option, "Copy keep_float="));
    ways.hidden = !state.option;
    banner.hidden = !state.advice.length;
    follow();
  });
  return banner;
}

export default widget((view) => {
  const select = (key) => view.set("selected", key);
  const verdict = h(".wb-verdict");
  view.watch("_state", (state) => fill(verdict, state.verdict));
  const curve = picture(view, "_curve", select);
  view.watch("_curve _named", (_, { name }) => {
    for (const mark of all(curve, ".wb-target")) mark.classList.toggle("wb-chosen", mark.dataset.key === name);
  });
  const above = h(".wb-halves", {}, curve, picture(view, "_ranking", select));
  const side = h(".wb-beside", {}, layerHeading(view), picture(view, "_layer"));
  const below = h(".wb-halves", {}, view.embed("graph"), side);
  fill(view.body, comparisonHeadline(view), verdict, above, below, adviceBanner(view)).classList.add("wb-comparison");
  view.watch("_state", ({ side }) => view.body.style.setProperty("--side", `${side}px`));
  reportWidth(view, 520);
});
