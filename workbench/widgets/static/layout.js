import { all, fill, h, widget } from "./base.js";
import { dropDown, picture, rebuild, reportSize, stepper } from "./redrawn.js";

export default widget((view) => {
  const scene = picture(view, "_svg", !view.isSaved && ((key) => view.send("focus", { address: Number(key) })));
  const toolbar = rebuild(view, h(".wb-toolbar"), "_offers layout_name index", (offers, name, index) => {
    const layouts = [[null, offers.own], ...offers.layouts.map((each) => [each, each])];
    const move = (axis) => (to) => view.set("index", view.get("index").with(axis, to));
    const boxes = offers.shape.map(
      (size, axis) => size > 1 && stepper(offers.axes[axis], index[axis], size, move(axis)),
    );
    return [
      dropDown("Layout", name, layouts, (to) => view.set("layout_name", to)),
      h(".wb-spacer"),
      h(".wb-index", {}, boxes),
    ];
  });
  const readout = h(".wb-readout", { role: "status" });
  const note = h(".wb-note");
  view.watch("_address", (line) => fill(readout, line));
  view.watch("_offers", (offers) => (fill(note, offers.note).hidden = !offers.note));
  fill(view.body, view.needsAnswer(toolbar), readout, note, scene).classList.add("wb-layout");
  scene.classList.add("wb-scroll");
  reportSize(view, scene, 280);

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

  /** A cell's tip goes in the line above, where it covers neither half. */
  function point({ key = undefined, tip = undefined }) {
    fill(readout, tip ?? view.get("_address"));
    link(key);
  }
  scene.onpointerover = (event) => point(/** @type {HTMLElement} */ (event.target).dataset);
  scene.onpointerleave = () => point({});
  scene.onpointermove = (event) => event.stopPropagation();
});
