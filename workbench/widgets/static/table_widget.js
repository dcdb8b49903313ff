import { fill, widget } from "./base.js";
import { sortableTable } from "./table.js";

export default widget((view) => fill(view.body, sortableTable(view, 16)));
