import { all, closest, widget } from "./base.js";

export default widget((view) => {
  view.body.classList.add("wb-scene");
  view.watch("_svg", (svg) => (view.body.innerHTML = svg));
  view.watch("_svg selected", (_, selected) => {
    for (const mark of all(view.body, "[data-key]")) {
      mark.classList.toggle("wb-selected", mark.dataset.key === selected);
    }
  });
  view.body.onclick = (event) => view.set("selected", closest(event, "[data-key]")?.dataset.key ?? null);
});
