import { fill, h, widget } from "./base.js";
import { dropDown, pager, picture, rebuild, reportWidth } from "./redrawn.js";
import { SortableTable } from "./table.js";

function narrowingBar(view) {
  const titles = view.get("_parts");
  const parts = titles.length > 1 && view.switch("part", titles);
  const focus = rebuild(view, h("span"), "_classes focus", (classes, chosen) => {
    const list = dropDown("Class", chosen, [[null, "all"], ...classes], (to) => view.set("focus", to));
    return classes.length > 0 && view.needsAnswer(list, "focus");
  });
  const bar = h(".wb-toolbar.wb-narrowing", {}, parts, focus);
  view.watch("_classes", (classes) => (bar.hidden = !parts && !classes.length));
  return bar;
}

function galleryHeading(view) {
  const hint = view.isSaved ? "" : " · click one to explore it";
  return rebuild(view, h(".wb-paging"), "_paging", ({ title, extent, page, pages }) => [
    title && [h("b", {}, title), h("span.wb-muted.wb-spacer", {}, extent && `${extent}${hint}`)],
    pages > 1 && pager(page, pages, (to) => view.set("page", to)),
  ]);
}

function classTable(view) {
  const linked = view.answersTo("focus") ? "focus" : "_row"; // which nothing follows
  const table = new SortableTable(view, { linked, keys: ({ values }) => values.slice(0, 1) });
  const classes = h(
    "details.wb-classes",
    {},
    h("summary", {}, "Figures for each class"),
    table.toolbar(),
    table.element,
  );
  classes.ontoggle = () => classes.open && classes.scrollIntoView({ block: "nearest" });
  view.watch("_table", (state) => (classes.hidden = !state.columns));
  return classes;
}

/** Over the opened picture: the way back, its name, and the way to its neighbours in the gallery. */
function openedBar(view) {
  const open = (number) => view.send("open", { number });
  return rebuild(view, h(".wb-toolbar"), "_opening", ({ name, words, number, count }) => [
    h("button.wb-back", { onclick: () => open(null) }, "← Report"),
    h("b", { title: name }, h("bdi", {}, name)),
    h("span.wb-spacer", { title: words }, words),
    number != null && count > 1 && pager(number, count, open, "Picture"),
  ]);
}

export default widget((view) => {
  const pick = (key) => {
    const [kind, digits] = key.split(":");
    const number = Number(digits);
    view.tip(); // what it is about is going to move
    if (kind === "mistake") view.send("open", { number });
    else view.set("focus", view.get("focus") === number ? null : number);
  };
  const gallery = h(".wb-gallery", {}, galleryHeading(view), picture(view, "_gallery", !view.isSaved && pick));
  const confusion = picture(view, "_confusion", view.answersTo("focus") && pick);
  const details = [gallery, confusion, picture(view, "_remarks"), classTable(view)];
  const report = h("div", {}, picture(view, "_figures"), narrowingBar(view), details);
  const [bar, explorer, plain] = [openedBar(view), view.embed("explorer"), picture(view, "_plain")];
  const opened = h(".wb-opened", {}, bar, explorer, plain);
  fill(view.body, report, opened).classList.add("wb-report");

  // The opened picture takes the report's place, so whichever comes is brought to where the user is looking.
  let wasOpen = null;
  view.watch("_opening", ({ name, explored }) => {
    const isOpen = name !== undefined;
    const hadFocus = view.root.contains(document.activeElement);
    [report.hidden, opened.hidden] = [isOpen, !isOpen];
    [explorer.hidden, plain.hidden] = [!explored, explored];
    if (wasOpen === !isOpen && hadFocus) {
      (isOpen ? bar.querySelector("button") : view.root).focus({ preventScroll: true });
      if (isOpen) showWhole(opened);
      else gallery.scrollIntoView({ block: "center" });
    }
    wasOpen = isOpen;
  });
  reportWidth(view, 520);
});

/** Scroll to an element, and again as it grows while its contents arrive. */
function showWhole(element) {
  const sizes = new ResizeObserver(() => element.scrollIntoView({ block: "start" }));
  sizes.observe(element);
  setTimeout(() => sizes.disconnect(), 1500);
}
