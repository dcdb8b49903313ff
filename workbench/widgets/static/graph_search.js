import { fill, h } from "./base.js";
import { path } from "./panel.js";
import { matchCount, neighbour, searchBox } from "./search.js";

const MOST_ROWS = 50;

/**
 * The graph's search box. Enter and the arrow keys go from match to match, of which the list shows a page.
 * @param {import("./navigator.js").Navigator} navigator
 */
export function graphSearch(navigator) {
  const input = searchBox(
    "Search nodes and modules  /",
    search,
    (direction) => found.length && visit(neighbour(at, direction, found.length)),
  );
  input.ariaLabel = "Search";
  let query = "";
  const count = h("span.wb-count", { role: "status" });
  const list = h(".wb-matches");
  let found = [];
  let at = -1;

  function draw() {
    const first = Math.max(0, at - (at % MOST_ROWS));
    const rows = found.slice(first, first + MOST_ROWS).map((box, offset) => {
      const onclick = () => {
        visit(first + offset);
        navigator.stage.canvas.focus();
      };
      const kind = first + offset === at ? ".wb-match.wb-selected" : ".wb-match";
      const title = box.isBlock ? box.record.kind || "Module" : box.title;
      return h(kind, { onclick }, h("b", {}, title), path(box.isBlock || box.record.label ? box.path : box.name));
    });
    const rest = found.length - first - rows.length;
    const more = rest > 0 && h(".wb-muted", { onclick: () => visit(first + MOST_ROWS) }, `Next of ${rest} more…`);
    fill(count, query && matchCount(at, found.length));
    fill(list, rows, more);
    list.querySelector(".wb-selected")?.scrollIntoView({ block: "nearest" });
  }

  function search(text) {
    query = text;
    found = navigator.diagram.search(query);
    at = -1;
    draw();
  }

  function visit(index) {
    at = index;
    navigator.choose(found[at]);
    draw();
  }

  input.addEventListener("keydown", (event) => {
    if (event.key !== "Escape") return;
    event.preventDefault();
    navigator.stage.canvas.focus();
  });
  list.onmousedown = (event) => event.preventDefault(); // which would take the focus, and so close the list
  navigator.view.listen("change:_document", () => search(query));
  return h(".wb-search", {}, h("label", {}, input, count), list);
}
