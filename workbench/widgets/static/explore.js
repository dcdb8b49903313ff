import { fill, h, iconButton, widget } from "./base.js";
import { divider } from "./divider.js";

const ENLARGE = "M8.5 1.5h4v4M12.5 1.5L8 6M5.5 12.5h-4v-4M1.5 12.5L6 8";
const SHRINK = "M12 6H8V2M8 6l4.5-4.5M2 8h4v4M6 8l-4.5 4.5";

/** A button that gives the explorer the whole screen, and gives it back. */
function fullScreenButton(view) {
  const enter = iconButton("Fill the screen", ENLARGE, () => {
    view.root.parentElement.style.minHeight = `${view.root.offsetHeight}px`; // so that the notebook does not move
    view.root.requestFullscreen();
  });
  const leave = iconButton("Leave the full screen", SHRINK, () => document.exitFullscreen());
  const isFull = () => document.fullscreenElement === view.root;
  const update = () => {
    enter.hidden = isFull() || !document.fullscreenEnabled;
    leave.hidden = !isFull();
    if (isFull()) leave.focus();
    else view.root.parentElement.style.minHeight = "";
  };
  view.root.addEventListener("fullscreenchange", update);
  // Keys must never go to a cell that cannot be seen.
  const onFocus = (event) => isFull() && !view.root.contains(event.target) && document.exitFullscreen();
  document.addEventListener("focusin", onFocus, { signal: view.signal });
  update();
  return [enter, leave];
}

function headline(view) {
  const title = h("b");
  const facts = h(".wb-muted.wb-spacer");
  view.watch("_heading", ([name, ...rest]) => {
    fill(title, name).title = name;
    fill(facts, rest.join(" · ")).title = rest.join(" · ");
  });
  const verdict = h("button.wb-verdict", {
    title: "Show the prediction",
    onclick: () => view.set("tab", "prediction"),
  });
  view.watch("_verdict", ({ picture, words }) => {
    verdict.hidden = !picture;
    fill(verdict, picture && [h("img", { src: picture, alt: "" }), h("span", {}, words)]);
  });
  const choose = h("button", { hidden: view.isSaved, onclick: () => view.send("choose") });
  view.watch("_choosing", (choosing) => fill(choose, choosing ? "Back" : "Open…"));
  return h(".wb-toolbar.wb-headline", {}, title, facts, verdict, choose, fullScreenButton(view));
}

/** The list of the selected node's tensors. */
function operandList(view) {
  const list = h("select.wb-operands", { "aria-label": "Tensor", onchange: () => view.set("tensor", list.value) });
  view.watch("_operands tensor", (listed, tensor) => {
    const all = tensor == null || listed.some(([name]) => name === tensor) ? listed : [[tensor, "tensor"], ...listed];
    const tail = (name) => (name.length > 36 ? `…${name.slice(-35)}` : name);
    const option = ([value, role]) => h("option", { value, selected: value === tensor }, `${role}: ${tail(value)}`);
    fill(list, all.map(option));
  });
  return list;
}

/** What is beside the graph: a tab and a pane for each of `PANELS` in panels.py. */
function side(view) {
  const panels = view.get("_panels");
  const titles = panels.map(({ name, title }) => [name, title]);
  const tabs = view.switch("tab", titles);
  const panes = panels.map(() => view.slot());
  const operands = operandList(view);
  const absent = h(".wb-absent.wb-muted");
  view.watch("tab _panes _absent _operands", (tab, widgets, reason, listed) => {
    for (const [at, { name, shows_tensor }] of panels.entries()) {
      tabs.children[at].toggleAttribute("hidden", !shows_tensor && !widgets[name]);
      panes[at].show(widgets[name] ?? null);
      panes[at].slot.hidden = name !== tab || Boolean(shows_tensor && reason);
    }
    const showsTensor = panels.find(({ name }) => name === tab).shows_tensor;
    operands.hidden = !showsTensor || !listed.length;
    fill(absent, reason).hidden = !showsTensor || !reason;
  });
  const remark = h(".wb-remark.wb-muted");
  view.watch("tab _remark", (tab, words) => {
    fill(remark, words).hidden = !words || !panels.find(({ name }) => name === tab).shows_tensor;
  });
  const slots = panes.map(({ slot }) => fitted(slot));
  return h(".wb-side", {}, h(".wb-toolbar", {}, tabs, operands), remark, h(".wb-panes", {}, slots, absent));
}

function fitted(slot) {
  slot.classList.add("wb-fitted");
  return slot;
}

export default widget((view) => {
  const split = h(".wb-split");
  fill(split, fitted(view.embed("graph")), divider(split, "vertical", "--left", "Width of the graph"), side(view));
  const timeline = fitted(view.embed("timeline"));
  timeline.classList.add("wb-below");
  const opened = h(".wb-workspace");
  const above = divider(opened, "horizontal", "--below", "Height of the timeline");
  const problem = h(".wb-error.wb-problem");
  fill(opened, problem, split, above, timeline);
  const loader = view.embed("loader");
  const heading = headline(view);

  view.watch("problem timeline", (text, timed) => {
    const title = timed && view.isSaved ? "There is no prediction. " : "The model did not run. ";
    problem.hidden = !text;
    fill(problem, h("div", {}, h("b", {}, title), text));
  });
  view.watch("_choosing graph timeline", (choosing, graph, timed) => {
    loader.hidden = !choosing;
    heading.hidden = !graph;
    opened.hidden = choosing || !graph;
    timeline.hidden = !timed;
    above.hidden = !timed;
  });
  // A saved page has no tensors to show for a node, as Python would.
  if (view.isSaved) view.listen("change:selected", () => view.get("selected") !== null && view.set("tab", "details"));
  view.watch("height", (height) => view.body.style.setProperty("--tall", height ? `${height}px` : ""));
  view.body.classList.add("wb-explore");
  fill(view.body, heading, loader, opened);
});
