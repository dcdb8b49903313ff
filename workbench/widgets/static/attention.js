import { all, closest, fill, h, widget } from "./base.js";
import { Gaze } from "./gaze.js";
import { dropDown, picture, rebuild, reportSize } from "./redrawn.js";

const MARKER = "#4de3ff";
const STEPS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

/** As `_figures` in views/attention.py words it. */
function figures({ peak, elsewhere }) {
  const rest = elsewhere >= 0.005 ? ` · ${Math.round(100 * elsewhere)}% goes to tokens that are no patches` : "";
  return `${Number((100 * peak).toPrecision(2))}% of its attention${rest}`;
}

/** The query that the traits name. `_query` in attention.py does the same. */
function chosenQuery(view, gaze) {
  const tokens = view.get("_layout").tokens.map(([token]) => token);
  const point = view.get("point");
  if (gaze.queryGrid && (point || !tokens.length)) return gaze.queryAt(point ?? [0.5, 0.5]);
  return tokens.includes(view.get("token")) ? view.get("token") : tokens[0];
}

/** The part of a frame that a grid covers: [x, y, width, height]. */
function cover([x, y, width, height], { top, bottom, left, right }) {
  return [x + left * width, y + top * height, (right - left) * width, (bottom - top) * height];
}

/** Paint a look in each frame, and the outline of the patch that is looking. */
function paint(context, gaze, frames, looks, patch) {
  const cells = new OffscreenCanvas(gaze.keyGrid.columns, gaze.keyGrid.rows);
  for (const [at, frame] of frames.entries()) {
    context.save();
    context.beginPath();
    context.rect(...frame);
    context.clip();
    cells.getContext("2d").putImageData(gaze.pixels(looks[at]), 0, 0);
    context.imageSmoothingEnabled = false;
    context.drawImage(cells, ...cover(frame, gaze.keyGrid));
    if (patch) {
      const [x, y, width, height] = cover(frame, gaze.queryGrid);
      const [across, down] = [width / gaze.queryGrid.columns, height / gaze.queryGrid.rows];
      context.strokeStyle = MARKER;
      context.lineWidth = at ? 1 : 2;
      context.strokeRect(x + patch[1] * across, y + patch[0] * down, across, down);
    }
    context.restore();
  }
}

function controls(view, gaze) {
  const layers = view.get("_layers").map((name, at) => [at, `${at} · ${name}`]);
  const showLayer = (to) => view.set("layer", to);
  const layer = view.needsAnswer(dropDown("Layer", view.get("layer"), layers, showLayer));
  if (!gaze) return layer;
  const heads = [[null, "mean"], ...Array.from({ length: gaze.heads }, (_, head) => [head, head])];
  const { tokens } = view.get("_layout");
  const query = chosenQuery(view, gaze);
  const choose = (token) => view.update({ token, point: token === null ? [0.5, 0.5] : null });
  const queries = gaze.queryGrid ? [[null, "A patch"], ...tokens] : tokens;
  return [
    layer,
    gaze.heads > 1 && dropDown("Head", view.get("head"), heads, (to) => view.set("head", to)),
    tokens.length > 0 && dropDown("Query", gaze.patchOf(query) ? null : query, queries, choose),
  ];
}

export default widget((view) => {
  let gaze = null;
  let pointed = null; // the query under the pointer, which shows in place of the chosen one
  let sent;
  const canvas = h("canvas");
  const overlay = picture(view, "_overlay");
  const board = h(".wb-gazing", { tabIndex: 0, role: "application", "aria-label": "Arrow keys move the patch" });
  fill(board, picture(view, "_ground"), canvas, overlay);

  /** Several traits change at once, and are heard of in no fixed order, so each listener asks for the latest. */
  function currentGaze() {
    if (sent !== view.get("_gaze")) {
      sent = view.get("_gaze");
      gaze = sent.heads ? new Gaze(sent) : null;
      pointed = null;
    }
    return gaze;
  }

  function draw() {
    const svg = overlay.querySelector("svg");
    if (!currentGaze() || !svg) return;
    const query = pointed ?? chosenQuery(view, gaze);
    if (!gaze.has(query)) return; // Python is sending it
    const { frames, tokens } = view.get("_layout");
    const looks = gaze.looks(query);
    const chosen = looks[(view.get("head") ?? -1) + 1] ?? looks[0];
    const patch = gaze.patchOf(query);
    const { width, height } = svg.viewBox.baseVal;
    canvas.width = Math.round(width * devicePixelRatio);
    canvas.height = Math.round(height * devicePixelRatio);
    const context = canvas.getContext("2d");
    context.scale(canvas.width / width, canvas.height / height);
    paint(context, gaze, frames, [chosen, ...looks], patch);
    const who = patch ? `Patch at row ${patch[0]}, column ${patch[1]}` : new Map(tokens).get(query);
    const hint = document.createElementNS(svg.namespaceURI, "tspan");
    fill(hint, gaze.queryGrid && !patch && ` · ${gaze.count > 1 ? "point at" : "click"} a patch`);
    fill(svg.querySelector(".wb-who"), who, hint);
    fill(svg.querySelector(".wb-figures"), figures(chosen));
    for (const box of all(svg, '[data-key^="token:"]')) {
      box.classList.toggle("wb-looking", box.dataset.key === `token:${query}`);
    }
  }

  /** The traits that a click at the pointer would set. */
  function choiceAt(event) {
    const [kind, number] = closest(event, "[data-key]")?.dataset.key.split(":") ?? [];
    if (kind === "head") return { head: Number(number) < 0 ? null : Number(number) };
    if (kind === "token") return { token: Number(number), point: null };
    const toScene = overlay.querySelector("svg").getScreenCTM().inverse();
    const at = new DOMPoint(event.clientX, event.clientY).matrixTransform(toScene);
    const [x, y, width, height] = view.get("_layout").frames[0];
    const point = [(at.x - x) / width, (at.y - y) / height];
    return gaze.queryGrid && point.every((part) => part >= 0 && part <= 1) ? { point, token: null } : {};
  }

  function pointAt(query) {
    const next = query != null && gaze?.has(query) ? query : null;
    if (next === pointed) return;
    pointed = next;
    draw();
  }

  board.onpointermove = (event) => {
    const { point, token } = choiceAt(event);
    board.style.cursor = point ? "crosshair" : "";
    pointAt(point ? gaze.queryAt(point) : token);
  };
  board.onpointerleave = () => pointAt(null);
  board.onpointerdown = (event) => void (event.button === 0 && view.update(choiceAt(event)));
  board.onkeydown = (event) => {
    const step = STEPS[event.key];
    if (!step || !gaze.queryGrid) return;
    event.preventDefault();
    const [row, column] = gaze.patchAt(view.get("point") ?? [0.5, 0.5]);
    pointed = null;
    view.update({ point: gaze.middleOf([row + step[0], column + step[1]]), token: null });
  };

  const traits = "_gaze _layout _layers layer head point token";
  const toolbar = rebuild(view, h(".wb-toolbar"), traits, () => controls(view, currentGaze()));
  const note = h(".wb-unplaced.wb-muted", {}, "No grid is known for this layer's keys. A row is a query.");
  const unplaced = h("div", {}, note, view.embed("matrix"));
  const page = h(".wb-scroll", {}, board, unplaced);
  view.watch(`${traits} _overlay matrix`, () => {
    board.hidden = !currentGaze();
    unplaced.hidden = Boolean(gaze) || !view.get("matrix");
    draw();
  });
  fill(view.body, toolbar, page).classList.add("wb-attention");
  reportSize(view, page, 280);
});
