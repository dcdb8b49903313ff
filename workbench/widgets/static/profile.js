import { fill, h, widget } from "./base.js";
import { picture, reportWidth } from "./redrawn.js";
import { sortableTable } from "./table.js";
import { Timeline } from "./timeline.js";

export default widget((view) => {
  const timeline = new Timeline(view);
  const button = (label, title, onclick) =>
    h(label.length > 1 ? "button" : "button.wb-icon", { title, onclick }, label);
  const search = h("input", { type: "search", placeholder: "Find a node or kernel", "aria-label": "Find" });
  search.oninput = () => timeline.search(search.value);
  search.onkeydown = (event) => {
    const direction = { Enter: 1, ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!direction || event.shiftKey) return;
    event.preventDefault();
    timeline.step(direction);
  };
  const toolbar = h(
    ".wb-toolbar",
    {},
    search,
    h("label", {}, "Colour by", view.select("colour", ["kernel", "type", "backend"], "Colour by")),
    h(".wb-spacer.wb-muted.wb-hint", {}, "Drag the axis to zoom · double-click a step · W A S D"),
    button("−", "Zoom out (S)", () => timeline.zoom(1 / 2)),
    button("+", "Zoom in (W)", () => timeline.zoom(2)),
    button("Selection", "Zoom to the selection (F)", () => timeline.frame(timeline.selection)),
    button("Whole run", "Show the whole run (0)", () => timeline.frame([])),
  );
  const overview = picture(view, "_overview", (key) => view.set("run", Number(key.split(":")[1])));
  const upper = h("div", {}, overview, toolbar, timeline.canvas, picture(view, "_legend"));
  view.watch("timeline", (shown) => (upper.hidden = !shown));

  const detail = h(".wb-detail");
  view.watch("_lanes selected", () => {
    const [slice] = timeline.selection;
    fill(
      detail,
      slice && [h("b", {}, slice.item.label), ` ${slice.item.kind} · ${slice.item.facts.replaceAll("\n", " · ")}`],
    );
    detail.dataset.tip = slice ? `${slice.item.nodes[0]}\n${slice.item.facts}` : "";
  });
  const tabs = [
    ["summary", "Summary"],
    ["nodes", "By node"],
    ["types", "By type"],
    ["roofline", "Roofline"],
  ];
  const chooser = view.switch("tab", tabs);
  const foldAway = (event) => {
    if (event.target.ariaPressed !== "true") return;
    event.stopPropagation();
    view.set("tab", null);
  };
  chooser.addEventListener("click", foldAway, { capture: true });
  const summary = h(".wb-summary");
  view.watch("_summary", (profiles) => {
    const lists = profiles.map((sentences) =>
      h(
        "ul",
        {},
        sentences.map((sentence) => h("li", {}, sentence)),
      ),
    );
    fill(
      summary,
      lists.map((list, at) => h("div", {}, lists.length > 1 && h("b", {}, "AB"[at]), list)),
    );
  });
  const roofline = picture(view, "_roofline", (key) => view.set("selected", key));
  fill(view.body, upper, h(".wb-toolbar.wb-tabs", {}, chooser, detail), summary, sortableTable(view), roofline);
  view.body.classList.add("wb-profile");
  reportWidth(view);
});
