import { fill, h } from "./base.js";

/**
 * The table in the trait `_table` (see table.py), sorted by the trait `order` and linked to `selected`.
 * Only the rows in view exist, so that thousands sort and scroll at once.
 */
export function sortableTable(view, visibleRows = 11) {
  const HEIGHT = 24;
  const [head, body, foot] = [h(".wb-head", { role: "row" }), h(".wb-rows"), h(".wb-total", { role: "row" })];
  const element = h(".wb-table", { role: "table", style: { maxHeight: `${(visibleRows + 2) * HEIGHT}px` } });
  fill(element, head, body, foot);
  let [columns, rows] = [[], []];

  const cells = (texts, values) =>
    columns.map(({ key, numeric }, at) => {
      const long = !numeric && texts[at].length > 28;
      const cell = h(numeric ? ".wb-number" : "div", { role: "cell" }, h("bdi", {}, texts[at]));
      if (long) cell.dataset.tip = texts[at];
      if (key === "name") cell.classList.add("wb-name");
      if (key === "share" && values) cell.style.setProperty("--part", `${100 * values[at]}%`);
      return cell;
    });

  function drawRows() {
    const first = Math.max(0, Math.floor(element.scrollTop / HEIGHT) - 4);
    const lines = rows.slice(first, first + visibleRows + 10).map(([texts, values, nodes], at) => {
      const properties = { role: "row", "aria-selected": nodes.includes(view.get("selected")) };
      const line = h("div", { ...properties, style: { top: `${(first + at) * HEIGHT}px` } }, cells(texts, values));
      line.onclick = () => nodes.length && view.set("selected", nodes[0]);
      return line;
    });
    fill(body, lines);
  }

  view.watch("_table order", (table, order) => {
    element.hidden = !table.columns;
    [columns, rows] = [table.columns ?? [], [...(table.rows ?? [])]];
    const [key, sign] = order.startsWith("-") ? [order.slice(1), -1] : [order, 1];
    const by = columns.findIndex((column) => column.key === key);
    if (by >= 0) {
      const of = ([texts, values]) => (columns[by].numeric ? values[by] : texts[by]);
      rows.sort(
        (a, b) =>
          Number(of(a) === null) - Number(of(b) === null) || sign * (Number(of(a) > of(b)) - Number(of(a) < of(b))),
      );
    }
    const headings = columns.map((column, at) => {
      const next = at === by ? (sign > 0 ? `-${key}` : key) : column.numeric ? `-${column.key}` : column.key;
      const sort = at === by ? (sign > 0 ? "ascending" : "descending") : "none";
      const properties = { role: "columnheader", "aria-sort": sort, onclick: () => view.set("order", next) };
      return h(column.numeric ? "button.wb-number" : "button", properties, column.title);
    });
    element.style.setProperty("--columns", columns.map(({ width }) => `minmax(${width}px, ${width}fr)`).join(" "));
    element.style.setProperty("--least", `${columns.reduce((sum, { width }) => sum + width, 12)}px`);
    body.style.height = `${rows.length * HEIGHT}px`;
    fill(head, headings);
    fill(foot, table.total && cells(table.total)).hidden = !table.total;
    element.scrollTop = 0;
    drawRows();
  });
  view.watch("_table selected", (_, selected) => {
    const top = rows.findIndex(([, , nodes]) => nodes.includes(selected)) * HEIGHT;
    const away = top < element.scrollTop || top > element.scrollTop + (visibleRows - 1) * HEIGHT;
    if (top >= 0 && away) element.scrollTop = top - (visibleRows >> 1) * HEIGHT;
    drawRows();
  });
  element.onscroll = drawRows;
  return element;
}
