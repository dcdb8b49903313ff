import { fill, h, iconButton, widget } from "./base.js";

const ICONS = {
  play: "M4 2L12 7L4 12Z",
  pause: "M4.5 2V12M9.5 2V12",
  previous: "M9 2.5L4.5 7L9 11.5",
  next: "M5 2.5L9.5 7L5 11.5",
};
const STEPS = { ArrowLeft: -1, ArrowRight: 1, ArrowDown: -1, ArrowUp: 1, PageDown: -10, PageUp: 10 };

/** Asks Python for one frame at a time, and always for the one that is wanted now, so a drag builds up no queue. */
class Player {
  constructor(view, changed) {
    this.view = view;
    this.changed = changed;
    this.last = view.get("_count") - 1;
    this.wanted = view.get("_shown").position;
    this.request = null;
    this.isPlaying = false;
    view.listen("change:_answered", () => this.answered());
    view.listen("change:_shown", () => {
      if (!this.request) this.wanted = view.get("_shown").position; // it was set in Python
      changed();
    });
    view.signal.addEventListener("abort", () => clearTimeout(this.timer));
  }

  /** The user's own move, which stops the playing. */
  go(position) {
    this.pause();
    this.want(position);
  }

  toggle() {
    if (this.isPlaying) return this.pause();
    this.isPlaying = true;
    this.due = performance.now();
    this.want(this.wanted === this.last ? 0 : this.wanted + 1);
  }

  pause() {
    clearTimeout(this.timer);
    this.isPlaying = false;
    this.changed();
  }

  want(position) {
    this.wanted = Math.min(Math.max(position, 0), this.last);
    if (!this.request) this.ask();
    this.changed();
  }

  ask() {
    this.asked = this.wanted;
    this.request = String(Math.random());
    this.view.send("go", { position: this.asked, request: this.request });
  }

  /** Every frame is shown, so a model that is slower than the video plays it slowly. */
  answered() {
    if (!this.request) return;
    this.request = null;
    if (this.wanted !== this.asked) this.ask();
    else if (this.wanted === this.last || this.view.get("_error")) this.pause();
    else if (this.isPlaying) {
      const now = performance.now();
      this.due = Math.max(this.due + 1000 * this.view.get("_shown").seconds, now);
      this.timer = setTimeout(() => this.want(this.wanted + 1), this.due - now);
    }
    this.changed();
  }
}

export default widget((view) => {
  const player = new Player(view, () => follow());
  const play = iconButton("Play", ICONS.play, () => player.toggle());
  const previous = iconButton("Previous frame", ICONS.previous, () => player.go(player.wanted - 1));
  const next = iconButton("Next frame", ICONS.next, () => player.go(player.wanted + 1));
  const slider = h("input", { type: "range", min: 0, max: player.last, "aria-label": "Frame" });
  slider.oninput = () => player.go(slider.valueAsNumber);
  const counter = h("output.wb-muted");
  const total = (player.last + 1).toLocaleString("en");
  counter.style.minWidth = `${2 * total.length + 3}ch`;
  const toolbar = h(".wb-toolbar", {}, play, previous, next, slider, counter);

  function follow() {
    slider.value = String(player.wanted);
    fill(counter, `${(player.wanted + 1).toLocaleString("en")} of ${total}`);
    play.ariaLabel = player.isPlaying ? "Pause" : "Play";
    play.title = `${play.ariaLabel} (Space)`;
    play.querySelector("path").setAttribute("d", player.isPlaying ? ICONS.pause : ICONS.play);
    toolbar.ariaBusy = String(Boolean(player.request));
  }

  view.root.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.target === slider && event.key.startsWith("Arrow")) return; // the browser moves it
    const target = { Home: 0, End: player.last }[event.key] ?? player.wanted + STEPS[event.key];
    if (event.key === " ") player.toggle();
    else if (Number.isNaN(target)) return;
    else player.go(target);
    event.preventDefault();
  });

  const image = h("img", { alt: "The frame, with its result drawn on it", draggable: false });
  view.watch("_jpeg", (jpeg) => {
    URL.revokeObjectURL(image.src);
    image.hidden = !jpeg.byteLength;
    if (jpeg.byteLength) image.src = URL.createObjectURL(new Blob([jpeg], { type: "image/jpeg" }));
  });
  view.signal.addEventListener("abort", () => URL.revokeObjectURL(image.src));

  const failure = h(".wb-failure", { role: "alert" });
  const side = h(".wb-side");
  view.watch("_shown", ({ caption, lines, notes, problem }) => {
    fill(failure, problem).hidden = !problem;
    const remarks = notes.map((note) => h("p.wb-muted", {}, note[0].toUpperCase() + note.slice(1)));
    fill(side, h("b", {}, caption), h("pre", {}, lines.join("\n")), remarks);
  });

  follow();
  view.body.classList.add("wb-frames");
  fill(view.body, toolbar, h(".wb-beside", {}, h(".wb-screen", {}, image, failure), side));
});
