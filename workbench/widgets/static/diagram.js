/** A box, or a block. */
class Item {
  constructor(record, key, face) {
    this.key = key;
    this.face = face;
    this.isBlock = !record.nodes;
    this.title = record.title ?? face.title;
    this.name = record.name ?? record.nodes[0];
    this.nodes = record.nodes;
    this.names = record.nodes ?? record.modules; // what `selected` is while it is in focus
    this.path = record.modules?.at(-1) ?? record.module ?? "";
    this.record = record; // for what is seldom needed
    this.parent = undefined;
    this.sources = null;
    this.children = this.isBlock ? [] : null;
    this.boxes = this.isBlock ? [] : [this];
  }

  /** What a search finds it by, besides the path of the module that it is in. */
  get text() {
    const { kind, words = [] } = this.record;
    this.record.text ??= [this.name, this.title, kind, ...this.names, ...words].join("\n").toLowerCase();
    return this.record.text;
  }

  /** Whether all of it is in the module with this path. */
  isIn(path) {
    return [".", "/"].some((mark) => `${this.path}${mark}`.startsWith(`${path}${mark}`));
  }
}

/** The boxes and blocks of a document from views/graph/document.py, linked to each other. A key is an item's index. */
export class Diagram {
  /** The document comes from Python as bytes, and from a saved page parsed. */
  constructor(given) {
    const whole = ArrayBuffer.isView(given) ? JSON.parse(new TextDecoder().decode(given)) : given;
    const { tree, items, faces, frame, legend, scale } = whole;
    this.tree = tree;
    this.frame = frame;
    this.legend = legend;
    this.scale = scale;
    this.outermost = [];
    this.blocks = [];
    this.boxes = [];
    this.items = items.map((record, key) => new Item(record, key, faces[record.face]));
    for (const item of this.items) {
      const record = items[item.key];
      item.parent = this.items[record.in];
      (item.parent?.children ?? this.outermost).push(item);
      (item.isBlock ? this.blocks : this.boxes).push(item);
      if (item.isBlock) continue;
      item.sources = record.from.map((key) => this.items[key]);
      for (let block = item.parent; block; block = block.parent) block.boxes.push(item);
    }
  }

  /** The boxes and folded blocks that show. */
  showing(unfolded, items = this.outermost) {
    return items.flatMap((item) => (unfolded.has(item.key) ? this.showing(unfolded, item.children) : [item]));
  }

  /** From the innermost outwards. */
  blocksAround(item) {
    return item.parent ? [item.parent, ...this.blocksAround(item.parent)] : [];
  }

  /** The item itself, or the folded block that hides it. */
  shownAs(item, unfolded) {
    return this.blocksAround(item).findLast((block) => !unfolded.has(block.key)) ?? item;
  }

  /**
   * The box of a source node, or the block of a module, as `GraphView.find` in view.py. A node that several steps
   * serve is found at the step that does its arithmetic.
   */
  find(name) {
    const boxes = this.boxes.filter((box) => box.nodes.includes(name));
    const box = boxes.findLast((each) => !each.record.onlyMoves) ?? boxes.at(-1);
    const block = this.blocks.findLast((each) => each.names.includes(name));
    return box ?? block ?? this.boxes.findLast((each) => name && each.isIn(name));
  }

  /**
   * The modules and boxes that have every word of `text` in their names, classes, operators or tensors; exact matches
   * first. A module that is found stands for what is in it.
   */
  search(text) {
    const wanted = text.toLowerCase().split(/\s+/).filter(Boolean);
    if (!wanted.length) return [];
    const has = (words) => wanted.every((word) => words.includes(word));
    const matching = new Set(
      this.items.filter((item) => (!item.isBlock || item.path) && has(`${item.text}\n${item.path.toLowerCase()}`)),
    );
    const names = (item) => [item.name, item.title, ...(item.isBlock || item.record.label ? [item.path] : [])];
    const isExact = (item) => names(item).some((word) => word.toLowerCase() === wanted.join(" "));
    const isCovered = (item) =>
      this.blocksAround(item).some((block) => matching.has(block) && has(block.path.toLowerCase()));
    const found = [...matching];
    return [...found.filter(isExact), ...found.filter((item) => !isExact(item) && !isCovered(item))];
  }

  /** The box "up" or "down" a wire, or to the "left" or "right" among those with the same source. */
  neighbour(box, direction) {
    if (direction === "up") return box.sources.toSorted((a, b) => a.key - b.key).at(-1) ?? box;
    if (direction === "down") return this.boxes.find((each) => each.sources.includes(box)) ?? box;
    const sharesSource = (each) => each.sources.some((source) => box.sources.includes(source));
    const fellows = this.boxes.filter((each) => each === box || sharesSource(each));
    return fellows.at((fellows.indexOf(box) + (direction === "right" ? 1 : -1)) % fellows.length);
  }
}
