// What every widget's script starts with. Text from a model reaches the page only through `h`, which never reads it
// as markup, or as SVG that Python has escaped.

import { keepFocus } from "./focus.js";
import { onKernelEnd, standInForPicture, survivesSlowStart } from "./kernel.js";
import { keepKeys } from "./keys.js";
import { keepInSight } from "./sight.js";

/**
 * An element: h("button.primary", {onclick, title: "Run"}, "Run"). Children may be text, elements, arrays or null.
 * @template {string} Spec
 * @param {Spec} spec
 * @param {Record<string, any>} [properties]
 * @returns {ElementOf<Spec>}
 */
export function h(spec, properties, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = /** @type {ElementOf<Spec>} */ (document.createElement(tag || "div"));
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(properties ?? {})) {
    if (name.includes("-")) element.setAttribute(name, value);
    else if (name === "style") Object.assign(element.style, value);
    else element[name] = value;
  }
  return children.length ? fill(element, children) : element;
}

/**
 * Replace an element's children.
 * @template {Element} Kind
 * @param {Kind} element
 */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

/** A button that shows only an icon: an SVG path in a square of 14 pixels. */
export function iconButton(title, path, onclick) {
  const innerHTML = `<svg width="14" height="14"><path d="${path}"/></svg>`;
  return h("button.wb-icon", { title, "aria-label": title, onclick, innerHTML });
}

/**
 * The nearest element that matches `selector`, from the event's target outwards, or null.
 * @returns {HTMLElement}
 */
export function closest(event, selector) {
  return event.target.closest(selector);
}

/**
 * The elements within `parent` that match `selector`.
 * @returns {HTMLElement[]}
 */
export function all(parent, selector) {
  return [...parent.querySelectorAll(selector)];
}

/** Call back when Enter is pressed in a text or number box within `element`. JupyterLab keeps the browser from acting. */
export function onEnter(element, callback) {
  element.onkeydown = (event) => {
    if (event.key !== "Enter" || event.isComposing || !["text", "number"].includes(event.target.type)) return;
    event.preventDefault();
    callback();
  };
  return element;
}

/**
 * The bytes of a binary trait or buffer as a typed array. They are copied, as their offset may be unaligned.
 * @template Numbers
 * @param {new (buffer: ArrayBuffer) => Numbers} Type
 */
export function typed(data, Type) {
  return new Type(data.buffer.slice(data.byteOffset, data.byteOffset + data.byteLength));
}

/** One place on the page where a widget shows. Everything that it listens to is let go when it is removed. */
export class View {
  constructor({ model, el, signal, host }) {
    this.model = model;
    /** @type {AbortSignal} */
    this.signal = signal;
    this.host = host;
    this.body = h(".wb-body");
    this.tooltip = h(".wb-tip", { hidden: true });
    this.root = h(".wb", { tabIndex: -1 }, this.body, this.tooltip);
    this.root.prepend(this.errorNotice());
    this.root.append(this.progressNotice());
    el.append(this.root);
    this.isSaved = Boolean(model.isSaved); // whether it is in a saved page, which never had Python behind it
    this.isLive = !this.isSaved;
    this.isPart = el.classList.contains("wb-part");
    if (this.isLive) onKernelEnd(model, signal, () => this.die());
    this.listen("change", () => this.root.dispatchEvent(new Event("wb-change", { bubbles: true })));
    if (!this.isPart) {
      keepKeys(this.root, signal);
      keepFocus(this.root, signal);
      if (this.isLive) standInForPicture(this);
    }
    this.root.addEventListener("pointermove", (event) => {
      const text = event.buttons ? null : closest(event, "[data-tip]")?.dataset.tip;
      if (closest(event, ".wb") === this.root && (text || this.tipIsOurs)) this.tip(event, text);
      this.tipIsOurs = Boolean(text);
    });
    this.root.addEventListener("pointerleave", () => this.tip());
  }

  progressNotice() {
    const notice = h(".wb-progress", { role: "status" });
    const follow = keepInSight(notice, this.root, this.signal);
    this.watch("_progress", ({ label, fraction }) => {
      notice.hidden = !label;
      // No animated bar: it could compete for a core with the very run that is being timed.
      fill(notice, label && `${label}…`, fraction != null && h("progress", { value: fraction }));
      follow();
    });
    return notice;
  }

  errorNotice() {
    const notice = h(".wb-error", { role: "alert" });
    const follow = keepInSight(notice, this.root, this.signal);
    this.watch("_error", (text) => {
      const [summary, ...rest] = text.split("\n\n");
      const dismiss = h("button.wb-icon", { title: "Dismiss", onclick: () => this.set("_error", "") }, "×");
      const more = rest.length > 0 && h("details", {}, h("summary", {}, "Details"), h("pre", {}, rest.join("\n")));
      notice.hidden = !text;
      fill(notice, h("div", {}, summary, more), dismiss);
      follow();
    });
    return notice;
  }

  /** Show that nothing answers any more. What works without Python, such as panning a graph, still does. */
  die() {
    if (!this.isLive) return;
    this.isLive = false;
    if (this.isPart) return;
    if (this.root.contains(document.fullscreenElement)) document.exitFullscreen();
    const notice = h(".wb-ended", { role: "status" }, "This view's kernel has stopped. Run the cell again to use it.");
    this.root.classList.add("wb-dead");
    this.root.prepend(notice);
    keepInSight(notice, this.root, this.signal)();
  }

  /** Whether a change of this trait has its effect, where that takes Python or the answers that a saved page holds. */
  answersTo(name) {
    return !this.isSaved || this.model.answersTo(name);
  }

  /** Grey out the controls within `element`, unless a change of the trait `name`, if any, has its effect. */
  needsAnswer(element, name = undefined) {
    if (this.answersTo(name)) return element;
    element.title = "This needs Python, so it is fixed in a saved page";
    for (const control of all(element, "button, input, select")) control.toggleAttribute("disabled", true);
    return element;
  }

  get(name) {
    return this.model.get(name);
  }

  /** Change a trait, here and in Python. */
  set(name, value) {
    this.update({ [name]: value });
  }

  /** Change several traits at once. */
  update(values) {
    this.model.set(values);
    if (this.isLive) this.model.save_changes();
  }

  /** Call back with the values of some traits ("a b"), now and whenever one changes. */
  watch(names, callback) {
    const run = () => callback(...names.split(" ").map((name) => this.get(name)));
    for (const name of names.split(" ")) this.listen(`change:${name}`, run);
    run();
  }

  /** Call the widget's method `on_<event>(**details)`. */
  send(event, details = {}, buffers = []) {
    if (this.isLive) this.model.send({ event, details }, undefined, buffers);
  }

  /** Listen to the model: "msg:custom" brings (message, buffers) from the widget's `send`. */
  listen(event, callback) {
    this.model.on(event, callback);
    this.signal.addEventListener("abort", () => this.model.off(event, callback));
  }

  /** Show text beside the pointer, the first line in bold; with no text, hide it. `data-tip` does this by itself. */
  tip(event, text) {
    this.tooltip.hidden = !text;
    if (!text) return;
    fill(
      this.tooltip,
      text.split("\n").map((line) => h("div", {}, line)),
    );
    const box = this.root.getBoundingClientRect();
    const place = (at, size, room) => `${Math.max(0, at + 14 + size > room ? at - 10 - size : at + 14)}px`;
    this.tooltip.style.left = place(event.clientX - box.left, this.tooltip.offsetWidth, box.width);
    this.tooltip.style.top = place(event.clientY - box.top, this.tooltip.offsetHeight, box.height);
  }

  /** A theme colour as it is now, for a canvas. */
  colour(name) {
    return name.startsWith("#") ? name : getComputedStyle(this.root).getPropertyValue(`--wb-${name}`);
  }

  /** Call back when `element` first has a size, when that changes, and when the theme does. */
  onRepaint(element, callback) {
    // JupyterLab hides everything for one frame as its theme changes, and a hidden canvas has no size to paint at.
    const soon = () => requestAnimationFrame(() => requestAnimationFrame(() => this.signal.aborted || callback()));
    const [sizes, themes] = [new ResizeObserver(() => callback()), new MutationObserver(soon)];
    sizes.observe(element);
    themes.observe(document.body, { attributeFilter: ["data-jp-theme-light", "data-vscode-theme-kind"] });
    this.signal.addEventListener("abort", () => [sizes, themes].map((observer) => observer.disconnect()));
  }

  /** A drop-down list bound to a trait. Options are values, or [value, label] pairs. */
  select(name, options, title) {
    const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
    const list = h(
      "select",
      { title },
      pairs.map(([, label]) => h("option", {}, label)),
    );
    list.onchange = () => this.set(name, pairs[list.selectedIndex][0]);
    this.watch(name, (now) => (list.selectedIndex = pairs.findIndex(([value]) => value === now)));
    return list;
  }

  /** A row of buttons of which one is pressed, bound to a trait. Options are [value, label] pairs. */
  switch(name, options) {
    const buttons = options.map(([value, label]) => h("button", { onclick: () => this.set(name, value) }, label));
    this.watch(name, (now) => {
      for (const [at, button] of buttons.entries()) button.ariaPressed = String(options[at][0] === now);
    });
    return h(".wb-switch", {}, buttons);
  }

  /** An element that shows whichever widget a `WidgetTrait` holds. */
  embed(name) {
    const { slot, show } = this.slot();
    this.watch(name, show);
    return slot;
  }

  /** An empty element, and a function that puts in it the widget with some reference, or with null none. */
  slot() {
    const slot = h(".wb-slot");
    let current = null;
    let shown;
    const show = async (reference) => {
      if (reference === current) return;
      current = reference;
      shown?.abort();
      shown = new AbortController();
      const signal = AbortSignal.any([this.signal, shown.signal]);
      slot.ariaBusy = "true";
      const child = reference && (await this.part(reference, signal));
      if (signal.aborted) return;
      fill(slot, child && h(".wb-part"));
      await child?.render({ el: slot.firstChild, signal });
      if (!signal.aborted) slot.ariaBusy = "false";
    };
    return { slot, show };
  }

  /** anywidget waits ten seconds for a part's script, which a stalled browser can overrun; so it is asked twice. */
  async part(reference, signal) {
    const find = () => (signal.aborted ? null : this.host.getWidget(reference));
    return find()?.catch(find);
  }
}

/**
 * The module's default export. `render` fills `view.body`.
 * @param {(view: View) => unknown} render
 */
export function widget(render) {
  return { initialize: survivesSlowStart, render: (context) => void render(new View(context)) };
}
