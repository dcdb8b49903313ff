// Places for everything that shows: the browser's form of views/graph/nesting.py. An unfolded block is laid out by
// itself, and is then one cell of its parent.

import { layOut, Route } from "./layered.js";

const MARGIN = 24; // around the whole
const PADDING = 10; // inside the frame of an unfolded block
const HEADER = 16;

/**
 * Lay out a diagram, with only the blocks whose keys are in `unfolded` showing what is in them.
 * `places` has a block before what is in it. The wire of a route is the box or folded block that it comes from.
 * @param {import("./diagram.js").Diagram} diagram
 * @param {Set<number>} unfolded
 */
export function arrange(diagram, unfolded) {
  const shownAs = new Map();
  const readers = new Map();
  for (const item of diagram.showing(unfolded)) {
    readers.set(item, []);
    for (const box of item.boxes) shownAs.set(box, item);
  }
  for (const box of diagram.boxes) for (const source of box.sources) readers.get(shownAs.get(source)).push(box);
  const cells = new Map();
  const insides = new Map(); // an unfolded block's layout, and its distance from the frame's left edge
  const places = new Map();
  const routes = [];

  function cellOf(item) {
    cells.set(item, unfolded.has(item.key) ? frameOf(item) : plainCell(item));
    return cells.get(item);
  }

  function plainCell(item) {
    const entries = new Map();
    for (const box of item.boxes) for (const source of box.sources) entries.set(shownAs.get(source), null);
    entries.delete(item);
    const { width, height, label } = item.face;
    return { width, height, entries, exits: new Map([[item, 0]]), reach: label };
  }

  function frameOf(block) {
    const children = block.children.map(cellOf);
    const inside = new Set(block.boxes);
    const made = children.flatMap((cell) => [...cell.exits.keys()]);
    const leaving = made.filter((wire) => readers.get(wire).some((box) => !inside.has(box)));
    const layout = layOut(children, leaving);
    const left = Math.max(PADDING, block.record.frameWidth - Math.min(...layout.inlets.values())); // wires miss the title
    const width = Math.max(left + layout.width + PADDING, block.record.frameWidth);
    const fromMiddle = (ends) => new Map([...ends].map(([wire, x]) => [wire, left + x - width / 2]));
    const height = HEADER + layout.height + (leaving.length ? 0 : PADDING);
    insides.set(block, { layout, left });
    return { width, height, entries: fromMiddle(layout.inlets), exits: fromMiddle(layout.outlets), reach: 0 };
  }

  /** Turn places within a block, whose layout starts at (left, top), into places on the page. */
  function settle(children, layout, left, top) {
    for (const { wire, points, arrow } of layout.routes) {
      const moved = points.map(([x, y]) => [left + x, top + y]);
      routes.push(new Route(wire, moved, arrow));
    }
    for (const [wire, x] of layout.inlets) {
      routes.push(new Route(wire, [[left + x, top - HEADER]]));
      routes.at(-1).downTo(top);
    }
    for (const child of children) {
      const { x, y, width, height } = cells.get(child);
      const place = { x: left + x, y: top + y, width, height };
      const inner = insides.get(child);
      places.set(child, place);
      if (inner) settle(child.children, inner.layout, place.x + inner.left, place.y + HEADER);
    }
  }

  const whole = layOut(diagram.outermost.map(cellOf));
  settle(diagram.outermost, whole, MARGIN, MARGIN);
  return { width: whole.width + 2 * MARGIN, height: whole.height + 2 * MARGIN, places, routes };
}
