import { Diagram } from "./diagram.js";

/**
 * The selection and the folding of a graph. They change here at once, and Python hears of them through the traits
 * `selected`, `_box` (the key of the item in focus, which need not be a node) and `_unfolded`. Python may set them too.
 */
export class Navigator {
  /**
   * @param {import("./base.js").View} view
   * @param {import("./stage.js").Stage} stage
   */
  constructor(view, stage) {
    this.view = view;
    this.stage = stage;
    this.camera = {}; // how the next change of folding treats the camera; see Stage.draw
    view.watch("_document _unfolded _box", () => this.update());
    for (const name of ["selected", "_document"]) view.listen(`change:${name}`, () => this.followSelection());
  }

  update() {
    const { view, stage, box: before } = this;
    const bytes = view.get("_document");
    const folding = view.get("_unfolded").join();
    const tree = this.diagram?.tree;
    const mustDraw = bytes !== this.bytes || folding !== this.folding;
    if (bytes !== this.bytes) this.diagram = new Diagram(bytes);
    this.bytes = bytes;
    this.folding = folding;
    this.unfolded = new Set(view.get("_unfolded"));
    this.box = this.diagram.items[view.get("_box")];
    const focus = this.box && this.diagram.shownAs(this.box, this.unfolded);
    const camera = tree === this.diagram.tree ? this.camera : { afresh: true };
    if (mustDraw) stage.draw(this.diagram, this.unfolded, focus, camera);
    else stage.select(focus);
    if (this.box?.key !== before?.key) stage.bringIntoView();
  }

  /** Find the node or the module that something else on the page has selected, or that was in another tree. */
  followSelection() {
    const name = this.view.get("selected");
    const names = this.diagram.items[this.view.get("_box")]?.names ?? [];
    if (this.view.isLive || (name === null ? !names.length : names.includes(name))) return; // live, Python has done it
    this.choose(this.diagram.find(name), name);
  }

  /** Select a box or a module's block, unfolding whatever hides it; with none, select nothing. */
  choose(box, selected = (box?.isBlock ? box.path : box?.nodes[0]) ?? null) {
    const around = box ? this.diagram.blocksAround(box).map(({ key }) => key) : [];
    this.view.update({ _unfolded: sorted([...this.unfolded, ...around]), _box: box?.key ?? null, selected });
    this.stage.bringIntoView();
  }

  /** Fold or unfold a block, or select a box. With `selects`, select a module's block too. */
  click(key, selects = false) {
    const item = this.diagram.items[key];
    if (!item?.isBlock || (selects && item.path)) return this.choose(item);
    const others = [...this.unfolded].filter((each) => each !== item.key);
    this.setUnfolded(this.unfolded.has(item.key) ? others : [...others, item.key], { anchor: item });
  }

  unfoldAll() {
    const keys = this.diagram.blocks.map(({ key }) => key);
    this.setUnfolded(keys, { afresh: true });
  }

  foldAll() {
    this.setUnfolded([], { afresh: true });
  }

  foldAroundSelection() {
    const block = this.box && this.diagram.shownAs(this.box, this.unfolded).parent;
    if (block) this.click(block.key);
  }

  move(direction) {
    const from = this.box?.boxes.at(direction === "up" ? 0 : -1);
    this.choose(from ? this.diagram.neighbour(from, direction) : this.diagram.boxes[0]);
  }

  setUnfolded(keys, camera) {
    this.camera = camera;
    this.view.set("_unfolded", sorted(keys));
    this.camera = {};
  }
}

function sorted(keys) {
  return [...new Set(keys)].sort((a, b) => a - b);
}
