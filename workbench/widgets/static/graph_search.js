import { fill, h } from "./base.js";
import { path } from "./panel.js";

const MOST_ROWS = 50;

/**
 * The graph's search box. Enter and the arrow keys go from match to match, of which the list shows a page.
 * @param {import("./navigator.js").Navigator} navigator
 */
export function searchBox(navigator) {
  const input = h("input", { type: "search", placeholder: "Search nodes  /", "aria-label": "Search" });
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
      return h(kind, { onclick }, h("b", {}, box.title), path(box.name));
    });
    const rest = found.length - first - rows.length;
    const more = rest > 0 && h(".wb-muted", { onclick: () => visit(first + MOST_ROWS) }, `Next of ${rest} more…`);
    const total = found.length.toLocaleString("en");
    fill(count, input.value.trim() && (at < 0 ? `${total} found` : `${at + 1} of ${total}`));
    fill(list, rows, more);
    list.querySelector(".wb-selected")?.scrollIntoView({ block: "nearest" });
  }

  function search() {
    found = navigator.diagram.search(input.value);
    at = -1;
    draw();
  }

  function visit(index) {
    at = (index + found.length) % found.length;
    navigator.choose(found[at]);
    draw();
  }

  input.oninput = search;
  input.onkeydown = (event) => {
    const step = { Enter: 1, ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.shiftKey || event.isComposing) return;
    if (step && found.length) visit(Math.max(at + step, -1));
    else if (event.key === "Escape") navigator.stage.canvas.focus();
    else return;
    event.preventDefault();
  };
  list.onmousedown = (event) => event.preventDefault(); // which would take the focus, and so close the list
  navigator.view.listen("change:_document", search);
  return h(".wb-search", {}, h("label", {}, input, count), list);
}
