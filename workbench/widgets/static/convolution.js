import { fill, h, onEnter, widget } from "./base.js";
import { board } from "./pointing.js";
import { dropDown, rebuild } from "./redrawn.js";

export default widget((view) => {
  /** Lay a box over the weight that was clicked, to type another in. */
  function edit(key) {
    const [kind, row, column] = key.split(":");
    if (kind !== "weight") return;
    const { weights } = view.get("_filter");
    const [cell, whole] = [element.querySelector(`[data-key="${key}"]`), element].map((each) =>
      each.getBoundingClientRect(),
    );
    const place = { left: cell.left - whole.left, top: cell.top - whole.top, width: cell.width, height: cell.height };
    const style = Object.fromEntries(Object.entries(place).map(([side, pixels]) => [side, `${pixels}px`]));
    const shown = String(Number(weights[row][column].toPrecision(3)));
    const input = h("input", { type: "text", value: shown, style, "aria-label": "Weight" });
    input.onblur = () => {
      const weight = input.value.replaceAll(",", ".").replaceAll("−", "-");
      if (input.value !== shown) view.send("filter", { weights: weights.with(row, weights[row].with(column, weight)) });
      input.remove();
    };
    element.append(onEnter(input, () => element.focus()));
    input.focus();
    input.select();
  }

  const element = board(view, edit);
  const filters = rebuild(view, h("span"), "_filter", ({ name, names }) =>
    dropDown("Filter", name, [...(name ? [] : [[null, "your own"]]), ...names.map((each) => [each, each])], (weights) =>
      view.send("filter", { weights }),
    ),
  );
  const choice = (label, name, values) => h("label", {}, label, view.select(name, values, label));
  const toolbar = h(
    ".wb-toolbar",
    {},
    filters,
    choice("Stride", "stride", [1, 2, 3, 4]),
    choice("Padding", "padding", [0, 1, 2, 3, 4]),
    choice("Dilation", "dilation", [1, 2, 3, 4]),
    h(".wb-spacer"),
    h(".wb-muted", {}, "Drag over either picture"),
  );
  fill(view.body, toolbar, element);
});
