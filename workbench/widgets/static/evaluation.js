import { fill, h, widget } from "./base.js";
import { dropDown, picture, rebuild, reportWidth } from "./redrawn.js";
import { sortableTable } from "./table.js";

export default widget((view) => {
  const report = picture(view, "_report", (key) => {
    const [, kind, name] = key.match(/^(\w+):(.*)$/s);
    if (kind === "image") view.set("opened", name);
    else view.set("focus", view.get("focus") === Number(name) ? null : Number(name));
  });
  const titles = view.get("_parts");
  const parts = titles.length > 1 && view.switch("part", [...titles.entries()]);
  const focus = rebuild(view, h("span"), "_classes focus", (classes, chosen) => {
    return classes.length > 0 && dropDown("Class", chosen, [[null, "all"], ...classes], (to) => view.set("focus", to));
  });
  const hint = h("span.wb-muted", {}, "Click a class to narrow the report, or a picture to explore it");
  const toolbar = h(".wb-toolbar.wb-narrowing", {}, parts, focus, h(".wb-spacer"), hint);

  const name = h("b.wb-spacer");
  const close = h("button.wb-icon", { title: "Close", onclick: () => view.set("opened", null) }, "×");
  const opened = h(".wb-opened", {}, h(".wb-toolbar", {}, name, close), view.embed("explorer"));
  view.watch("opened explorer", (image, explorer) => {
    fill(name, image);
    opened.hidden = image == null || !explorer;
  });
  view.listen("change:opened", () => opened.firstElementChild.scrollIntoView({ block: "nearest", behavior: "smooth" }));

  const classes = h("details.wb-classes", {}, h("summary", {}, "Figures for each class"), sortableTable(view));
  view.watch("_table", (table) => (classes.hidden = !table.columns));
  fill(view.body, toolbar, report, opened, classes);
  reportWidth(view, 700);
});
