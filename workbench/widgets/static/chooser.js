import { fill, h, widget } from "./base.js";
import { pathForm, uploadButton } from "./uploads.js";

/** A square to draw on, light on dark with a pen as thick as MNIST's. The picture is sent after each stroke. */
function drawingPad(view) {
  const side = 224;
  const canvas = h("canvas", { width: side, height: side, "aria-label": "Drawing pad" });
  const pen = Object.assign(canvas.getContext("2d"), { strokeStyle: "#fff", lineWidth: side / 12, lineCap: "round" });
  const clear = () => pen.fillRect(0, 0, side, side);
  let last;
  const stroke = ({ offsetX, offsetY }) => {
    const now = [offsetX, offsetY].map((offset) => (offset * side) / canvas.clientWidth);
    pen.beginPath();
    const from = last ?? now;
    pen.moveTo(from[0], from[1]);
    pen.lineTo(now[0], now[1]);
    pen.stroke();
    last = now;
  };
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    stroke(event);
  };
  canvas.onpointermove = (event) => last && stroke(event);
  canvas.onlostpointercapture = () => {
    last = null;
    canvas.toBlob(async (png) => view.send("drawing", {}, [await png.arrayBuffer()]));
  };
  clear();
  const advice = h(".wb-muted", {}, "Draw one digit, large and near the middle. The model runs after each stroke.");
  return h(".wb-pad", { hidden: true }, canvas, h("div", {}, advice, h("button", { onclick: clear }, "Clear")));
}

export default widget((view) => {
  const samples = view.get("_samples").map(([title, src]) => {
    const face = [h("img", { src, alt: "" }), !view.get("_drawable") && h("span", {}, title)];
    const button = h("button.wb-sample", { title, onclick: () => view.send("sample", { title }) }, face);
    view.watch("_current", (current) => (button.ariaPressed = String(current === title)));
    return button;
  });
  const pad = view.get("_drawable") && drawingPad(view);
  const togglePad = () => {
    pad.hidden = !pad.hidden;
    draw.ariaPressed = String(!pad.hidden);
  };
  const draw = pad && h("button", { onclick: togglePad }, "Draw");
  const upload = uploadButton(view, "Upload…", { accept: "image/*,.ppm,.pgm", target: view.body });
  const toolbar = [h(".wb-samples", {}, samples), draw, upload, pathForm(view, "Path of a picture", "Open")];
  view.root.classList.add("wb-chooser");
  fill(view.body, h(".wb-toolbar", {}, toolbar), pad);
});
