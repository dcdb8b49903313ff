import { h } from "./base.js";

const LEAST = 0.12; // of the whole, on either side
const STEP = 0.04;

/**
 * A line between two parts of `container`, which a drag or the arrow keys move, and a double click puts back.
 * It sets the CSS `property` to the share of the part on its left, or of the part below it.
 * @param {HTMLElement} container
 * @param {"vertical" | "horizontal"} orientation
 */
export function divider(container, orientation, property, label) {
  const isVertical = orientation === "vertical";
  const aria = { role: "separator", "aria-orientation": orientation, "aria-label": label };
  const line = h(".wb-divider", { ...aria, tabIndex: 0, title: "Drag to resize" });
  const shareAt = (x, y) => {
    const box = container.getBoundingClientRect();
    return isVertical ? (x - box.left) / box.width : (box.bottom - y) / box.height;
  };
  const moveTo = (share) => {
    const percent = 100 * Math.min(Math.max(share, LEAST), 1 - LEAST);
    container.style.setProperty(property, `${percent}%`);
    line.ariaValueNow = percent.toFixed();
  };
  line.onpointerdown = (event) => line.setPointerCapture(event.pointerId);
  line.onpointermove = (event) => {
    if (line.hasPointerCapture(event.pointerId)) moveTo(shareAt(event.clientX, event.clientY));
  };
  line.ondblclick = () => container.style.removeProperty(property);
  line.onkeydown = (event) => {
    const direction = (isVertical ? { ArrowRight: 1, ArrowLeft: -1 } : { ArrowUp: 1, ArrowDown: -1 })[event.key];
    if (!direction) return;
    event.preventDefault();
    const { left, bottom } = line.getBoundingClientRect();
    moveTo(shareAt(left, bottom) + direction * STEP);
  };
  return line;
}
