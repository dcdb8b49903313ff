import { fill, h, widget } from "./base.js";
import { board } from "./pointing.js";

export default widget((view) => {
  const layers = view.get("_layers");
  const list = view.select("selected", layers, "Layer");
  const slider = h("input.wb-layers", { type: "range", min: 0, max: layers.length - 1, "aria-label": "Depth" });
  slider.oninput = () => (list.selectedIndex = slider.valueAsNumber);
  slider.onchange = () => view.set("selected", layers[slider.value]);
  view.watch("selected", (name) => (slider.value = layers.indexOf(name)));
  const hint = h(".wb-muted", {}, "Drag over either picture");
  fill(view.body, h(".wb-toolbar", {}, h("label", {}, "Layer", list), slider, h(".wb-spacer"), hint), board(view));
});
