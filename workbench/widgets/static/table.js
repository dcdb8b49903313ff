import { fill, h } from "./base.js";
import { copy, copyButton } from "./copy.js";
import { matchCount, neighbour, searchBox } from "./search.js";

const ROW_HEIGHT = 24;

/**
 * The table in the trait `_table` (see table.py), sorted by the trait `order`. Sorting, searching and selecting need no
 * Python, and only the rows in view exist, so thousands are no slower than ten.
 */
export class SortableTable {
  /** A row stands for a list of `keys`, by default its nodes, and is chosen if the trait `linked` is one of them. */
  constructor(view, { visibleRows = 11, linked = "selected", keys = (row) => row.nodes } = {}) {
    this.view = view;
    this.linked = linked;
    this.keys = keys;
    this.query = "";
    this.current = null; // of several rows that hold the selection, the one that the user came to
    this.onCount = () => {};
    this.head = h(".wb-head", { role: "row" });
    this.body = h(".wb-rows");
    this.foot = h(".wb-total", { role: "row" });
    this.element = h(".wb-table", { role: "table", tabIndex: 0 }, this.head, this.body, this.foot);
    this.element.style.setProperty("--tallest", `${(visibleRows + 2) * ROW_HEIGHT + 12}px`);
    this.element.onscroll = () => this.drawRows();
    this.element.onkeydown = (event) => this.key(event);
    view.watch("_table order", (table, order) => this.load(table, order));
    view.watch(linked, () => this.reveal());
    view.onRepaint(this.element, () => this.reveal());
  }

  /** A search box with its count of matches, for a table that has no other. */
  toolbar() {
    const count = h("span.wb-muted", { role: "status" });
    this.onCount = () => fill(count, this.query && matchCount(this.position, this.shown.length));
    const search = (query) => this.search(query);
    const step = (direction) => this.step(direction);
    return h(".wb-toolbar", {}, searchBox("Find in the table", search, step), count);
  }

  load(table, order) {
    const { element } = this;
    element.hidden = !table.columns;
    this.columns = table.columns ?? [];
    this.rows = (table.rows ?? []).map(([texts, values, nodes]) => ({ texts, values, nodes }));
    const key = order.replace(/^-/, "");
    const sign = key === order ? 1 : -1;
    const by = this.columns.findIndex((column) => column.key === key);
    if (by >= 0) {
      const of = ({ texts, values }) => (this.columns[by].numeric ? values[by] : texts[by] || null);
      const blanksLast = (a, b) => Number(of(a) === null) - Number(of(b) === null);
      this.rows.sort((a, b) => blanksLast(a, b) || sign * (Number(of(a) > of(b)) - Number(of(a) < of(b))));
    }
    const hadFocus = [...this.head.children].indexOf(document.activeElement);
    const headings = this.columns.map((column, at) => {
      const isDescendingNext = at === by ? sign > 0 : column.numeric;
      const onclick = () => this.view.set("order", `${isDescendingNext ? "-" : ""}${column.key}`);
      const sort = at === by ? (sign > 0 ? "ascending" : "descending") : "none";
      const properties = { role: "columnheader", "aria-sort": sort, onclick };
      return h(column.numeric ? "button.wb-number" : "button", properties, column.title);
    });
    fill(this.head, headings);
    headings[hadFocus]?.focus({ preventScroll: true });
    const widths = this.columns.map(({ width }) => width);
    element.style.setProperty("--columns", widths.map((width) => `minmax(${width}px, ${width}fr)`).join(" "));
    element.style.setProperty("--least", `${widths.reduce((sum, width) => sum + width, 12)}px`);
    this.total = table.total;
    this.search(this.query);
  }

  /** Show only the rows with `query` in their words or their nodes' names. A total would not be theirs, so it goes. */
  search(query) {
    const words = ({ texts, nodes }) => [...texts.filter((_, at) => !this.columns[at].numeric), ...nodes];
    this.query = query;
    this.shown = query
      ? this.rows.filter((row) => words(row).some((text) => text.toLowerCase().includes(query)))
      : this.rows;
    this.body.style.height = `${this.shown.length * ROW_HEIGHT}px`;
    fill(this.foot, this.total && this.cells({ texts: this.total })).hidden = !this.total || Boolean(query);
    this.element.scrollTop = 0;
    this.drawRows();
    this.onCount();
  }

  isChosen(row) {
    return this.keys(row).includes(this.view.get(this.linked));
  }

  /** Of the chosen row among those shown, or -1. */
  get position() {
    const at = this.shown.indexOf(this.current);
    const isStill = at >= 0 && (this.isChosen(this.current) || !this.keys(this.current).length);
    return isStill ? at : this.shown.findIndex((row) => this.isChosen(row));
  }

  choose(row) {
    this.current = row;
    this.view.set(this.linked, this.keys(row)[0] ?? null);
    this.reveal();
  }

  step(direction) {
    if (this.shown.length) this.choose(this.shown[neighbour(this.position, direction, this.shown.length)]);
  }

  key(event) {
    if (event.target !== this.element || !this.shown.length) return;
    const at = this.position;
    const page = Math.max(Math.floor(this.element.clientHeight / ROW_HEIGHT) - 2, 1);
    const moves = {
      ArrowDown: at + 1,
      ArrowUp: at - 1,
      PageDown: at + page,
      PageUp: at - page,
      Home: 0,
      End: Infinity,
    };
    if (event.key in moves) {
      event.preventDefault();
      this.choose(this.shown[Math.min(Math.max(moves[event.key], 0), this.shown.length - 1)]);
    } else if (event.key === "c" && (event.ctrlKey || event.metaKey) && this.shown[at]?.nodes.length) {
      event.preventDefault();
      copy(this.shown[at].nodes[0]);
    }
  }

  reveal() {
    const { element } = this;
    const top = this.position * ROW_HEIGHT;
    const room = element.clientHeight - (this.foot.hidden ? 2 : 3) * ROW_HEIGHT;
    if (top >= 0) element.scrollTop = Math.min(Math.max(element.scrollTop, top - room), top);
    this.drawRows();
    this.onCount();
  }

  cells({ texts, values = null, nodes = [] }, isCurrent = false) {
    return this.columns.map(({ key, numeric }, at) => {
      const cell = h(numeric ? ".wb-number" : "div", { role: "cell" }, h("span", {}, h("bdi", {}, texts[at])));
      if (!numeric && texts[at].length > 28) cell.dataset.tip = texts[at];
      if (key === "name") cell.classList.add("wb-name");
      if (key === "name" && isCurrent && nodes.length) cell.append(copyButton(nodes[0], "Copy"));
      if (key === "share" && values) cell.style.setProperty("--part", `${100 * values[at]}%`);
      return cell;
    });
  }

  drawRows() {
    const first = Math.max(0, Math.floor(this.element.scrollTop / ROW_HEIGHT) - 4);
    const count = Math.ceil(this.element.clientHeight / ROW_HEIGHT) + 10;
    const position = this.position;
    if (this.body.contains(document.activeElement)) this.element.focus({ preventScroll: true });
    const lines = this.shown.slice(first, first + count).map((row, offset) => {
      const isCurrent = first + offset === position;
      const style = { top: `${(first + offset) * ROW_HEIGHT}px` };
      const properties = { role: "row", "aria-selected": isCurrent || this.isChosen(row), style };
      return h("div", { ...properties, onclick: () => this.choose(row) }, this.cells(row, isCurrent));
    });
    fill(this.body, lines);
  }
}
