import { closest, fill, h, widget } from "./base.js";
import { Minimap } from "./minimap.js";
import { path, sidePanel } from "./panel.js";
import { PanZoom } from "./panzoom.js";

const LABELS = {
  written: "As written",
  executed: "As executed",
  macs: "MACs",
  auto: "Blocks",
  names: "Scopes",
  structure: "Structure",
  none: "Flat",
};
const ICONS = {
  zoomIn: "M2 7h10M7 2v10",
  zoomOut: "M2 7h10",
  fit: "M1.5 5V1.5H5M9 1.5h3.5V5M12.5 9v3.5H9M5 12.5H1.5V9",
  unfold: "M3.5 5L7 1.5L10.5 5M3.5 9L7 12.5L10.5 9",
  fold: "M3.5 1.5L7 5L10.5 1.5M3.5 12.5L7 9L10.5 12.5",
};
const ARROWS = {
  ArrowUp: [0, 1, "up"],
  ArrowDown: [0, -1, "down"],
  ArrowLeft: [1, 0, "left"],
  ArrowRight: [-1, 0, "right"],
};
const MANY = 1200; // boxes and wires

/** The heights between which a box, a block or a wire lies. A frame counts as everywhere. */
function reach(mark, places) {
  if (mark.classList.contains("wb-wire")) {
    const numbers = mark.firstChild.getAttribute("d").split(/[ MC]/);
    return [Number(numbers[2]), Number(numbers.at(-1))];
  }
  const [, top, , tall] = places[mark.dataset.key] ?? [];
  return tall ? [top, top + tall] : [-Infinity, Infinity];
}

/** The picture that Python drew, and the camera over it. */
class Stage {
  constructor(view) {
    this.view = view;
    this.canvas = h(".wb-canvas", { role: "application", "aria-label": "Graph; arrow keys move along it" });
    this.camera = new PanZoom(this.canvas, () => this.moved(), { min: 0.001, max: 4, limit: () => this.limit() });
    this.minimap = new Minimap(view, this.camera);
    this.legend = h(".wb-legend");
    this.ring = document.createElementNS("http://www.w3.org/2000/svg", "rect");
    this.canvas.onclick = (event) => view.send("click", { key: closest(event, "[data-key]")?.dataset.key ?? null });
    view.watch("_picture _focus", (picture, focus) => this.update(picture, focus));
    view.onRepaint(this.canvas, () => this.resized());
  }

  update(picture, focus) {
    if (picture !== this.picture) this.replace(picture, focus);
    for (const [mark] of this.marks) mark.classList.toggle("wb-selected", mark.dataset.key === focus.key);
    const [x, y, width, height] = picture.places[focus.key] ?? [0, 0, -6, -6];
    const ring = { class: "wb-ring", x: x - 3, y: y - 3, width: width + 6, height: height + 6, rx: 8 };
    for (const [name, value] of Object.entries(ring)) this.ring.setAttribute(name, value);
    this.minimap.paint(picture, focus.key);
    if (focus.visits !== this.visits) this.bringIntoView(picture.places[focus.key]);
    this.visits = focus.visits;
  }

  /** Swap the picture, keeping still the block that was clicked, else whatever is nearest the middle. */
  replace(picture, focus) {
    const [old, { x, y, scale }] = [this.picture, this.camera];
    this.picture = this.minimap.picture = picture;
    const svg = h("template", { innerHTML: picture.svg }).content.firstElementChild;
    this.marks = [...svg.children].map((mark) => [mark, ...reach(mark, picture.places)]);
    this.attached = [];
    fill(this.canvas, svg.cloneNode());
    this.legend.innerHTML = picture.legend ?? "";
    this.legend.hidden = !picture.legend;
    this.view.tip();
    if (!old || picture.afresh) return this.start(picture.places[focus.key]);
    const distance = (key) => Math.abs(old.places[key][1] * scale + y - this.canvas.clientHeight / 2);
    const shared = Object.keys(picture.places).filter((key) => old.places[key]?.[4]);
    const key = picture.anchor ?? shared.reduce((a, b) => (distance(b) < distance(a) ? b : a), shared[0]);
    const [before, after] = [old.places[key], picture.places[key]];
    if (!before || !after) return this.start();
    const shift = [before[0] + before[2] / 2 - after[0] - after[2] / 2, before[1] - after[1]];
    this.camera.moveTo(x + shift[0] * scale, y + shift[1] * scale);
  }

  /** The whole graph if it stays legible, else its top or the place given. */
  start(place) {
    const [[width, height], { clientWidth, clientHeight }] = [this.picture.size, this.canvas];
    this.size = clientWidth && [clientWidth, clientHeight];
    if (!this.size) return; // not on the page yet
    if (Math.min(clientWidth / width, clientHeight / height) > 0.75) return this.fit();
    const scale = Math.max(0.75, Math.min(1, (clientWidth - 60) / width));
    const first = Object.values(this.picture.places).reduce((a, b) => (b[1] < a[1] ? b : a));
    const [x, y, wide, tall] = place ?? first;
    const middle = width * scale < clientWidth ? width / 2 : x + wide / 2;
    this.camera.centre(middle, Math.max(place ? y + tall / 2 : 0, clientHeight / 2 / scale), scale);
  }

  fit() {
    const [width, height] = this.picture.size;
    const scale = Math.min(1, this.canvas.clientWidth / width, this.canvas.clientHeight / height);
    this.camera.centre(width / 2, height / 2, scale);
  }

  resized() {
    const { clientWidth, clientHeight } = this.canvas;
    if (!this.size) return this.start(this.picture.places[this.view.get("_focus").key]);
    if (!clientWidth) return;
    this.camera.moveTo(this.camera.x + (clientWidth - this.size[0]) / 2, this.camera.y);
    this.size = [clientWidth, clientHeight];
  }

  bringIntoView(place) {
    if (!place || !this.size) return;
    const [{ x, y, scale }, [left, top, wide, tall]] = [this.camera, place];
    const within = (start, size, room, margin) => start > margin && start + size < room - margin;
    const across = within(left * scale + x, wide * scale, this.size[0], 40);
    if (scale >= 0.4 && across && within(top * scale + y, tall * scale, this.size[1], 12)) return;
    const zoom = scale < 0.4 ? 1 : scale;
    const middle = this.picture.size[0] * zoom < this.size[0] ? this.picture.size[0] / 2 : left + wide / 2;
    this.camera.centre(middle, top + tall / 2, zoom);
  }

  /** Some of the graph always stays in sight. */
  limit() {
    const { camera, canvas } = this;
    const [width, height] = this.picture.size.map((size) => size * camera.scale);
    const clamp = (at, size, room) => Math.max(Math.min(size, 120) - size, Math.min(at, room - Math.min(size, 120)));
    Object.assign(camera, {
      x: clamp(camera.x, width, canvas.clientWidth),
      y: clamp(camera.y, height, canvas.clientHeight),
    });
  }

  moved() {
    const { x, y, scale } = this.camera;
    this.minimap.follow();
    // A new viewBox would make the browser lay out every label again; a transform only moves what it has.
    this.canvas.querySelector("svg").style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
    this.canvas.classList.toggle("wb-far", scale < 0.25); // text too small to read is only slow to draw
    this.attach(-y / scale, (this.canvas.clientHeight - y) / scale);
  }

  /** Of a large graph, put on the page only what is near these heights: the browser lays out all that it has. */
  attach(top, bottom) {
    if (top >= this.attached[0] && bottom <= this.attached[1]) return;
    const margin = this.marks.length > MANY ? bottom - top : Infinity;
    const [from, to] = (this.attached = [top - margin, bottom + margin]);
    const svg = fill(this.canvas.querySelector("svg"));
    for (const [mark, start, end] of this.marks) if (end >= from && start <= to) svg.append(mark);
    svg.append(this.ring);
  }
}

function searchBox(view, stage) {
  const [input, list] = [
    h("input", { type: "search", placeholder: "Search  /", "aria-label": "Search" }),
    h(".wb-matches"),
  ];
  let [rows, at] = [[], -1];
  const visit = (index) => {
    at = (index + rows.length) % rows.length;
    for (const [each, row] of list.querySelectorAll(".wb-match").entries())
      row.classList.toggle("wb-selected", each === at);
    list.children[at + 1].scrollIntoView({ block: "nearest" });
    view.send("click", { key: rows[at].key });
  };
  input.oninput = input.onfocus = () => view.send("search", { text: input.value });
  input.onkeydown = (event) => {
    const step = { Enter: 1, ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step && rows.length) visit(Math.max(at + step, -1));
    else if (event.key === "Escape") stage.canvas.focus();
    else return;
    event.preventDefault();
  };
  list.onmousedown = (event) => event.preventDefault(); // which would take the focus, and so close the list
  view.watch("_matches", (found) => {
    [rows, at] = [found.rows ?? [], -1];
    const pick = (index) => () => {
      visit(index);
      stage.canvas.focus();
    };
    const links = rows.map(({ title, name }, index) =>
      h(".wb-match", { onclick: pick(index) }, h("b", {}, title), path(name)),
    );
    fill(list, found.text ? [h(".wb-muted", {}, `${found.count} found`), links] : []);
  });
  return h(".wb-search", {}, input, list);
}

export default widget((view) => {
  const stage = new Stage(view);
  const search = searchBox(view, stage);
  const actions = {
    zoomIn: () => stage.camera.zoom(1.3),
    zoomOut: () => stage.camera.zoom(1 / 1.3),
    fit: () => stage.fit(),
    unfold: () => view.send("unfold", { unfolded: true }),
    fold: () => view.send("unfold", { unfolded: false }),
  };
  const titles = {
    zoomIn: "Zoom in (+)",
    zoomOut: "Zoom out (-)",
    fit: "Fit (F)",
    unfold: "Unfold all (])",
    fold: "Fold all ([)",
  };
  const buttons = Object.entries(titles).map(([name, title]) => {
    const button = h("button.wb-icon", { title, onclick: actions[name] });
    button.innerHTML = `<svg width="14" height="14"><path d="${ICONS[name]}"/></svg>`;
    return button;
  });
  const keys = {
    "+": actions.zoomIn,
    "=": actions.zoomIn,
    "-": actions.zoomOut,
    f: actions.fit,
    "]": actions.unfold,
    "[": actions.fold,
    "/": () => search.querySelector("input").focus(),
    Escape: () => view.send("click", { key: null }),
    Backspace: () => view.send("move", { direction: "out" }),
  };
  stage.canvas.onkeydown = (event) => {
    const [arrow, { camera }] = [ARROWS[event.key], stage];
    if (event.ctrlKey || event.metaKey || event.altKey || !(arrow || keys[event.key])) return;
    if (!arrow) keys[event.key]();
    else if (event.shiftKey) camera.moveTo(camera.x + 80 * arrow[0], camera.y + 80 * arrow[1]);
    else view.send("move", { direction: arrow[2] });
    event.preventDefault();
    event.stopPropagation();
  };

  const [toolbar, panel] = [h(".wb-toolbar"), sidePanel(view)];
  view.watch("_choices", ({ form, blocks, colour }) => {
    const labelled = (values, prefix = "") => values.map((value) => [value, prefix + (LABELS[value] ?? value)]);
    const lists = [
      view.select("blocks", labelled(blocks), "What folds"),
      view.select("colour", labelled(colour, "By "), "Colour"),
    ];
    fill(toolbar, search, form.length > 1 && view.switch("form", labelled(form)), lists);
  });
  const overlays = [h(".wb-zoom", {}, buttons), stage.legend, stage.minimap.element];
  view.body.classList.add("wb-graph");
  fill(view.body, toolbar, h(".wb-main", {}, h(".wb-stage", {}, stage.canvas, overlays), panel));
  view.watch("height has_panel", (height, hasPanel) => {
    view.body.style.height = `${height}px`;
    panel.hidden = !hasPanel;
  });
});
