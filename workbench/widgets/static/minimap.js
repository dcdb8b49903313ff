import { h } from "./base.js";

/** An overview of the whole graph beside it. Most graphs are tall and thin, so its two axes have their own scales. */
export class Minimap {
  constructor(view, camera) {
    this.view = view;
    this.camera = camera;
    this.canvas = h("canvas");
    this.window = h(".wb-minimap-window");
    this.element = h(".wb-minimap", { title: "Overview" }, this.canvas, this.window);
    const go = (event) => {
      const box = this.element.getBoundingClientRect();
      const [width, height] = this.picture.size;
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

  paint(picture = this.picture, focus = this.focus) {
    this.picture = picture;
    this.focus = focus;
    const [width, height] = [this.element.clientWidth, this.element.clientHeight].map((n) => n * devicePixelRatio);
    Object.assign(this.canvas, { width, height });
    const [pen, across, down] = [this.canvas.getContext("2d"), width / picture.size[0], height / picture.size[1]];
    const colours = {};
    for (const [x, y, wide, tall, tint] of Object.values(picture.places)) {
      if (!tint) continue;
      pen.fillStyle = colours[tint] ??= this.view.colour(tint);
      pen.globalAlpha = tint === "wire" ? 0.45 : 0.9;
      pen.fillRect(x * across, y * down, Math.max(1, wide * across), Math.max(1, tall * down));
    }
    const place = picture.places[focus];
    Object.assign(pen, { globalAlpha: 1, fillStyle: this.view.colour("accent") });
    if (place) pen.fillRect(0, (place[1] + place[3] / 2) * down - devicePixelRatio, width, 2 * devicePixelRatio);
  }

  /** Mark what the camera sees. When that is everything, there is no call for an overview. */
  follow() {
    const { x, y, scale, element } = this.camera;
    const [width, height] = this.picture.size.map((size) => size * scale);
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
