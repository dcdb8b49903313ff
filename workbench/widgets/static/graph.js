import { closest, fill, h, iconButton, widget } from "./base.js";
import { graphSearch } from "./graph_search.js";
import { Navigator } from "./navigator.js";
import { sidePanel } from "./panel.js";
import { Stage } from "./stage.js";

const LABELS = {
  written: "As written",
  executed: "As executed",
  macs: "MACs",
  auto: "Blocks",
  names: "Modules",
  structure: "Structure",
  none: "Flat",
};
const ARROWS = {
  ArrowUp: { across: 0, down: 1, direction: "up" },
  ArrowDown: { across: 0, down: -1, direction: "down" },
  ArrowLeft: { across: 1, down: 0, direction: "left" },
  ArrowRight: { across: -1, down: 0, direction: "right" },
};

/** The search box and the choices. Where there is little room, a button shows and hides the choices. */
function toolbar(view, search) {
  const choices = h(".wb-graph-choices");
  view.watch("_choices", ({ form, blocks, colour }) => {
    const labelled = (values, prefix = "") => values.map((value) => [value, prefix + (LABELS[value] ?? value)]);
    fill(
      choices,
      form.length > 1 && view.switch("form", labelled(form)),
      blocks.length > 1 && view.select("blocks", labelled(blocks), "What folds"),
      colour.length > 1 && view.select("colour", labelled(colour, "By "), "Colour"),
    );
  });
  const onclick = () => (more.ariaExpanded = String(more.ariaExpanded !== "true"));
  const more = h("button.wb-more", { "aria-expanded": "false", title: "Form, blocks and colour", onclick }, "View");
  return h(".wb-toolbar", {}, search, more, choices);
}

export default widget((view) => {
  const stage = new Stage(view);
  const navigator = new Navigator(view, stage);
  const search = graphSearch(navigator);
  const keys = {
    "+": () => stage.camera.zoom(1.3),
    "=": () => stage.camera.zoom(1.3),
    "-": () => stage.camera.zoom(1 / 1.3),
    f: () => stage.fit(),
    "]": () => navigator.unfoldAll(),
    "[": () => navigator.foldAll(),
    "/": () => search.querySelector("input").select(),
    Escape: () => navigator.choose(null),
    Backspace: () => navigator.foldAroundSelection(),
  };
  stage.canvas.onclick = (event) => navigator.click(closest(event, "[data-key]")?.dataset.key, event.shiftKey);
  stage.canvas.onkeydown = (event) => {
    const arrow = ARROWS[event.key];
    const { camera } = stage;
    if (event.ctrlKey || event.metaKey || event.altKey || !(arrow || keys[event.key])) return;
    if (event.key === "Escape" && !navigator.box) return; // with nothing to clear, it leaves the widget
    if (!arrow) keys[event.key]();
    else if (event.shiftKey) camera.moveTo(camera.x + 80 * arrow.across, camera.y + 80 * arrow.down);
    else navigator.move(arrow.direction);
    event.preventDefault();
    event.stopPropagation();
  };

  const buttons = [
    iconButton("Zoom in (+)", "M2 7h10M7 2v10", keys["+"]),
    iconButton("Zoom out (-)", "M2 7h10", keys["-"]),
    iconButton("Fit (F)", "M1.5 5V1.5H5M9 1.5h3.5V5M12.5 9v3.5H9M5 12.5H1.5V9", keys.f),
    iconButton("Unfold all (])", "M3.5 5L7 1.5L10.5 5M3.5 9L7 12.5L10.5 9", keys["]"]),
    iconButton("Fold all ([)", "M3.5 1.5L7 5L10.5 1.5M3.5 12.5L7 9L10.5 12.5", keys["["]),
  ];
  const overlays = [h(".wb-zoom", {}, buttons), stage.legend, stage.minimap.element];
  const panel = sidePanel(view);
  view.body.classList.add("wb-graph");
  fill(view.body, toolbar(view, search), h(".wb-main", {}, h(".wb-stage", {}, stage.canvas, overlays), panel));
  view.watch("height has_panel", (height, hasPanel) => {
    view.body.style.setProperty("--height", `${height}px`);
    panel.hidden = !hasPanel;
  });
});
