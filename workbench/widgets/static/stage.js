import { fill, h } from "./base.js";
import { marksOf, ringAround, sheetFor } from "./marks.js";
import { Minimap } from "./minimap.js";
import { arrange } from "./nesting.js";
import { PanZoom } from "./panzoom.js";

const MANY = 1200; // boxes and wires

/** The height of as much of an item as has to be in view. An unfolded block may be taller than the window. */
function head(place) {
  return Math.min(place.height, 160);
}

/** A diagram on the page, and the camera over it. */
export class Stage {
  /** @param {import("./base.js").View} view */
  constructor(view) {
    this.view = view;
    this.canvas = h(".wb-canvas", { role: "application", "aria-label": "Graph; arrow keys move along it" });
    this.camera = new PanZoom(this.canvas, () => this.moved(), { min: 0.001, max: 4, limit: () => this.limit() });
    this.minimap = new Minimap(view, this.camera);
    this.legend = h(".wb-legend");
    view.onRepaint(this.canvas, () => this.resized());
  }

  /**
   * Lay the diagram out anew. The block `anchor` stays where it is on the screen, or else whatever is nearest the
   * middle; `afresh`, the camera finds its place again.
   */
  draw(diagram, unfolded, focus, { anchor = null, afresh = false }) {
    const before = this.arrangement?.places;
    this.arrangement = arrange(diagram, unfolded);
    const { marks, tints, legend } = marksOf(diagram, unfolded, this.arrangement);
    this.marks = marks;
    this.minimap.show(this.arrangement, tints);
    fill(this.legend, legend).hidden = !legend;
    this.sheet = sheetFor(this.arrangement);
    fill(this.canvas, this.sheet);
    this.attached = [];
    this.select(focus);
    if (!before || afresh) return this.start();

    const { x, y, scale } = this.camera;
    const distance = ({ place }) => Math.abs(place.y * scale + y - this.canvas.clientHeight / 2);
    const kept = [...before]
      .map(([{ key }, place]) => ({ key, place, now: this.arrangement.places.get(diagram.items[key]) }))
      .filter(({ key, now }) => now && (anchor ? key === anchor.key : !unfolded.has(key)));
    if (!kept.length) return this.start();
    const { place, now } = kept.reduce((a, b) => (distance(b) < distance(a) ? b : a));
    const across = place.x + place.width / 2 - now.x - now.width / 2;
    this.camera.moveTo(x + across * scale, y + (place.y - now.y) * scale);
  }

  /** Mark a box or a folded block, or with null none. */
  select(item) {
    this.focus = item;
    const place = this.arrangement.places.get(item);
    for (const mark of this.marks) mark.element?.classList.toggle("wb-selected", mark.item === item);
    this.ring?.remove();
    this.ring = place && this.sheet.appendChild(ringAround(place));
    this.minimap.mark(place);
  }

  /** The whole graph if it stays legible, else its selection or its top. */
  start() {
    const { width, height, places } = this.arrangement;
    const { clientWidth, clientHeight } = this.canvas;
    this.size = clientWidth && [clientWidth, clientHeight];
    if (!this.size) return; // not on the page yet
    if (!places.size || Math.min(clientWidth / width, clientHeight / height) > 0.75) return this.fit();
    const scale = Math.max(0.75, Math.min(1, (clientWidth - 60) / width));
    const chosen = places.get(this.focus);
    const place = chosen ?? [...places.values()].find(({ y }) => y * scale < 160) ?? { x: 0, width };
    const middle = width * scale < clientWidth ? width / 2 : place.x + place.width / 2;
    this.camera.centre(middle, Math.max(chosen ? place.y + head(place) / 2 : 0, clientHeight / 2 / scale), scale);
  }

  fit() {
    const { width, height } = this.arrangement;
    const scale = Math.min(1, this.canvas.clientWidth / width, this.canvas.clientHeight / height);
    this.camera.centre(width / 2, height / 2, scale);
  }

  resized() {
    const { clientWidth, clientHeight } = this.canvas;
    if (!this.size) return this.start();
    if (!clientWidth) return;
    const selectionWasInView = this.isInView(this.arrangement.places.get(this.focus));
    this.camera.moveTo(this.camera.x + (clientWidth - this.size[0]) / 2, this.camera.y);
    this.size = [clientWidth, clientHeight];
    if (selectionWasInView) this.bringIntoView();
  }

  isInView(place) {
    if (!place) return false;
    const { x, y, scale } = this.camera;
    const within = (start, size, room, margin) => start > margin && start + size < room - margin;
    const across = within(place.x * scale + x, place.width * scale, this.size[0], 40);
    return scale >= 0.4 && across && within(place.y * scale + y, head(place) * scale, this.size[1], 12);
  }

  /** Move to the selection, unless it can be read where it is. */
  bringIntoView() {
    const { width, places } = this.arrangement;
    const place = places.get(this.focus);
    if (!place || !this.size || this.isInView(place)) return;
    const scale = this.camera.scale < 0.4 ? 1 : this.camera.scale;
    const middle = width * scale < this.size[0] ? width / 2 : place.x + place.width / 2;
    this.camera.centre(middle, place.y + head(place) / 2, scale);
  }

  /** Some of the graph always stays in sight. */
  limit() {
    const { camera, canvas, arrangement } = this;
    const clamp = (at, size, room) => Math.max(Math.min(size, 120) - size, Math.min(at, room - Math.min(size, 120)));
    camera.x = clamp(camera.x, arrangement.width * camera.scale, canvas.clientWidth);
    camera.y = clamp(camera.y, arrangement.height * camera.scale, canvas.clientHeight);
  }

  moved() {
    const { x, y, scale } = this.camera;
    this.minimap.follow();
    this.view.tip(); // it was of something that has moved away
    // A new viewBox would make the browser lay out every label again; a transform only moves what it has.
    this.sheet.style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
    this.canvas.classList.toggle("wb-far", scale < 0.25); // text too small to read is only slow to draw
    this.attach(-y / scale, (this.canvas.clientHeight - y) / scale);
  }

  /** Of a large graph, put on the page only what is near these heights: the browser lays out all that it has. */
  attach(top, bottom) {
    if (top >= this.attached[0] && bottom <= this.attached[1]) return;
    const margin = this.marks.length > MANY ? bottom - top : Infinity;
    this.attached = [top - margin, bottom + margin];
    fill(this.sheet);
    for (const mark of this.marks) {
      if (mark.bottom < top - margin || mark.top > bottom + margin) continue;
      mark.element ??= mark.make();
      mark.element.classList.toggle("wb-selected", mark.item === this.focus);
      this.sheet.append(mark.element);
    }
    if (this.ring) this.sheet.append(this.ring);
  }
}
