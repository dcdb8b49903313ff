export default widget((view) => {
  const scene = picture(view, "_svg", (key) => view.send("focus", { address: Number(key) }));
  const toolbar = rebuild(view, h(".wb-toolbar"), "_offers layout_name index", ({ own, layouts, axes, shape }, name, index) => [
    dropDown("Layout", name, [[null, `as stored: ${own}`], ...layouts.map((each) => [each, each])], (to) => view.set("layout_name", to)),
    h(".wb-spacer"),
    shape.map((size, axis) => size > 1 && stepper(axes[axis], index[axis], size, (to) => view.set("index", index.with(axis, to)))),
  ]);
  fill(view.body, toolbar, scene).classList.add("wb-layout");
  reportWidth(view, 680);

  /** Outline the element under the pointer wherever it is drawn, and join the tensor's cell to memory's, the last. */
  function link(key) {
    const svg = scene.firstElementChild;
    svg.querySelector(".wb-link")?.remove();
    scene.classList.toggle("wb-pointing", key !== undefined);
    const cells = [...svg.querySelectorAll("[data-key]")].filter((cell) => {
      return cell.classList.toggle("wb-pointed", cell.dataset.key === key);
    });
    const toScene = svg.getScreenCTM()?.inverse();
    const side = (cell, edge) => {
      const box = cell.getBoundingClientRect();
      return new DOMPoint(box[edge], box.top + box.height / 2).matrixTransform(toScene);
    };
    const curves = cells.slice(0, -1).map((cell) => {
      const [from, to] = [side(cell, "right"), side(cells.at(-1), "left")];
      return `M${from.x} ${from.y}C${(from.x + to.x) / 2} ${from.y} ${(from.x + to.x) / 2} ${to.y} ${to.x} ${to.y}`;
    });
    const path = svg.appendChild(document.createElementNS(svg.namespaceURI, "path"));
    path.setAttribute("d", curves.join(""));
    path.classList.add("wb-link", "wb-inert");
  }
  scene.onpointerover = (event) => link(event.target.dataset.key);
  scene.onpointerleave = () => link();
});
