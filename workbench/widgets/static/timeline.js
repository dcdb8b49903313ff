import { h, typed } from "./base.js";
import { neighbour } from "./search.js";

/** Three figures and a unit, as `quantity` in wording.py. */
function duration(ns) {
  const [unit, name] = timeUnit(ns / 0.9995);
  return `${unit === 1 ? Math.round(ns) : (ns / unit).toPrecision(3)} ${name}`;
}

/** @returns {any[]} the size in nanoseconds and the name of a unit that suits `ns` */
function timeUnit(ns) {
  return (
    [
      [1e9, "s"],
      [1e6, "ms"],
      [1e3, "µs"],
    ].find(([unit]) => ns >= unit) ?? [1, "ns"]
  );
}

/** Whether an item does work of the node or the module with this name. */
function serves(item, name) {
  return item.nodes.includes(name) || item.modules.includes(name);
}

/** The lanes of views/profile/lanes.py on a canvas. Zooming and hovering never wait for Python. */
export class Timeline {
  constructor(view) {
    const help = "Timeline. W and S zoom, A and D pan, the arrow keys step, F frames the selection, 0 shows it all.";
    this.canvas = h("canvas.wb-timeline", { tabIndex: 0, role: "application", "aria-label": help });
    this.view = view;
    this.query = "";
    this.picked = null; // the item that was last clicked, which says which of a node's steps is meant
    this.onChange = () => {};
    this.low = 0;
    this.high = 1;
    view.watch("_lanes", (data) => {
      this.data = data;
      this.picked = null;
      this.lanes = data.lanes.map((lane) => ({ ...lane, slices: this.unpack(typed(lane.slices, Float64Array)) }));
      const labelled = this.lanes.filter((lane) => lane.labelled).flatMap((lane) => lane.slices);
      this.steps = labelled.filter((slice) => !slice.waiting);
      this.canvas.style.height = `${data.height}px`;
      this.search(this.query);
    });
    view.watch("_lanes window", (data, window) => {
      [this.low, this.high] = window ?? [0, data.end];
      this.repaint();
    });
    view.watch("selected", () => this.reveal());
    view.onRepaint(this.canvas, () => this.paint());
    this.canvas.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    this.canvas.onpointerdown = (event) => event.button === 0 && this.press(event);
    this.canvas.onpointermove = (event) => (this.pressed ? this.drag(event) : this.hover(event));
    this.canvas.onpointerup = (event) => this.release(event);
    this.canvas.onpointercancel = () => (this.pressed = null);
    this.canvas.onpointerleave = () => this.hover();
    this.canvas.ondblclick = (event) => this.frame([this.at(event)?.slice].filter(Boolean));
    this.canvas.onkeydown = (event) => this.key(event);
  }

  unpack(numbers) {
    return Array.from({ length: numbers.length / 4 }, (_, at) => {
      const [start, length, item, waiting] = numbers.subarray(4 * at, 4 * at + 4);
      return { start, end: start + length, item: this.data.items[item], waiting };
    });
  }

  get room() {
    return this.canvas.clientWidth - this.data.gutter - this.data.margin;
  }

  get selection() {
    return this.steps.filter(({ item }) => serves(item, this.view.get("selected")));
  }

  /** The items to describe: a selected module, the one that was clicked, or else the longest in each profile. */
  get described() {
    const modules = this.data.items.filter((item) => item.is_module && serves(item, this.view.get("selected")));
    if (modules.length) return modules;
    const chosen = this.selection.toSorted((a, b) => b.end - b.start - (a.end - a.start)).map(({ item }) => item);
    const { picked } = this;
    const isCurrent = picked && (chosen.includes(picked) || (!picked.nodes.length && !chosen.length));
    const items = isCurrent ? [picked, ...chosen] : chosen;
    const sides = [...new Set(items.map(({ side }) => side))].sort();
    return sides.map((side) => items.find((item) => item.side === side));
  }

  /** Where the selection is among the matches of the search, or -1. */
  get position() {
    const { described } = this;
    const picked = described.includes(this.picked) ? this.matches.indexOf(this.picked) : -1;
    return picked >= 0 ? picked : this.matches.findIndex((item) => described.includes(item));
  }

  pick(item) {
    this.picked = item;
    this.view.set("selected", item?.nodes[0] ?? null);
    this.reveal();
  }

  timeAt(event) {
    return this.low + ((event.offsetX - this.data.gutter) / this.room) * (this.high - this.low);
  }

  /** The slice under the pointer, or one too thin to hit that is within two pixels. */
  at(event) {
    const lane = this.lanes.find(({ top, height }) => event.offsetY >= top - 1 && event.offsetY <= top + height + 1);
    const time = this.timeAt(event);
    const within = (slack) => lane?.slices.find(({ start, end }) => start - slack <= time && time <= end + slack);
    const slice =
      event.offsetX >= this.data.gutter - 2 && (within(0) ?? within((2 * (this.high - this.low)) / this.room));
    return slice ? { lane, slice } : null;
  }

  isBetweenSteps(event) {
    const lane = this.lanes.find(({ top, height }) => event.offsetY >= top && event.offsetY <= top + height);
    return lane?.labelled && !lane.is_inner && event.offsetX >= this.data.gutter && this.timeAt(event) < lane.run_ns;
  }

  /** Show a stretch of the run, and tell Python once it has stopped changing. */
  show(low, high) {
    const span = Math.min(Math.max(high - low, 20), this.data.end);
    this.low = Math.min(Math.max(low, 0), this.data.end - span);
    this.high = this.low + span;
    this.repaint();
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.view.set("window", span < this.data.end ? [this.low, this.high] : null), 200);
  }

  zoom(factor, about = (this.low + this.high) / 2) {
    factor = Math.min(factor, (this.high - this.low) / 20);
    this.show(about - (about - this.low) / factor, about + (this.high - about) / factor);
  }

  pan(part) {
    const shift = part * (this.high - this.low);
    this.show(this.low + shift, this.high + shift);
  }

  /** Fill the view with some slices; with none, show the whole run. */
  frame(slices) {
    if (!slices.length) return this.show(0, this.data.end);
    const [low, high] = [Math.min(...slices.map(({ start }) => start)), Math.max(...slices.map(({ end }) => end))];
    this.show(low - (high - low) / 3, high + (high - low) / 3);
  }

  reveal() {
    const items = this.described;
    const wanted = items.includes(this.picked) ? [this.picked] : items;
    const chosen = items[0]?.is_module ? this.selection : this.steps.filter(({ item }) => wanted.includes(item));
    if (chosen.length && !chosen.some(({ start, end }) => end > this.low && start < this.high)) {
      this.pan((chosen[0].start + chosen[0].end - this.low - this.high) / 2 / (this.high - this.low));
    }
    this.repaint();
    this.onChange();
  }

  /** Select the next step that matches the search, or the one before. */
  step(direction) {
    if (this.matches.length) this.pick(this.matches[neighbour(this.position, direction, this.matches.length)]);
  }

  search(query) {
    const holds = (text) => text.toLowerCase().includes(query);
    this.query = query;
    const found = this.data.items.filter(({ words, nodes, modules }) => [words, ...nodes, ...modules].some(holds));
    const named = found.filter((item) => item.is_module && item.label.toLowerCase() === query);
    this.matches = [...named, ...found.filter((item) => !item.is_module)];
    this.matching = new Set(found);
    this.repaint();
    this.onChange();
  }

  key(event) {
    const about = this.pointerTime;
    const action = {
      w: () => this.zoom(1.5, about),
      s: () => this.zoom(1 / 1.5, about),
      a: () => this.pan(-0.15),
      d: () => this.pan(0.15),
      f: () => this.frame(this.selection),
      0: () => this.frame([]),
      escape: this.described.length > 0 && (() => this.pick(null)),
      arrowleft: () => this.step(-1),
      arrowright: () => this.step(1),
    }[event.key.toLowerCase()];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    event.stopPropagation();
    action();
  }

  /** The plain wheel zooms only once the timeline has the focus, so that it never traps someone who is scrolling by. */
  wheel(event) {
    if (!event.ctrlKey && !event.metaKey && document.activeElement !== this.canvas) return;
    event.preventDefault();
    const unit = event.deltaMode ? 20 : 1;
    if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.pan((event.deltaX * unit) / this.room);
    else this.zoom(Math.exp(-Math.max(-40, Math.min(40, event.deltaY * unit)) / 120), this.timeAt(event));
  }

  /** Dragging pans. On the axis, or with Shift, it measures a stretch and then zooms to it. */
  press(event) {
    const measuring = event.shiftKey || event.offsetY < this.data.axis;
    this.pressed = { x: event.offsetX, time: this.timeAt(event), measuring, moved: false };
    this.canvas.setPointerCapture(event.pointerId);
  }

  drag(event) {
    const { pressed } = this;
    pressed.moved ||= Math.abs(event.offsetX - pressed.x) > 4;
    if (!pressed.moved) return;
    const time = this.timeAt(event);
    if (pressed.measuring) pressed.range = [Math.min(pressed.time, time), Math.max(pressed.time, time)];
    else this.pan((pressed.time - time) / (this.high - this.low));
    this.view.tip(event, pressed.range && duration(pressed.range[1] - pressed.range[0]));
    this.repaint();
  }

  release(event) {
    const { pressed } = this;
    this.pressed = null;
    if (pressed?.range) this.show(...pressed.range);
    else if (pressed && !pressed.moved) this.pick(this.at(event)?.slice.item ?? null);
  }

  hover(event) {
    const { lane, slice } = (event && this.at(event)) ?? {};
    this.pointerTime = event && this.timeAt(event);
    this.canvas.style.cursor = slice ? "pointer" : event?.offsetY < this.data.axis ? "col-resize" : "grab";
    if (slice) {
      const doing = lane.labelled || lane.of_modules ? "" : `${lane.title} ${slice.waiting ? "waited" : "worked"} for `;
      const share = `${((100 * (slice.end - slice.start)) / lane.run_ns).toFixed(1)}% of this run`;
      const { label, kind, side, figures, facts } = slice.item;
      const title = side ? `${side}: ${label}` : label;
      const time = `${doing}${duration(slice.end - slice.start)} (${share})`;
      // In a low pane, a tall tip would cover the very bar that it is about.
      const lines = this.view.get("_is_strip") ? [title, time] : [title, kind, time, figures, facts];
      this.view.tip(event, lines.join("\n"));
    } else if (event && this.isBetweenSteps(event)) {
      this.view.tip(event, "(between steps)\nPython, or waiting for a thread to wake");
    } else this.view.tip();
    if (this.hovered !== slice?.item) this.repaint();
    this.hovered = slice?.item;
  }

  repaint() {
    this.request ??= requestAnimationFrame(() => this.paint());
  }

  paint() {
    this.request = null;
    const { canvas, data, room, low, high } = this;
    if (room <= 0) return;
    [canvas.width, canvas.height] = [canvas.clientWidth * devicePixelRatio, data.height * devicePixelRatio];
    const pen = canvas.getContext("2d");
    const colours = {};
    const colour = (name) => (colours[name] ??= this.view.colour(name));
    const font = (weight) => `${weight} ${data.font}px ${getComputedStyle(canvas).fontFamily}`;
    const x = (time) => Math.min(Math.max(((time - low) / (high - low)) * room, 0), room);
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, { textBaseline: "middle", fillStyle: colour("muted") });
    for (const { title, top, height, labelled } of this.lanes) {
      pen.font = font(labelled ? "bold" : "normal");
      pen.fillText(title, data.margin, top + height / 2);
    }
    pen.font = font("normal");
    pen.translate(data.gutter, 0);
    this.paintAxis(pen, x, colour);
    for (const lane of this.lanes) this.paintLane(pen, lane, x, colour);
    if (this.pressed?.range) {
      const [left, right] = this.pressed.range.map(x);
      Object.assign(pen, { fillStyle: colour("accent"), globalAlpha: 0.25 });
      pen.fillRect(left, 0, right - left, data.height);
    }
  }

  paintAxis(pen, x, colour) {
    const { data, room, low, high } = this;
    const rough = Math.max(((high - low) * data.tick_pitch) / room, 1);
    const step = [1, 2, 5, 10]
      .map((factor) => factor * 10 ** Math.floor(Math.log10(rough)))
      .find((size) => size >= rough);
    const [unit, name] = timeUnit(high);
    for (let time = Math.ceil(low / step) * step; time <= high; time += step) {
      pen.fillStyle = colour("grid");
      pen.fillRect(Math.round(x(time)), data.axis - data.tick_height, 1, data.height);
      pen.fillStyle = colour("muted");
      const label = `${+(time / unit).toPrecision(10)} ${name}`;
      if (x(time) < room - data.tick_label)
        pen.fillText(label, x(time) + data.padding, data.axis - data.tick_height / 2);
    }
    if (high - low >= data.end) return;
    pen.fillStyle = colour("grid"); // where the view lies in the whole run
    pen.fillRect(0, 1, room, 4);
    pen.fillStyle = colour("accent");
    pen.fillRect((low / data.end) * room, 1, Math.max(((high - low) / data.end) * room, 3), 4);
  }

  paintLane(pen, { slices, top, height, labelled, of_modules }, x, colour) {
    const [selected, outlined] = [this.view.get("selected"), []];
    const g = this.data;
    let drawn = -1;
    let joins = false; // neighbouring steps of a selected module have one outline
    for (const slice of slices) {
      if (slice.end <= this.low || slice.start >= this.high) continue;
      const { item } = slice;
      const [left, right] = [x(slice.start), x(slice.end)];
      const span = Math.max(right - left - Number(right - left > g.least_gapped), g.least_bar);
      const isChosen = serves(item, selected) || (item === this.picked && !item.nodes.length && !selected);
      if ((labelled || of_modules) && isChosen) {
        const start = joins ? outlined.pop()[0] : left - 1;
        outlined.push([start, top - 1, left + span + 1 - start, height + 2, 3]);
        joins = item.modules.includes(selected);
      } else if (!slice.waiting) joins = false;
      if (slice.waiting ? right - left < g.least_wait : right <= drawn) continue; // many slices may share a pixel
      pen.globalAlpha = this.query && !this.matching.has(item) ? 0.18 : item === this.hovered ? 0.75 : 1;
      pen.fillStyle = colour(slice.waiting ? "border" : item.colour);
      if (slice.waiting) {
        pen.fillRect(left, top + (height - g.wait_height) / 2, span, g.wait_height);
        continue;
      }
      pen.beginPath();
      pen.roundRect(left, top, span, height, span > g.least_rounded ? 2 : 0);
      pen.fill();
      drawn = left + span;
      pen.fillStyle = colour(`on-${item.colour}`);
      const [start, room] = [left + g.padding, span - 2 * g.padding];
      const shortName = () => this.shorten(pen, item.label, room, (keep) => `…${item.label.slice(-keep)}`);
      if (labelled && span > g.least_labelled) {
        const kind = this.shorten(pen, item.kind, room, (keep) => `${item.kind.slice(0, keep)}…`);
        pen.fillText(kind, start, top + g.lines[0]);
        pen.globalAlpha *= 0.8;
        pen.fillText(shortName(), start, top + g.lines[1]);
      } else if (of_modules) {
        if (span > g.least_labelled) pen.fillText(shortName(), start, top + height / 2);
      } else if (span > g.tick_label && height > g.font + 1) {
        pen.fillText(duration(slice.end - slice.start), start, top + height / 2);
      }
    }
    Object.assign(pen, { globalAlpha: 1, strokeStyle: colour("ink"), lineWidth: 2 });
    pen.beginPath();
    for (const box of outlined) pen.roundRect(...box);
    pen.stroke();
  }

  /** `cutTo(count)` gives the text with that many characters left. */
  shorten(pen, text, room, cutTo) {
    let cut = text;
    for (
      let keep = Math.min(text.length, Math.floor(room / 3));
      pen.measureText(cut).width > room && keep > 0;
      keep--
    ) {
      cut = cutTo(keep);
    }
    return cut;
  }
}
