import { fill, h, widget } from "./base.js";
import { dropDown } from "./redrawn.js";

export default widget((view) => {
  const choose = (name, index) => view.set("_chosen", { ...view.get("_chosen"), [name]: index });
  const controls = view.get("_controls").map(({ name, labels, slides }) => {
    const title = name.replaceAll("_", " ");
    if (!slides) {
      const list = dropDown(title, 0, [...labels.entries()], (index) => choose(name, index));
      view.watch("_chosen", (chosen) => (list.querySelector("select").selectedIndex = chosen[name]));
      return list;
    }
    const [slider, value] = [
      h("input", { type: "range", min: 0, max: labels.length - 1, "aria-label": title }),
      h("b"),
    ];
    slider.oninput = () => fill(value, labels[slider.value]);
    slider.onchange = () => choose(name, slider.valueAsNumber);
    view.watch("_chosen", (chosen) => {
      slider.value = chosen[name];
      fill(value, labels[slider.value]);
    });
    return h("label", {}, title, slider, value);
  });
  const [words, slot] = [h(".wb-words", { role: "status" }), view.embed("result")];
  view.watch("words", (text) => (fill(words, text).hidden = !text));
  // The page must not jump while one result gives way to the next.
  let timer;
  view.listen("change:result", () => {
    slot.style.minHeight = `${slot.offsetHeight}px`;
    clearTimeout(timer);
    timer = setTimeout(() => (slot.style.minHeight = ""), 1500);
  });
  fill(view.body, h(".wb-toolbar.wb-play", {}, controls), words, slot);
});
