// The SVG elements of a laid-out diagram. Python draws each kind of face once; here it is copied and given its words.

import { h } from "./base.js";

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** A copy of the group that Python drew as `owner.svg`, moved to a place. */
function copyOf(owner, { x, y }) {
  owner.template ??= h("template", { innerHTML: owner.svg }).content.querySelector("g");
  const group = owner.template.cloneNode(true);
  group.setAttribute("transform", `translate(${x} ${y})`);
  return group;
}

function blockTip({ name, path, record }, verb) {
  return [name, record.kind, `Click to ${verb}${path && ", or with Shift to select"}`].filter(Boolean).join("\n");
}

function itemMark(item, place, heat) {
  const group = copyOf(item.face, place);
  group.dataset.key = item.key;
  const { label, about } = item.record;
  group.dataset.tip = item.isBlock
    ? blockTip(item, "unfold")
    : [item.name, label?.startsWith("…") && item.path, about].filter(Boolean).join("\n");
  if (label) group.querySelector(".wb-label").textContent = label;
  if (item.isBlock) group.querySelector(".wb-caption").textContent = item.title;
  if (item.record.note) group.querySelector(".wb-figure").textContent = item.record.note;
  // A face with a number is drawn in the coolest colour, since the scale depends on what else shows.
  if (heat) group.style.cssText = `--wb-heat0: var(--wb-heat${heat}); --wb-on-heat0: var(--wb-on-heat${heat})`;
  return group;
}

function frameMark(frame, block, place) {
  const group = copyOf(frame, place);
  for (const sheet of group.querySelectorAll(".wb-sheet")) {
    sheet.setAttribute("width", place.width);
    sheet.setAttribute("height", place.height);
  }
  const handle = group.querySelector(".wb-handle");
  handle.dataset.key = block.key;
  handle.dataset.tip = blockTip(block, "fold");
  handle.querySelector("rect").setAttribute("width", block.record.frameWidth);
  handle.querySelector("text").textContent = block.record.frameTitle;
  return group;
}

function wireMark({ wire, points, arrow }) {
  const [x, y] = points.at(-1);
  const line = svg("path", { class: "wb-line", d: `M${points[0]}C${points.slice(1).join(" ")}` });
  const head = arrow ? [svg("path", { class: "wb-arrow", d: `M${x - 3.2} ${y - 6}h6.4L${x} ${y}Z` })] : [];
  return svg("g", { class: "wb-wire", "data-key": wire.key }, line, ...head);
}

/** The outline of the selected item. */
export function ringAround({ x, y, width, height }) {
  return svg("rect", { class: "wb-ring", x: x - 3, y: y - 3, width: width + 6, height: height + 6, rx: 8 });
}

/** An empty picture of the arrangement's size. */
export function sheetFor({ width, height }) {
  return svg("svg", { width, height });
}

/**
 * The scale of a colouring by numbers, as `Quantity.paint` in colouring.py: from zero to the largest that shows.
 * A value of null stands for NaN or infinity, which is at the top.
 */
function heatScale(scale, shown) {
  const zero = { value: 0, note: scale.zero };
  const finite = shown.map(({ record }) => record).filter(({ value }) => typeof value === "number");
  const low = finite.reduce((a, b) => (b.value < a.value ? b : a), zero);
  const high = finite.reduce((a, b) => (b.value > a.value ? b : a), zero);
  const levelOf = ({ record: { value } }) => {
    if (value === undefined) return undefined;
    const fraction = value === null ? 1 : (value - low.value) / (high.value - low.value || 1);
    return Math.min(scale.levels - 1, Math.floor(fraction * scale.levels));
  };
  const swatch = (_, level) => h("i", { style: { background: `var(--wb-heat${level})` } });
  const ramp = h("span", {}, Array.from({ length: scale.levels }, swatch));
  return { levelOf, legend: h(".wb-scale", {}, h("b", {}, scale.title), low.note, ramp, high.note) };
}

/**
 * What there is to draw, back to front. A mark lies between `top` and `bottom`, and `make` gives its element, so that
 * a large graph costs only what comes into view. `tints` are the items' places and colours, for the overview.
 */
export function marksOf(diagram, unfolded, { places, routes }) {
  const placed = [...places].map(([item, place]) => ({ item, place, top: place.y, bottom: place.y + place.height }));
  const frames = placed.filter(({ item }) => unfolded.has(item.key));
  const faces = placed.filter(({ item }) => !unfolded.has(item.key));
  const scale = diagram.scale && heatScale(diagram.scale, diagram.showing(unfolded));
  const marks = [
    ...frames.map((each) => ({ ...each, make: () => frameMark(diagram.frame, each.item, each.place) })),
    ...routes.map((route) => ({
      item: route.wire,
      top: route.points[0][1],
      bottom: route.points.at(-1)[1],
      make: () => wireMark(route),
    })),
    ...faces.map((each) => ({ ...each, make: () => itemMark(each.item, each.place, scale?.levelOf(each.item)) })),
  ];
  const tints = faces.map(({ item, place }) => {
    const heat = scale?.levelOf(item);
    return { ...place, tint: heat ? `heat${heat}` : item.face.tint };
  });
  const legend = scale?.legend ?? (diagram.legend && h("div", { innerHTML: diagram.legend }));
  return { marks, tints, legend };
}
