export default widget((view) => {
  const [heading, problem, absent] = [h(".wb-toolbar.wb-headline"), h(".wb-error.wb-problem"), h(".wb-absent.wb-muted")];
  view.watch("_heading", ([title, ...facts]) => fill(heading, h("b", {}, title), h(".wb-muted", {}, facts.join(" · "))));
  view.watch("problem", (text) => {
    problem.hidden = !text;
    fill(problem, h("div", {}, h("b", {}, "The model did not run. "), text));
  });

  const operands = h("select.wb-operands", { "aria-label": "Tensor" });
  view.watch("_operands tensor", (listed, tensor) => {
    const all = tensor == null || listed.some(([name]) => name === tensor) ? listed : [[tensor, "tensor"], ...listed];
    const tail = (name) => (name.length > 44 ? `…${name.slice(-43)}` : name);
    fill(operands, all.map(([value, role]) => h("option", { value, selected: value === tensor }, `${role}: ${tail(value)}`)));
  });
  operands.onchange = () => view.set("tensor", operands.value);

  const panes = { details: sidePanel(view, true), tensors: view.embed("tensors"), memory: view.embed("memory") };
  view.watch("tab _absent _operands", (tab, reason, listed) => {
    for (const [name, pane] of Object.entries(panes)) pane.hidden = name !== tab || (name !== "details" && !!reason);
    absent.hidden = tab === "details" || !reason;
    operands.hidden = tab === "details" || !listed.length;
    fill(absent, reason);
  });
  const tabs = view.switch("tab", [["details", "Details"], ["tensors", "Values"], ["memory", "Layout"]]);
  const side = h(".wb-side", {}, h(".wb-toolbar", {}, tabs, operands), h(".wb-panes", {}, Object.values(panes), absent));
  const opened = h("div", {}, heading, problem, h(".wb-split", {}, view.embed("graph"), side), h(".wb-below", {}, view.embed("timeline")));
  view.watch("graph timeline", (graph, timeline) => {
    opened.hidden = !graph;
    opened.lastChild.hidden = !timeline;
  });
  view.body.classList.add("wb-explore");
  fill(view.body, opened);
});
