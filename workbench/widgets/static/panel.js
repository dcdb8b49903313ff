import { fill, h } from "./base.js";
import { copyButton } from "./copy.js";

/** A name on one line. If it is too long, its start is cut, since the end tells more. */
export function path(name) {
  return h("span.wb-path", { title: name }, h("bdi", {}, name));
}

/** The side panel, which shows the trait `panel`. A click on a link sends "row"; tensors are links if `tensors`. */
export function sidePanel(view, tensors = false) {
  const element = h(".wb-panel");
  const row = ({ label, value, node, tensor }) => {
    const isLink = node != null || (tensors && tensor != null && !view.isSaved);
    const onclick = () => (view.isSaved ? view.set("selected", node) : view.send("row", { node, tensor }));
    const kind = `${isLink ? "button" : ""}.wb-row${tensor == null ? "" : ".wb-stacked"}`;
    const cells = [
      tensor == null ? h("span", {}, label) : path(label),
      node != null && !value.includes(" ") ? path(value) : h("span", {}, value),
    ];
    return h(kind, isLink ? { onclick } : {}, cells);
  };
  view.watch("panel", ({ title, subtitle, warning, node, sections = {} }) => {
    const parts = Object.entries(sections).map(([heading, rows]) =>
      h("section", {}, h(".wb-heading", {}, heading), rows.map(row)),
    );
    const notice = warning ? h(".wb-warning", {}, `Cannot run: ${warning}`) : null;
    fill(
      element,
      h(".wb-title", {}, h("span", {}, title), node != null && copyButton(node)),
      h(
        ".wb-muted",
        {},
        subtitle?.split(/(?<=[./])/).map((part) => [part, h("wbr")]),
      ),
      notice,
      h(".wb-sections", {}, parts),
    );
    element.scrollTop = 0;
  });
  return element;
}
