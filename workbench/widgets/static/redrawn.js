// The script's side of redrawn.py, and the controls that its widgets share.

import { closest, fill, h } from "./base.js";

/** Tell Python how wide the widget is, so that it lays its pictures out to fit. A narrower page scales them down. */
export function reportWidth(view, least = 600) {
  onResized(view, view.body, () => view.set("_width", Math.max(least, view.body.clientWidth)));
}

/** The same of `element`, and its height too if the widget has to fit in a pane. */
export function reportSize(view, element, least) {
  onResized(view, element, () => {
    view.update({ _width: Math.max(least, element.clientWidth), _height: isFitted(view) ? element.clientHeight : 0 });
  });
}

/** Call back when an element on show has stopped changing its size. */
export function onResized(view, element, callback) {
  let timer;
  view.onRepaint(element, () => {
    clearTimeout(timer);
    element.toggleAttribute("data-resizing", true);
    timer = setTimeout(() => {
      element.toggleAttribute("data-resizing", false);
      if (!view.signal.aborted && element.clientWidth) callback();
    }, 60);
  });
}

export function isFitted(view) {
  return view.root.matches(".wb-fitted > * > .wb");
}

/** An element that shows the SVG in a trait. A click on a mark that has a key calls `pick(key)`, if given. */
export function picture(view, name, pick) {
  const element = h(pick ? ".wb-scene" : ".wb-scene.wb-still");
  view.watch(name, (svg) => (element.innerHTML = svg));
  element.onclick = (event) => {
    const mark = closest(event, "[data-key]");
    if (mark && pick) pick(mark.dataset.key);
  };
  return element;
}

/** A box for a whole number from `min` to `max`. It calls `changed(number)`. */
function numberBox(label, value, min, max, changed) {
  const commit = ({ target }) => {
    const wanted = Number.isNaN(target.valueAsNumber) ? value : Math.round(target.valueAsNumber);
    target.valueAsNumber = Math.min(Math.max(wanted, min), max);
    target.toggleAttribute("data-typing", false);
    changed(target.valueAsNumber);
  };
  const onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey) return;
    event.preventDefault();
    commit(event);
  };
  const oninput = ({ target }) => target.toggleAttribute("data-typing", true);
  const style = { width: `calc(${Math.max(String(max).length, 2)}ch + 28px)` };
  const title = `${min} to ${max}`;
  return h("input", {
    type: "number",
    min,
    max,
    value,
    title,
    style,
    "aria-label": label,
    oninput,
    onkeydown,
    onchange: commit,
  });
}

/** A labelled box for an index below `count`. It calls `changed(index)`. */
export function stepper(label, value, count, changed) {
  return h("label", {}, label, numberBox(label, value, 0, count - 1, changed));
}

/** Buttons for the page before and the page after, and a box to go to any. `page` counts from 0, and shows from 1. */
export function pager(page, count, changed, noun = "Page") {
  const turn = (text, label, to) => {
    const exists = to >= 0 && to < count;
    const onclick = () => void (exists && changed(to));
    return h("button.wb-icon", { "aria-label": label, "aria-disabled": !exists, onclick }, text);
  };
  const box = numberBox(noun, page + 1, 1, count, (number) => changed(number - 1));
  const total = h("span.wb-muted", {}, `of ${count.toLocaleString("en")}`);
  return h(
    ".wb-pager",
    {},
    turn("‹", `Previous ${noun.toLowerCase()}`, page - 1),
    box,
    total,
    turn("›", `Next ${noun.toLowerCase()}`, page + 1),
  );
}

/** A drop-down list of [value, text] pairs, for `rebuild`. */
export function dropDown(label, value, options, changed) {
  const onchange = ({ target }) => changed(options[target.selectedIndex][0]);
  const items = options.map(([each, text]) => h("option", { selected: each === value }, text));
  return h("label", {}, label, h("select", { "aria-label": label, onchange }, items));
}

/**
 * Keep `toolbar` as `controls(...values)` makes it, whenever the traits change. A control that is there both before and
 * after stays the same element, so it keeps the focus, what is being typed in it and a drag that has begun. Handlers
 * must therefore find their control as `event.target`.
 */
export function rebuild(view, toolbar, names, controls) {
  view.watch(names, (...values) => updateChildren(toolbar, fill(h("div"), controls(...values))));
  return toolbar;
}

function updateChildren(parent, wanted) {
  const identity = (node) => {
    const named = node.ariaLabel ?? (node.nodeName === "LABEL" ? node.querySelector("[aria-label]")?.ariaLabel : "");
    return `${node.nodeName} ${node.className} ${named}`;
  };
  const old = [...parent.childNodes];
  for (const fresh of [...wanted.childNodes]) {
    const at = old.findIndex((node) => identity(node) === identity(fresh));
    if (at < 0) {
      parent.insertBefore(fresh, old[0] ?? null);
      continue;
    }
    for (const passed of old.splice(0, at)) passed.remove();
    update(old.shift(), fresh);
  }
  for (const left of old) left.remove();
}

function update(node, fresh) {
  if (node.nodeType === Node.TEXT_NODE) {
    node.data = fresh.data;
    return;
  }
  const isTyping = node.hasAttribute("data-typing") && node === document.activeElement;
  const { value, checked, selectedIndex } = fresh;
  for (const { name } of [...node.attributes]) {
    if (!fresh.hasAttribute(name) && !name.startsWith("data-")) node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) node.setAttribute(name, value);
  for (const handler of ["onclick", "onchange", "oninput", "onkeydown"]) node[handler] = fresh[handler];
  if (node.nodeName !== "SELECT") updateChildren(node, fresh);
  else {
    if (node.innerHTML !== fresh.innerHTML) fill(node, [...fresh.childNodes]);
    node.selectedIndex = selectedIndex;
  }
  if (node.nodeName !== "INPUT") return;
  node.checked = checked;
  if (!isTyping && node.value !== value) node.value = value; // setting the same text would drop its selection
}
