// The script's side of redrawn.py.

import { all, closest, fill, h, onEnter } from "./base.js";

/** Tell Python how wide the widget is, so that it lays its pictures out to fit. A narrower page scales them down. */
export function reportWidth(view, least = 600) {
  let timer;
  view.onRepaint(view.body, () => {
    clearTimeout(timer);
    const width = view.body.clientWidth;
    if (width) timer = setTimeout(() => view.signal.aborted || view.set("_width", Math.max(least, width)), 60);
  });
}

/** An element that shows the SVG in a trait. A click on a mark that has a key calls `pick(key)`. */
export function picture(view, name, pick) {
  const element = h(".wb-scene");
  view.watch(name, (svg) => (element.innerHTML = svg));
  element.onclick = (event) => {
    const mark = closest(event, "[data-key]");
    if (mark) pick?.(mark.dataset.key);
  };
  return element;
}

/** A labelled box for a whole number below `count`. It calls `changed(number)`. */
export function stepper(label, value, count, changed) {
  const input = h("input", { type: "number", min: 0, max: count - 1, value, "aria-label": label });
  input.onchange = () => {
    input.valueAsNumber = Math.min(Math.max(Math.round(Number(input.value)), 0), count - 1);
    changed(input.valueAsNumber);
  };
  return h("label", {}, label, onEnter(input, input.onchange));
}

/** Make `toolbar` anew from `controls(...values)` when the traits change, and keep the keyboard's focus in it. */
export function rebuild(view, toolbar, names, controls) {
  view.watch(names, (...values) => {
    const focused = toolbar.contains(document.activeElement) && document.activeElement.ariaLabel;
    fill(toolbar, controls(...values));
    if (focused)
      all(toolbar, "[aria-label]")
        .find(({ ariaLabel }) => ariaLabel === focused)
        ?.focus();
  });
  return toolbar;
}

/** A drop-down list of [value, text] pairs, for `rebuild`. */
export function dropDown(label, value, options, changed) {
  const list = h(
    "select",
    { "aria-label": label },
    options.map(([each, text]) => h("option", { selected: each === value }, text)),
  );
  list.onchange = () => changed(options[list.selectedIndex][0]);
  return h("label", {}, label, list);
}
