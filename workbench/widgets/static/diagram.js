/** A box, or a block. */
class Item {
  constructor(record, key, face) {
    this.key = key;
    this.face = face;
    this.isBlock = !record.nodes;
    this.title = record.title ?? face.title;
    this.name = record.name ?? record.nodes[0];
    this.nodes = record.nodes;
    this.record = record; // for what is seldom needed
    this.parent = undefined;
    this.sources = null;
    this.children = this.isBlock ? [] : null;
    this.boxes = this.isBlock ? [] : [this];
  }

  /** What a search finds a box by. */
  get text() {
    this.record.text ??= [this.name, this.title, ...this.nodes, ...(this.record.words ?? [])].join("\n").toLowerCase();
    return this.record.text;
  }
}

/** The boxes and blocks of a document from views/graph/document.py, linked to each other. A key is an item's index. */
export class Diagram {
  constructor(bytes) {
    const { tree, items, faces, frame, legend, scale } = JSON.parse(new TextDecoder().decode(bytes));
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

  /** The box of a source node. One that several steps serve is found at the step that does its arithmetic. */
  boxOf(name) {
    const boxes = this.boxes.filter((box) => box.nodes.includes(name));
    return boxes.findLast((box) => !box.record.onlyMoves) ?? boxes.at(-1);
  }

  /** The boxes that have every word of `text` in their names, operators or tensors; exact matches first. */
  search(text) {
    const wanted = text.toLowerCase().split(/\s+/).filter(Boolean);
    if (!wanted.length) return [];
    const found = this.boxes.filter((box) => wanted.every((word) => box.text.includes(word)));
    const isExact = (box) => [box.name, box.title].some((word) => word.toLowerCase() === wanted.join(" "));
    return [...found.filter(isExact), ...found.filter((box) => !isExact(box))];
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
