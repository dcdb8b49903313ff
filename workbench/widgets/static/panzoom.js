/**
 * Pans and zooms with the pointer: a point p of the content shows at p * scale + (x, y).
 *
 * Dragging pans, and Ctrl with the wheel (or a pinch) zooms. The plain wheel pans only once the element has the focus,
 * so that it never traps someone who is scrolling through the notebook. A drag causes no click.
 */
export class PanZoom {
  /** `moved()` runs after each change. `limit(this)` may first correct x, y and scale. */
  constructor(element, moved, { min = 0.01, max = 8, limit = (_camera) => {} } = {}) {
    this.element = element;
    this.moved = moved;
    this.min = min;
    this.max = max;
    this.limit = limit;
    this.x = 0;
    this.y = 0;
    this.scale = 1;
    element.tabIndex = 0;
    element.style.touchAction = "none";
    element.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    element.addEventListener("pointerdown", (event) => event.button === 0 && this.drag(event));
    element.addEventListener("click", (event) => this.dragged && event.stopImmediatePropagation(), true);
  }

  moveTo(x, y, scale = this.scale) {
    Object.assign(this, { x, y, scale });
    this.limit(this);
    this.moved();
  }

  /** Zoom about a point of the element, by default its middle. */
  zoom(factor, x = this.element.clientWidth / 2, y = this.element.clientHeight / 2) {
    const change = Math.min(this.max, Math.max(this.min, this.scale * factor)) / this.scale;
    this.moveTo(x - (x - this.x) * change, y - (y - this.y) * change, this.scale * change);
  }

  /** Put a point of the content in the middle. */
  centre(x, y, scale = this.scale) {
    this.moveTo(this.element.clientWidth / 2 - x * scale, this.element.clientHeight / 2 - y * scale, scale);
  }

  wheel(event) {
    const zooming = event.ctrlKey || event.metaKey;
    if (!zooming && !this.element.contains(document.activeElement)) return;
    event.preventDefault();
    const [box, unit] = [this.element.getBoundingClientRect(), event.deltaMode ? 20 : 1];
    const factor = Math.exp(-Math.max(-30, Math.min(30, event.deltaY * unit)) / 120);
    if (zooming) this.zoom(factor, event.clientX - box.left, event.clientY - box.top);
    else this.moveTo(this.x - event.deltaX * unit, this.y - event.deltaY * unit);
  }

  drag(start) {
    const [x, y, done] = [this.x, this.y, new AbortController()];
    this.dragged = false;
    const follow = (event) => {
      const [dx, dy] = [event.clientX - start.clientX, event.clientY - start.clientY];
      this.dragged ||= Math.hypot(dx, dy) > 4;
      if (this.dragged) this.moveTo(x + dx, y + dy);
    };
    window.addEventListener("pointermove", follow, { signal: done.signal });
    for (const end of ["pointerup", "pointercancel"]) {
      window.addEventListener(end, () => done.abort(), { signal: done.signal });
    }
  }
}
