import { all, fill, h, widget } from "./base.js";
import { dropDown, picture, rebuild, reportWidth, stepper } from "./redrawn.js";

export default widget((view) => {
  const scene = picture(view, "_svg", (key) => view.send("focus", { address: Number(key) }));
  const toolbar = rebuild(
    view,
    h(".wb-toolbar"),
    "_offers layout_name index",
    ({ own, layouts, axes, shape }, name, index) => [
      dropDown("Layout", name, [[null, `as stored: ${own}`], ...layouts.map((each) => [each, each])], (to) =>
        view.set("layout_name", to),
      ),
      h(".wb-spacer"),
      shape.map(
        (size, axis) =>
          size > 1 && stepper(axes[axis], index[axis], size, (to) => view.set("index", index.with(axis, to))),
      ),
    ],
  );
  fill(view.body, toolbar, scene).classList.add("wb-layout");
  reportWidth(view, 560);

  /** Outline the element under the pointer wherever it is drawn, and join the tensor's cell to memory's, the last. */
  function link(key) {
    const svg = scene.querySelector("svg");
    svg.querySelector(".wb-link")?.remove();
    scene.classList.toggle("wb-pointing", key !== undefined);
    const cells = all(svg, "[data-key]").filter((cell) => {
      return cell.classList.toggle("wb-pointed", cell.dataset.key === key);
    });
    const toScene = svg.getScreenCTM()?.inverse();
    const corner = (mark, edge) => {
      const box = mark.getBoundingClientRect();
      return new DOMPoint(box[edge], box.bottom).matrixTransform(toScene);
    };
    const curves = cells.slice(0, -1).map((cell) => {
      const [from, to] = [corner(cell, "right"), corner(cells.at(-1), "left")];
      const [out, into] = [
        corner(svg.querySelector(".wb-logical"), "right").x,
        corner(svg.querySelector(".wb-memory"), "left").x,
      ];
      return `M${from.x} ${from.y}H${out}C${(out + into) / 2} ${from.y} ${(out + into) / 2} ${to.y} ${into} ${to.y}H${to.x}`;
    });
    const path = svg.appendChild(document.createElementNS(svg.namespaceURI, "path"));
    path.setAttribute("d", curves.join(""));
    path.classList.add("wb-link", "wb-inert");
  }

  /** A cell's tip goes in the line at the foot, where it covers neither half. */
  function point({ key = undefined, tip = undefined }) {
    const readout = all(scene, ".wb-readout")[0];
    if (!readout) return;
    readout.dataset.focus ??= readout.textContent;
    readout.textContent = tip ?? readout.dataset.focus;
    link(key);
  }
  scene.onpointerover = (event) => point(/** @type {HTMLElement} */ (event.target).dataset);
  scene.onpointerleave = () => point({});
  scene.onpointermove = (event) => event.stopPropagation();
});
