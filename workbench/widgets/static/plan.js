import { all, fill, widget } from "./base.js";
import { picture, reportWidth } from "./redrawn.js";
import { SortableTable } from "./table.js";

export default widget((view) => {
  const arena = picture(view, "_arena", (key) => view.set("selected", key));
  view.watch("_arena _buffers selected", (_, steps, selected) => {
    const chosen = steps.filter(([nodes]) => nodes.includes(selected));
    const read = new Set(chosen.flatMap(([, reads]) => reads));
    const written = new Set(chosen.flatMap(([, , writes]) => writes));
    for (const [at, box] of all(arena, ".wb-buffer").entries()) {
      box.classList.toggle("wb-read", read.has(at));
      box.classList.toggle("wb-written", written.has(at));
    }
  });
  const table = new SortableTable(view, { visibleRows: 8 });
  fill(view.body, arena, table.toolbar(), table.element).classList.add("wb-plan");
  reportWidth(view, 480);
});
