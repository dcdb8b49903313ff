// A layered layout, from top to bottom, of cells of any size: the browser's form of views/graph/layout.py, which
// explains the method. A saved picture needs it with no browser, and a page with no Python. A test holds the two equal.

const CELL_GAP = 22; // across a row
const WIRE_GAP = 14;
const STEM = 15; // the straight piece under a cell, beside which its label stands
const ARROW = 6;
const SWEEPS = 3;

/**
 * @typedef {object} Cell
 * @property {number} width
 * @property {number} height
 * @property {Map<any, number | null>} entries each wire's offset from the middle; null is anywhere on the top edge
 * @property {Map<any, number>} exits
 * @property {number} reach how far right of the middle a label extends
 * @property {number} [x] set by the layout, like `y`: the top left corner
 * @property {number} [y]
 */

/** A wire's way: a start, and three points for each cubic piece. */
export class Route {
  constructor(wire, points, arrow = false) {
    this.wire = wire;
    this.points = points;
    this.arrow = arrow;
  }

  downTo(y) {
    const { points } = this;
    const [x, top] = points.at(-1);
    if (y <= top) return;
    if (points.length > 3 && points.at(-4)[0] === x) points.length -= 3; // lengthen the last piece, which is straight
    points.push(points.at(-1), [x, y], [x, y]);
  }
}

/** A place in a row, for a cell or a passing wire. It stands at `offset` from its `column`'s x. */
class Slot {
  /** @param {Cell} [cell] */
  constructor(cell = null) {
    this.cell = cell;
    this.left = cell ? cell.width / 2 : 0;
    this.right = cell ? Math.max(cell.width / 2, cell.reach) : 0;
    this.ups = [];
    this.downs = [];
    this.index = 0;
    this.above = null; // the links that are kept vertical
    this.below = null;
    this.strand = { cells: 0 }; // shared along an unforked run
    this.column = 0;
    this.offset = 0;
    this.x = 0;
  }
}

/**
 * Place `cells`, each of which comes after those that feed it. A wire that none of them makes comes from above.
 * @param {Cell[]} cells
 * @param {any[]} outlets the wires that go out below
 */
export function layOut(cells, outlets = []) {
  const rows = rowsOf(cells, outlets);
  untangle(rows);
  straighten(rows);
  const width = spread(rows);
  const { height, routes } = route(rows);
  return {
    width,
    height,
    routes,
    inlets: new Map(rows[0].map((slot) => [slot.downs[0].wire, slot.x])),
    outlets: new Map(rows.at(-1).map((slot) => [slot.ups[0].wire, slot.x])),
  };
}

function largest(numbers, least = -Infinity) {
  return numbers.reduce((a, b) => Math.max(a, b), least);
}

function smallest(numbers) {
  return numbers.reduce((a, b) => Math.min(a, b), Infinity);
}

function mean(numbers) {
  return numbers.reduce((a, b) => a + b, 0) / numbers.length;
}

/** Order two lists of numbers by their first difference. */
function compare(a, b) {
  for (let at = 0; at < a.length; at++) if (a[at] !== b[at]) return a[at] - b[at];
  return 0;
}

/** Where `key` goes in a sorted list of keys, after any that equal it. */
function bisect(keys, key) {
  let low = 0;
  let high = keys.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (compare(key, keys[middle]) < 0) high = middle;
    else low = middle + 1;
  }
  return low;
}

function sortedBy(items, keyOf) {
  const keyed = items.map((item) => ({ item, key: keyOf(item) }));
  return keyed.sort((a, b) => compare(a.key, b.key)).map(({ item }) => item);
}

/** Each cell's row, from 1: as high as it can be, unless standing just above its readers makes wires shorter. */
function ranksOf(cells) {
  const makers = new Map();
  for (const cell of cells) for (const wire of cell.exits.keys()) makers.set(wire, cell);
  const ranks = new Map();
  const readers = new Map(cells.map((cell) => [cell, []]));
  const rankOf = (cell) => ranks.get(cell);
  for (const cell of cells) {
    const sources = [...cell.entries.keys()].map((wire) => makers.get(wire)).filter(Boolean);
    ranks.set(cell, 1 + largest(sources.map(rankOf), 0));
    for (const source of sources) readers.get(source).push(cell);
  }
  for (const cell of cells.toReversed()) {
    if (!cell.entries.size && readers.get(cell).length) ranks.set(cell, smallest(readers.get(cell).map(rankOf)) - 1);
  }
  return ranks;
}

/** The slots, linked from row to row. The first and last rows hold only the wires that come in and go out. */
function rowsOf(cells, outlets) {
  const ranks = ranksOf(cells);
  const rows = Array.from({ length: largest([...ranks.values()], 0) + 2 }, () => []);
  const trunks = new Map(); // for each wire, the row where it starts and its slots from there

  function join(wire, lower, rank) {
    if (!trunks.has(wire)) {
      rows[0].push(new Slot());
      trunks.set(wire, { first: 0, slots: [rows[0].at(-1)] });
    }
    const { first, slots } = trunks.get(wire);
    while (first + slots.length < rank) {
      const passing = new Slot();
      rows[first + slots.length].unshift(passing);
      connect(wire, slots.at(-1), passing);
      slots.push(passing);
    }
    connect(wire, slots[rank - 1 - first], lower);
  }

  for (const [cell, rank] of ranks) {
    const slot = new Slot(cell);
    rows[rank].push(slot);
    for (const wire of cell.entries.keys()) join(wire, slot, rank);
    for (const wire of cell.exits.keys()) trunks.set(wire, { first: rank, slots: [slot] });
  }
  for (const wire of outlets) {
    const slot = new Slot();
    rows.at(-1).push(slot);
    join(wire, slot, rows.length - 1);
  }
  return rows;
}

/** A link is a wire's way across one gap, between offsets from the middles of two slots. */
function connect(wire, upper, lower) {
  const link = { wire, upper, lower, start: upper.cell?.exits.get(wire) ?? 0, end: lower.cell?.entries.get(wire) ?? 0 };
  upper.downs.push(link);
  lower.ups.push(link);
}

/** Where a link stands in the order of the row above it, and of the row below. */
function positions({ upper, lower, start, end }) {
  return [upper.index + start / (2 * upper.left + 1), lower.index + end / (2 * lower.left + 1)];
}

function linksUnder(row) {
  return row.flatMap((slot) => slot.downs);
}

/** Sort each row by where its slots' neighbours are, down and up in turn, and keep the order that crosses least. */
function untangle(rows) {
  const number = (row) => {
    for (const [index, slot] of row.entries()) slot.index = index;
  };
  rows.forEach(number);
  const crowded = rows.filter((row) => row.length > 1);
  let best = [];
  let fewest = Infinity;
  for (let sweep = 0; sweep <= 2 * SWEEPS && fewest > 0; sweep++) {
    const downwards = sweep % 2 === 0;
    const links = (slot) => (downwards ? slot.ups : slot.downs);
    const middle = (slot) => [mean(links(slot).map((link) => positions(link)[downwards ? 0 : 1]))];
    for (const row of downwards ? crowded : crowded.toReversed()) {
      const tied = row.filter((slot) => links(slot).length); // the others keep their places
      for (const [at, slot] of sortedBy(tied, middle).entries()) row[tied[at].index] = slot;
      number(row);
    }
    const count = downwards ? rows.reduce((sum, row) => sum + crossings(row), 0) : Infinity;
    if (count < fewest) {
      best = crowded.map((row) => [...row]);
      fewest = count;
    }
  }
  for (const [at, row] of crowded.entries()) {
    row.splice(0, row.length, ...best[at]);
    number(row);
  }
}

/** In the gap under a row. */
function crossings(row) {
  const ends = [];
  let count = 0;
  for (const [, end] of linksUnder(row).map(positions).sort(compare)) {
    const at = bisect(ends, [end]);
    count += ends.length - at;
    ends.splice(at, 0, [end]);
  }
  return count;
}

/** Choose links to keep vertical, no two of which cross: trunks, then plain chains, then each fork's main branch. */
function straighten(rows) {
  const gaps = rows.map((row) => ({ links: linksUnder(row), taken: [] }));
  const isFree = (link) => !link.upper.below && !link.lower.above;

  function keep(link, taken) {
    const pair = [link.upper.index, link.lower.index];
    const at = bisect(taken, pair);
    const crosses = (at > 0 && taken[at - 1][1] > pair[1]) || (at < taken.length && taken[at][1] < pair[1]);
    if (crosses || !isFree(link)) return;
    link.upper.below = link;
    link.lower.above = link;
    taken.splice(at, 0, pair);
  }

  for (const { links, taken } of gaps) {
    for (const link of links) {
      const { upper, lower } = link;
      if (!upper.cell && !lower.cell && upper.ups.length && lower.downs.length) keep(link, taken);
    }
    for (const link of links) if (link.upper.downs.length === 1 && link.lower.ups.length === 1) keep(link, taken);
    for (const link of links) if (link.lower.above === link) link.lower.strand = link.upper.strand;
    for (const slot of new Set(links.map((link) => link.lower))) if (slot.cell) slot.strand.cells++;
  }

  const offCentre = (slot, fellows) => Math.floor(Math.abs(slot.index - mean(fellows.map(({ index }) => index))));
  function preference({ upper, lower }) {
    const readers = upper.downs.map((link) => link.lower);
    const sources = lower.ups.map((link) => link.upper);
    const isBare = upper.strand.cells === 0 || lower.strand.cells === 0;
    const distance = offCentre(lower, readers) + offCentre(upper, sources);
    return [Number(isBare), distance, -(upper.strand.cells + lower.strand.cells)];
  }
  for (const { links, taken } of gaps) {
    for (const link of sortedBy(links.filter(isFree), preference)) keep(link, taken);
  }
}

/** Give each slot its x, and return the width. Slots joined by vertical links move as one column. */
function spread(rows) {
  const slots = rows.flat();
  const columns = []; // each with its least distance to columns on either side, and where bent links would be straight
  for (const slot of slots) {
    const link = slot.above;
    if (!link) columns.push({ x: 0, lefts: new Map(), rights: new Map(), pulls: [] });
    slot.column = link ? link.upper.column : columns.at(-1);
    slot.offset = link ? link.upper.offset + link.start - link.end : 0;
  }
  for (const row of rows) {
    for (let at = 1; at < row.length; at++) {
      const a = row[at - 1];
      const b = row[at];
      const needed = a.offset + a.right + (a.cell && b.cell ? CELL_GAP : WIRE_GAP) + b.left - b.offset;
      const distance = Math.max(needed, b.column.lefts.get(a.column) ?? -Infinity);
      b.column.lefts.set(a.column, distance);
      a.column.rights.set(b.column, distance);
    }
  }
  for (const { upper, lower, start, end } of linksUnder(slots)) {
    if (upper.column === lower.column) continue;
    const shift = upper.offset + start - lower.offset - end;
    lower.column.pulls.push([upper.column, shift]);
    upper.column.pulls.push([lower.column, -shift]);
  }

  const leftmost = (column) => largest([...column.lefts].map(([other, distance]) => other.x + distance));
  const rightmost = (column) => smallest([...column.rights].map(([other, distance]) => other.x - distance));
  const order = fromLeftToRight(columns);
  for (const column of order) column.x = column.lefts.size ? leftmost(column) : 0;
  const thereAndBack = [...order.toReversed(), ...order].filter((column) => column.pulls.length);
  for (let sweep = 0; sweep < 2 * SWEEPS; sweep++) {
    for (const column of thereAndBack) {
      const wanted = mean(column.pulls.map(([other, shift]) => other.x + shift));
      column.x = Math.max(leftmost(column), Math.min(rightmost(column), wanted));
    }
  }
  const edge = smallest(slots.map((slot) => slot.column.x + slot.offset - slot.left));
  for (const slot of slots) slot.x = slot.column.x + slot.offset - edge;
  const rightEdges = slots.map((slot) => slot.x + slot.right);
  return largest(rightEdges, 0);
}

/** Each column after those on its left, in the order that Python's `TopologicalSorter` gives. */
function fromLeftToRight(columns) {
  const mentioned = new Set(columns.flatMap((column) => [column, ...column.lefts.keys()]));
  const waiting = new Map(columns.map((column) => [column, column.lefts.size]));
  const followers = new Map(columns.map((column) => [column, []]));
  for (const column of columns) for (const left of column.lefts.keys()) followers.get(left).push(column);
  const order = [...mentioned].filter((column) => !column.lefts.size);
  for (const column of order) {
    for (const follower of followers.get(column)) {
      waiting.set(follower, waiting.get(follower) - 1);
      if (!waiting.get(follower)) order.push(follower);
    }
  }
  return order;
}

/** Give each cell its place, and return the height and the wires' ways. */
function route(rows) {
  const routes = [];
  const arriving = new Map();
  let top = 0;
  for (const row of rows.slice(0, -1)) {
    const filled = row.filter((slot) => slot.cell);
    for (const slot of filled) {
      slot.cell.x = slot.x - slot.left;
      slot.cell.y = top;
    }
    const links = linksUnder(row).map((link) => ({ link, start: link.upper.x + link.start, end: arrival(link) }));
    const bends = links.map(({ start, end }) => Math.abs(end - start));
    const heights = filled.map(({ cell }) => cell.height);
    const bend = largest(bends, 0);
    const turn = top + largest(heights, 0) + (filled.some(({ cell }) => cell.reach) ? STEM : 0);
    const landing = turn + (bend < 1 ? 4 : Math.min(14 + bend / 7, 70));
    const bottom = landing + (links.length ? ARROW : 0);
    for (const { link, start, end } of links) {
      const { wire, upper, lower } = link;
      let way = arriving.get(upper);
      arriving.delete(upper);
      if (!way) {
        // It starts at a cell, at the top edge, or where it leaves its trunk.
        way = new Route(wire, [[start, upper.cell ? top + upper.cell.height : turn]]);
        routes.push(way);
      }
      if (Math.abs(end - start) > 0.01) {
        const handle = (landing - turn) * 0.3;
        way.downTo(turn);
        way.points.push([start, landing - handle], [end, turn + handle], [end, landing]);
      }
      way.downTo(bottom);
      if (lower.cell) way.arrow = lower.cell.entries.get(wire) === null;
      else arriving.set(lower, way);
    }
    top = bottom;
  }
  return { height: top, routes };
}

/** The x at which a link ends. Several that reach one cell fan out over its top edge, in the order they come. */
function arrival({ wire, upper, lower, start, end }) {
  if (lower.cell?.entries.get(wire) !== null || lower.ups.length === 1) return lower.x + end;
  const room = Math.max(lower.left - 8, 1);
  return lower.x + room * Math.tanh((upper.x + start - lower.x) / (room + 110));
}
