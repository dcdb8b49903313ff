import { all, closest, fill, h, widget } from "./base.js";
import { dropDown, picture, rebuild, reportWidth } from "./redrawn.js";

/** A slider from 0 to 1 for a trait, with its value in percent. */
function slider(view, name, label, title) {
  const [input, figure] = [h("input", { type: "range", min: 0, max: 1, step: 0.01, "aria-label": label }), h("output")];
  if (view.isSaved && view.answersTo(name)) Object.assign(input, { min: 0.05, step: 0.05 }); // as `SAVED_SCORES`
  input.oninput = () => view.set(name, input.valueAsNumber);
  view.watch(name, (value) => {
    input.value = value;
    fill(figure, `${Math.round(value * 100)}%`);
  });
  return view.needsAnswer(h("label", { title }, label, input, figure), name);
}

/** A saved page has its overlay at one opacity, so there the slider can only fade it, to show the photo under it. */
function opacitySlider(view) {
  const control = slider(view, "opacity", "Opacity");
  const saved = view.get("opacity");
  if (!view.isSaved || !saved) return control;
  control.title = "";
  Object.assign(control.querySelector("input"), { disabled: false, max: saved });
  view.watch("opacity", (opacity) => view.body.style.setProperty("--wb-overlay", String(opacity / saved)));
  return control;
}

/** Drag the divider between before and after. It moves here at once; Python redraws the close-ups on release. */
function wipe(view, element) {
  const part = (name) => element.querySelector(`.wb-${name}`);
  const follow = (event) => {
    const [box, { x, y, width, height }] = [part("wipe").getBoundingClientRect(), part("wipe").getBBox()];
    const within = (fraction) => Math.min(Math.max(fraction, 0), 1);
    const focus = [within((event.clientX - box.left) / box.width), within((event.clientY - box.top) / box.height)];
    part("before > svg").setAttribute("width", focus[0] * width);
    part("divider").setAttribute("transform", `translate(${x + focus[0] * width} ${y})`);
    part("knob").setAttribute("transform", `translate(${x + focus[0] * width} ${y + focus[1] * height})`);
    return focus;
  };
  element.onpointerdown = (event) => {
    if (event.target !== part("wipe")) return;
    element.setPointerCapture(event.pointerId);
    follow(event);
  };
  element.onpointermove = (event) => element.hasPointerCapture(event.pointerId) && follow(event);
  element.onpointerup = (event) => element.hasPointerCapture(event.pointerId) && view.set("focus", follow(event));
}

/** Whether a heat map shows; and if so, how it is made. */
function heatControls(view) {
  const names = "explained method layer colours_graph _methods _has_graph";
  return rebuild(view, h(".wb-heat"), names, (explained, method, layer, coloured, methods, hasGraph) => {
    const checkbox = (name, checked, label, title) => {
      const onchange = ({ target }) => view.set(name, target.checked);
      return h("label", { title }, h("input", { type: "checkbox", checked, onchange, "aria-label": label }), label);
    };
    const where = hasGraph ? " Select a node to take it there." : "";
    const shown = checkbox("explained", explained, "Heat map", `Click a class or a box for its own map.${where}`);
    if (!explained) return [shown];
    const reset = () => view.set("layer", null);
    return [
      shown,
      dropDown("Method", method, methods, (value) => view.set("method", value)),
      hasGraph &&
        checkbox("colours_graph", coloured, "Colour the graph", "By how much each node matters to the target"),
      layer != null && method === "gradcam" && h("button", { onclick: reset }, "Default layer"),
    ];
  });
}

export default widget((view) => {
  reportWidth(view, 300);
  const marks = picture(view, "_svg", !view.isSaved && ((key) => view.send("pick", { key })));
  wipe(view, marks);
  marks.onpointerover = (event) => {
    const key = closest(event, "[data-key]:not(.wb-inside)")?.dataset.key;
    for (const mark of all(marks, ".wb-found")) mark.classList.toggle("wb-faded", !!key && mark.dataset.key !== key);
  };
  marks.onpointerleave = marks.onpointerover;

  const controls = {
    heat: heatControls(view),
    overlay: opacitySlider(view),
    boxes: [
      slider(view, "min_score", "Least score"),
      slider(view, "max_overlap", "Most overlap", "Intersection over union with a better box of the same class"),
    ],
  };
  const choices = rebuild(view, h(".wb-choices"), "_offers tensor top", (offers, tensor, top) => {
    const { tensors = [], classes, tops = [] } = offers;
    const names = tensors.map((name, at) => [at, name.length > 32 ? `${name.slice(0, 7)}…${name.slice(-24)}` : name]);
    const counts = [...new Set([...tops, top])].sort((a, b) => a - b).map((count) => [count, count]);
    return [
      names.length > 0 && dropDown("Show", tensor, [[null, "Result"], ...names], (value) => view.set("tensor", value)),
      tensor == null && classes > 3 && dropDown("Top", top, counts, (value) => view.set("top", value)),
    ];
  });
  const [layers, values] = [h(".wb-stacked", {}, picture(view, "_photo"), marks), view.embed("values")];
  view.watch("_offers tensor", (offers, tensor) => {
    for (const [name, parts] of Object.entries(controls)) {
      for (const control of [parts].flat()) control.hidden = tensor != null || !offers[name];
    }
    layers.hidden = tensor != null;
    values.hidden = tensor == null;
  });
  const toolbar = h(".wb-toolbar", {}, choices, Object.values(controls));
  toolbar.hidden = view.isSaved && !toolbar.querySelector(":scope > label:not([hidden]), select");
  view.body.classList.add("wb-prediction");
  fill(view.body, toolbar, layers, values);
});
