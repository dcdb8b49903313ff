/** The boxes and blocks of a document from views/graph/document.py, linked to each other. A key is an item's index. */
export class Diagram {
  constructor(text) {
    const { tree, items, faces, frame, legend, scale } = JSON.parse(text);
    this.tree = tree;
    this.items = items;
    this.frame = frame;
    this.legend = legend;
    this.scale = scale;
    this.outermost = [];
    for (const [key, item] of items.entries()) {
      item.key = key;
      item.isBlock = !item.sources;
      item.face = faces[item.face];
      item.parent = items[item.parent];
      item.children = [];
      item.boxes = [];
      (item.parent?.children ?? this.outermost).push(item);
    }
    this.blocks = items.filter((item) => item.isBlock);
    this.boxes = items.filter((item) => !item.isBlock);
    for (const box of this.boxes) {
      box.sources = box.sources.map((key) => items[key]);
      for (let each = box; each; each = each.parent) each.boxes.push(box);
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
    return boxes.findLast((box) => !box.onlyMoves) ?? boxes.at(-1);
  }

  /** The boxes that have every word of `text` in their names, operators or tensors; exact matches first. */
  search(text) {
    const wanted = text.toLowerCase().split(/\s+/).filter(Boolean);
    if (!wanted.length) return [];
    const found = this.boxes.filter((box) => wanted.every((word) => box.words.includes(word)));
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
