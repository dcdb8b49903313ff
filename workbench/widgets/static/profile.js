import { all, fill, h, widget } from "./base.js";
import { copyButton } from "./copy.js";
import { picture, reportSize } from "./redrawn.js";
import { matchCount, searchBox } from "./search.js";
import { SortableTable } from "./table.js";
import { Timeline } from "./timeline.js";

const PROFILE_TABS = [
  ["summary", "Summary"],
  ["nodes", "By node"],
  ["types", "By type"],
  ["modules", "By module"],
  ["roofline", "Roofline"],
];

function zoomButtons(timeline) {
  const button = (spec, label, title, onclick) => h(spec, { title, onclick }, label);
  return h(
    ".wb-zooming",
    {},
    button("button.wb-icon", "−", "Zoom out (S)", () => timeline.zoom(1 / 2)),
    button("button.wb-icon", "+", "Zoom in (W)", () => timeline.zoom(2)),
    button("button.wb-wordy", "Selection", "Zoom to the selection (F)", () => timeline.frame(timeline.selection)),
    button("button", "All", "Show the whole run (0)", () => timeline.frame([])),
  );
}

function colourLegend(view) {
  const entries = h(".wb-entries");
  view.watch("_lanes", ({ legend }) => {
    const swatch = (colour) => h("i", { style: { background: `var(--wb-${colour})` } });
    fill(
      entries,
      legend.map(([name, colour]) => h("span", { title: name }, swatch(colour), name)),
    );
  });
  const list = view.select("colour", ["kernel", "type", "backend"], "Colour by");
  return h(".wb-key", {}, h("label", {}, "Colour by", list), entries);
}

/** A line of the selection's figures, in each profile. */
function detailLine({ label, kind, side, nodes, figures, facts }) {
  const words = h(
    "span",
    { "data-tip": [label, kind, figures, facts].join("\n") },
    `${figures} · ${kind} · ${facts.replaceAll("\n", " · ")}`,
  );
  const name = h("b", {}, h("bdi", {}, label));
  return h("div", {}, side && h("b.wb-which", {}, side), name, nodes.length > 0 && copyButton(nodes[0], "Copy"), words);
}

function summaryLists(view) {
  const summary = h(".wb-summary");
  view.watch("_summary", (profiles) => {
    const list = (sentences) =>
      h(
        "ul",
        {},
        sentences.map((sentence) => h("li", {}, sentence)),
      );
    fill(
      summary,
      profiles.map((sentences, at) => h("div", {}, profiles.length > 1 && h("b", {}, "AB"[at]), list(sentences))),
    );
  });
  return summary;
}

/** The tabs under a timeline. A click on the open one folds it away. */
function foldingTabs(view) {
  const tabs = view.switch("tab", PROFILE_TABS);
  const foldAway = (event) => {
    if (event.target.ariaPressed !== "true") return;
    event.stopPropagation();
    view.set("tab", null);
  };
  tabs.addEventListener("click", foldAway, { capture: true });
  return tabs;
}

export default widget((view) => {
  const isStrip = view.get("_is_strip");
  const timeline = new Timeline(view);
  const table = new SortableTable(view, { visibleRows: 8 });
  const roofline = picture(view, "_roofline", (key) => view.set("selected", key));
  const detail = h(".wb-detail");
  const count = h("span.wb-muted.wb-matches", { role: "status" });

  // One box searches both. Enter goes through the table's rows while one is open, and else through the steps.
  const searched = () => (table.element.hidden ? timeline : table);
  const search = searchBox(
    "Find a node, module or kernel",
    (query) => [timeline, table].map((part) => part.search(query)),
    (direction) => searched().step(direction),
  );
  const recount = () => {
    const total = searched() === table ? table.shown.length : timeline.matches.length;
    fill(count, searched().query && matchCount(searched().position, total));
  };
  const describe = () => {
    const items = timeline.described;
    const hasLanes = isStrip ? view.get("tab") === null : view.get("timeline");
    const zooming = hasLanes && " Drag the axis to zoom, or use W, A, S and D.";
    const help = h(".wb-muted", {}, "Click a step for its figures.", zooming);
    fill(detail, items.length ? items.map(detailLine) : help);
    const names = items.map(({ nodes }) => nodes[0]);
    for (const dot of all(roofline, "circle[data-key]"))
      dot.classList.toggle("wb-ringed", names.includes(dot.dataset.key));
    recount();
  };
  table.onCount = recount;
  timeline.onChange = describe;
  view.watch("_roofline tab timeline", describe);

  const zoom = zoomButtons(timeline);
  const lanes = h("div", {}, timeline.canvas, colourLegend(view));
  const tabs = [summaryLists(view), table.element, roofline];
  if (isStrip) {
    const chooser = view.switch("tab", [[null, "Timeline"], ...PROFILE_TABS]);
    const pane = h(".wb-scroll", {}, lanes, tabs);
    view.watch("tab", (tab) => {
      lanes.hidden = zoom.hidden = tab !== null;
      detail.hidden = tab !== null && tab !== "roofline";
    });
    fill(view.body, h(".wb-toolbar", {}, chooser, search, count, h(".wb-spacer"), zoom), detail, pane);
    reportSize(view, pane, 420);
  } else {
    const showRun = (key) => view.set("run", Number(key.split(":")[1]));
    const overview = picture(view, "_overview", view.answersTo("run") && showRun);
    view.watch("timeline", (shown) => (overview.hidden = lanes.hidden = zoom.hidden = !shown));
    const toolbar = h(".wb-toolbar", {}, search, count, h(".wb-spacer"), zoom);
    const lower = h(".wb-lower", {}, h(".wb-toolbar", {}, foldingTabs(view)), tabs);
    fill(view.body, overview, toolbar, detail, lanes, lower);
    // A tab's contents come from Python a moment after the click, and may well be under the window's edge.
    view.onRepaint(lower, () => {
      if (lower.firstChild.contains(document.activeElement)) lower.scrollIntoView({ block: "nearest" });
    });
    reportSize(view, view.body, 520);
  }
  view.watch("_lanes", ({ items }) =>
    detail.classList.toggle(
      "wb-two",
      items.some(({ side }) => side),
    ),
  );
  view.body.classList.add("wb-profile");
});
