import { closest, fill, h, typed, widget } from "./base.js";
import { dropDown, pager, picture, rebuild, reportSize, stepper } from "./redrawn.js";

/** The shortest digits that tell a float32 from its neighbours. */
function digits(value, wide) {
  if (wide || !Number.isFinite(value) || Number.isInteger(value)) return String(value);
  return String([6, 7, 8, 9].map((count) => +value.toPrecision(count)).find((short) => Math.fround(short) === value));
}

/** Where the pointer is in an element, as fractions: [down, across]. */
function within(element, event) {
  const { top, left, width, height } = element.getBoundingClientRect();
  return [(event.clientY - top) / height, (event.clientX - left) / width].map((part) => Math.min(Math.max(part, 0), 1));
}

function controls(view, offers) {
  const mode = view.get("mode");
  const set = (name) => (value) => view.set(name, value);
  const plane = offers.matrices ? "Matrix" : "Channel";
  const names = { grid: offers.filters ? "Filters" : "All", channel: `One ${plane.toLowerCase()}`, picture: "Picture" };
  const modes = offers.modes.map((each) => {
    const onclick = () => view.set("mode", each);
    return h("button", { "aria-pressed": each === mode, "aria-label": names[each], onclick }, names[each]);
  });
  const number = (name, label) => offers[name] > 1 && stepper(label, view.get(name), offers[name], set(name));
  const tick = (name, label) => {
    const onchange = ({ target }) => view.set(name, target.checked);
    const box = h("input", { type: "checkbox", checked: view.get(name), "aria-label": label, onchange });
    return h("label", {}, box, label);
  };
  const oninput = ({ target }) => view.set("opacity", target.valueAsNumber);
  const range = { type: "range", min: 0, max: 1, step: 0.05, value: view.get("opacity") };
  const zoomOut = h("button", { onclick: () => view.set("window", null) }, "Zoom out");
  return [
    modes.length > 1 && h(".wb-switch", {}, modes),
    number("item", offers.filters ? "Filter" : "Item"),
    number("channel", plane),
    offers.page > 1 && pager(Math.min(view.get("page"), offers.page - 1), offers.page, set("page")),
    mode === "grid" && tick("scale_each", "Scale each"),
    offers.overlay && h("label", {}, "Overlay", h("input", { ...range, "aria-label": "Overlay", oninput })),
    offers.quantized && tick("real", "Real values"),
    mode !== "grid" && (view.get("window") ? zoomOut : h("span.wb-muted.wb-hint", {}, "Drag to zoom")),
    h(".wb-spacer"),
    offers.axes.length > 1 && dropDown("Axes", view.get("axes"), offers.axes, set("axes")),
  ];
}

export default widget((view) => {
  const open = (key) => view.get("mode") === "grid" && view.send("open", { tile: Number(key) });
  const scene = picture(view, "_svg", !view.isSaved && open);
  const traits = "_offers axes mode item channel page window scale_each real opacity";
  const toolbar = rebuild(view, h(".wb-toolbar"), traits, (offers) => controls(view, offers));
  const band = h(".wb-band", { hidden: true });
  fill(view.body, !view.isSaved && toolbar, scene, band).classList.add("wb-tensor");
  scene.classList.add("wb-scroll");
  reportSize(view, scene, 280);

  let slice, start;
  view.watch("_slice", ({ positions, stored, real, ...rest }) => {
    const values = stored && (rest.wide ? typed(stored, Float64Array) : typed(stored, Float32Array));
    slice = {
      ...rest,
      positions: positions && typed(positions, Uint32Array),
      stored: values,
      real: real && typed(real, Float32Array),
    };
  });

  function describe(tile, event) {
    const [rows, columns, depth] = slice.tile;
    const [row, column] = within(tile, event).map((part, axis) =>
      Math.min(Math.floor(part * slice.tile[axis]), slice.tile[axis] - 1),
    );
    const at = (Number(tile.dataset.key) * rows + row) * columns + column;
    let rest = slice.positions[at];
    const index = slice.shape
      .toReversed()
      .map((size) => [rest % size, (rest = Math.floor(rest / size))][0])
      .reverse();
    const axes = view.get("axes");
    if (depth > 1) index[axes.search(/[CI]/) + index.length - axes.length] = ":";
    const listed = (values, wide) =>
      Array.from(values.subarray(at * depth, (at + 1) * depth), (value) => digits(value, wide)).join(", ");
    const stored = listed(slice.stored, slice.wide);
    return `${slice.real ? `${listed(slice.real)}\nstored as ${stored}` : stored}\nat [${index.join(", ")}]`;
  }

  scene.onpointerdown = (event) => {
    const tile = closest(event, ".wb-tile");
    if (!tile || event.button !== 0 || view.get("mode") === "grid" || view.isSaved) return;
    start = { tile, event };
    scene.setPointerCapture(event.pointerId);
    event.preventDefault();
  };
  scene.onpointermove = (event) => {
    const tile = closest(event, ".wb-tile");
    view.tip(event, tile && !start && describe(tile, event));
    if (!start) return;
    const [box, { clientX: x, clientY: y }] = [view.root.getBoundingClientRect(), start.event];
    const [width, height] = [Math.abs(event.clientX - x), Math.abs(event.clientY - y)];
    const [left, top] = [Math.min(x, event.clientX) - box.left, Math.min(y, event.clientY) - box.top];
    band.style.cssText = `left:${left}px;top:${top}px;width:${width}px;height:${height}px`;
    band.hidden = width + height < 8;
  };
  scene.onlostpointercapture = () => ([start, band.hidden] = [null, true]);
  scene.onpointerup = (event) => {
    if (!start || band.hidden) return;
    const corners = [start.event, event].map((end) => within(start.tile, end));
    const [rows, columns] = [0, 1].map((axis) => corners.map((corner) => corner[axis]).sort((a, b) => a - b));
    view.send("zoom", { rows, columns });
  };
  scene.ondblclick = () => view.set("window", null);
});
