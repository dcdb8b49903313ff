// One layer's attention, as `_for_browser` in attention.py sends it. A query is `window * queries + index`.

import { typed } from "./base.js";

export class Gaze {
  constructor(sent) {
    this.heads = sent.heads;
    this.queries = sent.queries;
    this.keys = sent.keys;
    this.first = sent.first;
    this.queryGrid = sent.queryGrid;
    this.keyGrid = sent.keyGrid;
    this.queryCells = typed(sent.queryCells, Int32Array);
    this.keyCells = typed(sent.keyCells, Int32Array);
    this.levels = typed(sent.levels, Uint8Array);
    this.peaks = typed(sent.peaks, Float32Array);
    this.elsewhere = typed(sent.elsewhere, Float32Array);
    this.colours = typed(sent.colours, Uint32Array);
    this.count = this.peaks.length / this.heads; // of the queries that were sent
  }

  has(query) {
    return query >= this.first && query < this.first + this.count;
  }

  /** The row and column of the patch nearest to a point, which is in fractions of the picture. */
  patchAt([x, y]) {
    const { rows, columns, top, bottom, left, right } = this.queryGrid;
    const index = (part, count) => Math.min(Math.max(Math.floor(part * count), 0), count - 1);
    return [index((y - top) / (bottom - top), rows), index((x - left) / (right - left), columns)];
  }

  /** The point in the middle of a patch, or the nearest one within the picture. */
  middleOf([row, column]) {
    const { rows, columns, top, bottom, left, right } = this.queryGrid;
    const point = [left + ((column + 0.5) / columns) * (right - left), top + ((row + 0.5) / rows) * (bottom - top)];
    return point.map((part) => Math.min(Math.max(part, 0), 1));
  }

  queryAt(point) {
    const [row, column] = this.patchAt(point);
    return this.queryCells.indexOf(row * this.queryGrid.columns + column);
  }

  /** A query's row and column, or null if it is no patch. */
  patchOf(query) {
    const cell = this.queryCells[query];
    return cell < 0 ? null : [Math.floor(cell / this.queryGrid.columns), cell % this.queryGrid.columns];
  }

  /** Where a query looks: first by the mean of the heads, then by each. `cells` has a weight for each key's cell. */
  looks(query) {
    const size = this.keyGrid.rows * this.keyGrid.columns;
    const firstKey = Math.floor(query / this.queries) * this.keys;
    const mean = { cells: new Float32Array(size), elsewhere: 0 };
    const looks = [mean];
    for (let head = 0; head < this.heads; head++) {
      const row = head * this.count + query - this.first;
      const cells = new Float32Array(size);
      for (let key = 0; key < this.keys; key++) {
        const cell = this.keyCells[firstKey + key];
        if (cell < 0) continue;
        const weight = (this.levels[row * this.keys + key] / 255) ** 2 * this.peaks[row];
        cells[cell] += weight;
        mean.cells[cell] += weight / this.heads;
      }
      mean.elsewhere += this.elsewhere[row] / this.heads;
      looks.push({ cells, elsewhere: this.elsewhere[row] });
    }
    return looks.map((look) => ({ ...look, peak: look.cells.reduce((a, b) => Math.max(a, b)) }));
  }

  /** One of `looks` in the colours of heat, with a pixel for each cell. */
  pixels({ cells, peak }) {
    const colours = Uint32Array.from(cells, (weight) => this.colours[Math.round(255 * Math.sqrt(weight / peak)) || 0]);
    return new ImageData(new Uint8ClampedArray(colours.buffer), this.keyGrid.columns);
  }
}
