import { fill, widget } from "./base.js";
import { picture, reportWidth } from "./redrawn.js";
import { sortableTable } from "./table.js";

export default widget((view) => {
  fill(
    view.body,
    picture(view, "_arena", (key) => view.set("selected", key)),
    sortableTable(view),
  );
  reportWidth(view);
});
