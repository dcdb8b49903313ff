import { fill, widget } from "./base.js";
import { SortableTable } from "./table.js";

export default widget((view) => {
  const table = new SortableTable(view, { visibleRows: 16 });
  fill(view.body, view.get("_table").rows.length > 16 && table.toolbar(), table.element);
});
