import { fill, h, onEnter, widget } from "./base.js";
import { picture, reportWidth } from "./redrawn.js";

export default widget((view) => {
  const select = (key) => view.set("selected", key);
  const [title, subtitle, verdict, lines] = [h("b"), h(".wb-muted.wb-spacer"), h(".wb-verdict"), h(".wb-spacer")];
  const budget = h("input", { type: "number", min: 0, step: "any", "aria-label": "Error budget" });
  const search = h(
    "button.wb-primary",
    { onclick: () => view.send("advise", { percent: budget.valueAsNumber }) },
    "Advise",
  );
  search.title = "Search for the fewest nodes to keep in float";
  const controls = h(".wb-budget", {}, h("label", {}, "Budget", onEnter(budget, search.onclick), "%"), search);
  const advice = h(".wb-advice", {}, lines, h("button", { onclick: () => view.send("reset") }, "Reset"));
  const toggle = h("button.wb-toggle", { onclick: () => view.send("toggle") });
  view.watch("_state", (state) => {
    fill(title, state.heading[0]);
    fill(subtitle, (subtitle.title = state.heading[1]));
    fill(verdict, state.verdict);
    fill(
      lines,
      state.advice.map((line) => h("div", {}, line)),
    );
    fill(toggle, state.toggle);
    [controls.hidden, advice.hidden, toggle.hidden] = [state.budget == null, !state.advice.length, !state.toggle];
    budget.value ||= state.budget;
  });
  const side = h(".wb-side", {}, picture(view, "_layer"), toggle, h(".wb-spacer"), picture(view, "_ranking", select));
  const split = h(".wb-split", {}, view.embed("graph"), side);
  const heading = h(".wb-toolbar.wb-headline", {}, title, subtitle, controls);
  fill(view.body, heading, verdict, picture(view, "_curve", select), split, advice).classList.add("wb-comparison");
  reportWidth(view);
});
