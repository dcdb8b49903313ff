import { fill, widget } from "./base.js";
import { sidePanel } from "./panel.js";

export default widget((view) => fill(view.body, sidePanel(view, true)).classList.add("wb-details"));
