import { fill, h, widget } from "./base.js";
import { sidePanel } from "./panel.js";

const TABS = [
  ["prediction", "Prediction"],
  ["details", "Details"],
  ["values", "Values"],
  ["layout", "Layout"],
];

function headline(view) {
  const [title, facts] = [h("b"), h(".wb-muted.wb-spacer")];
  view.watch("_heading", ([name, ...rest]) => [fill(title, name), fill(facts, rest.join(" · "))]);
  const verdict = h("button.wb-verdict", {
    title: "Show the prediction",
    onclick: () => view.set("tab", "prediction"),
  });
  view.watch("_verdict", ({ picture, words }) => {
    verdict.hidden = !picture;
    fill(verdict, picture && [h("img", { src: picture, alt: "" }), h("span", {}, words)]);
  });
  const choose = h("button", { onclick: () => view.send("choose") }, "Open…");
  return h(".wb-toolbar.wb-headline", {}, title, facts, verdict, choose);
}

/** The list of the selected node's tensors. */
function operandList(view) {
  const list = h("select.wb-operands", { "aria-label": "Tensor", onchange: () => view.set("tensor", list.value) });
  view.watch("_operands tensor", (listed, tensor) => {
    const all = tensor == null || listed.some(([name]) => name === tensor) ? listed : [[tensor, "tensor"], ...listed];
    const tail = (name) => (name.length > 36 ? `…${name.slice(-35)}` : name);
    fill(
      list,
      all.map(([value, role]) => h("option", { value, selected: value === tensor }, `${role}: ${tail(value)}`)),
    );
  });
  return list;
}

/** What is beside the graph. */
function side(view) {
  const [tabs, operands, absent] = [view.switch("tab", TABS), operandList(view), h(".wb-absent.wb-muted")];
  const panes = {
    prediction: view.embed("inference"),
    details: sidePanel(view, true),
    values: view.embed("tensors"),
    layout: view.embed("memory"),
  };
  view.watch("tab inference _absent _operands", (tab, inference, reason, listed) => {
    const ofTensor = tab === "values" || tab === "layout";
    for (const [name, pane] of Object.entries(panes)) pane.hidden = name !== tab || (ofTensor && !!reason);
    tabs.firstChild.hidden = !inference;
    operands.hidden = !ofTensor || !listed.length;
    fill(absent, reason).hidden = !ofTensor || !reason;
  });
  return h(".wb-side", {}, h(".wb-toolbar", {}, tabs, operands), h(".wb-panes", {}, Object.values(panes), absent));
}

export default widget((view) => {
  const [loader, timeline, problem] = [view.embed("loader"), view.embed("timeline"), h(".wb-error.wb-problem")];
  const opened = h("div", {}, headline(view), problem, h(".wb-split", {}, view.embed("graph"), side(view)), timeline);
  view.watch("problem", (text) => {
    problem.hidden = !text;
    fill(problem, h("div", {}, h("b", {}, "The model did not run. "), text));
  });
  view.watch("_choosing graph timeline", (choosing, graph, timed) => {
    [loader.hidden, opened.hidden, timeline.hidden] = [!choosing, !graph, !timed];
  });
  timeline.classList.add("wb-below");
  view.body.classList.add("wb-explore");
  fill(view.body, loader, opened);
});
