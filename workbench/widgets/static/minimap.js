import { h } from "./base.js";

/** An overview of the whole graph beside it. Most graphs are tall and thin, so its two axes have their own scales. */
export class Minimap {
  constructor(view, camera) {
    this.view = view;
    this.camera = camera;
    this.canvas = h("canvas");
    this.window = h(".wb-minimap-window");
    this.marker = h(".wb-minimap-marker");
    this.element = h(".wb-minimap", { title: "Overview" }, this.canvas, this.marker, this.window);
    const go = (event) => {
      const box = this.element.getBoundingClientRect();
      const { width, height } = this.size;
      const fits = width * camera.scale <= camera.element.clientWidth;
      const x = fits ? 0.5 : (event.clientX - box.left) / box.width;
      camera.centre(x * width, ((event.clientY - box.top) / box.height) * height);
    };
    this.element.onpointerdown = (event) => {
      this.element.setPointerCapture(event.pointerId);
      go(event);
    };
    this.element.onpointermove = (event) => event.buttons && go(event);
    view.onRepaint(this.element, () => this.paint());
  }

  /** Take the graph's width and height, and its boxes' places, each with a `tint`. */
  show(size, boxes) {
    this.size = size;
    this.boxes = boxes;
    this.paint();
  }

  /** Draw a line through the selection's place, if there is one. */
  mark(place) {
    this.marker.hidden = !place;
    if (place) this.marker.style.top = `${(100 * (place.y + place.height / 2)) / this.size.height}%`;
  }

  paint() {
    const { canvas, element, size } = this;
    canvas.width = element.clientWidth * devicePixelRatio;
    canvas.height = element.clientHeight * devicePixelRatio;
    if (!canvas.width) return;
    const pen = canvas.getContext("2d");
    const across = canvas.width / size.width;
    const down = canvas.height / size.height;
    const colours = {};
    for (const { x, y, width, height, tint } of this.boxes) {
      colours[tint] ??= this.view.colour(tint);
      pen.fillStyle = colours[tint];
      pen.globalAlpha = tint === "wire" ? 0.45 : 0.9;
      pen.fillRect(x * across, y * down, Math.max(1, width * across), Math.max(1, height * down));
    }
  }

  /** Mark what the camera sees. When that is everything, there is no call for an overview. */
  follow() {
    const { x, y, scale, element } = this.camera;
    const width = this.size.width * scale;
    const height = this.size.height * scale;
    const edges = [
      -y / height,
      1 - (element.clientWidth - x) / width,
      1 - (element.clientHeight - y) / height,
      -x / width,
    ];
    this.window.style.inset = edges.map((edge) => `${Math.max(0, edge) * 100}%`).join(" ");
    this.element.style.visibility = edges.some((edge) => edge > 0.001) ? "" : "hidden";
  }
}
