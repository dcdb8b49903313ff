import { fill, widget } from "./base.js";
import { picture, reportWidth } from "./redrawn.js";

export default widget((view) => {
  fill(view.body, picture(view, "_svg"));
  reportWidth(view);
});
