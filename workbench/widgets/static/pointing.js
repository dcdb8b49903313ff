// The script's side of lessons/pointing.py.

import { closest, fill, h } from "./base.js";
import { picture, reportWidth } from "./redrawn.js";

const STEPS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

/** The ground with the overlay on it. A drag on a `.wb-pad` or an arrow key moves the place; `pick` hears of clicks. */
export function board(view, pick) {
  const [ground, overlay] = [picture(view, "_ground", pick), picture(view, "_overlay")];
  overlay.classList.add("wb-inert");
  const element = h(".wb-board", { tabIndex: 0, role: "application", "aria-label": "Arrow keys move the marker" });
  let pad, latest, waiting;
  function send() {
    waiting = Boolean(latest);
    if (latest) view.send("point", latest);
    latest = null;
  }
  function point(event) {
    const box = ground.querySelector(`.wb-pad[data-key="${pad}"]`).getBoundingClientRect();
    latest = { pad, down: (event.clientY - box.top) / box.height, across: (event.clientX - box.left) / box.width };
    if (!waiting) send();
  }
  view.listen("msg:custom", send);
  element.onpointerdown = (event) => {
    pad = closest(event, ".wb-pad")?.dataset.key;
    if (!pad) return;
    element.setPointerCapture(event.pointerId);
    waiting = false;
    point(event);
  };
  element.onpointermove = (event) => pad && point(event);
  element.onlostpointercapture = () => (pad = null);
  element.ondragstart = () => false;
  element.onkeydown = (event) => {
    const [down, across] = (event.target === element && STEPS[event.key]) || [];
    if (down === undefined) return;
    view.send("step", { down, across });
    event.preventDefault();
  };
  reportWidth(view, 680);
  return fill(element, ground, overlay);
}
