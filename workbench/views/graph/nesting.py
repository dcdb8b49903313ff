"""Places for everything that shows. An unfolded block is laid out by itself, and is then one cell of its parent."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from workbench.views.graph.diagram import Block, Box, Item
from workbench.views.graph.layout import Cell, Layout, Route, lay_out

MARGIN = 24  # around the whole
PADDING, HEADER = 10, 16  # inside the frame of an unfolded block


@dataclass(frozen=True)
class Place:
    x: float
    y: float
    width: float
    height: float


@dataclass(frozen=True)
class Size:
    """Of a box or a folded block, whose label under it is `label` wide. For an unfolded block, of its title."""

    width: float
    height: float
    label: float = 0


@dataclass(frozen=True)
class Arrangement:
    """`places` has a block before what is in it. The wire of a route is the box or folded block that it comes from."""

    width: float
    height: float
    places: dict[Item, Place]
    routes: list[Route[Item]]


def arrange(root: Block, unfolded: Collection[Block], size_of: Callable[[Item], Size]) -> Arrangement:
    """Lay out the tree, with only the `unfolded` blocks showing what is in them."""
    nest = _Nest(root, unfolded, size_of)
    layout = lay_out([nest.cell(child) for child in root.children])
    nest.settle(root, layout, MARGIN, MARGIN)
    return Arrangement(layout.width + 2 * MARGIN, layout.height + 2 * MARGIN, nest.places, nest.routes)


def showing(block: Block, unfolded: Collection[Block]) -> Iterator[Item]:
    """The boxes and folded blocks that show inside `block`."""
    for child in block.children:
        if isinstance(child, Block) and child in unfolded:
            yield from showing(child, unfolded)
        else:
            yield child


class _Nest:
    def __init__(self, root: Block, unfolded: Collection[Block], size_of: Callable[[Item], Size]) -> None:
        self.unfolded = unfolded
        self.size_of = size_of
        self.shown_as = {box: item for item in showing(root, unfolded) for box in item.boxes}
        self.readers: dict[Item, list[Box]] = {item: [] for item in self.shown_as.values()}
        for box in self.shown_as:
            for source in box.sources:
                self.readers[self.shown_as[source]].append(box)
        self.cells: dict[Item, Cell[Item]] = {}
        self.insides: dict[Item, tuple[Layout[Item], float]] = {}  # each with its distance from the frame's left edge
        self.places: dict[Item, Place] = {}
        self.routes: list[Route[Item]] = []

    def cell(self, item: Item) -> Cell[Item]:
        size = self.size_of(item)
        if isinstance(item, Block) and item in self.unfolded:
            self.cells[item] = self.frame(item, size.width)
        else:
            wires = (self.shown_as[source] for box in item.boxes for source in box.sources)
            entries: dict[Item, float | None] = {wire: None for wire in wires if wire is not item}
            self.cells[item] = Cell(size.width, size.height, entries, {item: 0}, size.label)
        return self.cells[item]

    def frame(self, block: Block, title_width: float) -> Cell[Item]:
        cells = [self.cell(child) for child in block.children]
        inside = set(block.boxes)
        leaving = [wire for cell in cells for wire in cell.exits if not inside.issuperset(self.readers[wire])]
        layout = lay_out(cells, leaving)
        left = max(PADDING, title_width - min(layout.inlets.values(), default=title_width))  # wires miss the title
        width = max(left + layout.width + PADDING, title_width)
        self.insides[block] = layout, left
        inlets, outlets = (
            {w: left + x - width / 2 for w, x in ends.items()} for ends in (layout.inlets, layout.outlets)
        )
        return Cell(width, HEADER + layout.height + (0 if leaving else PADDING), dict(inlets), outlets)

    def settle(self, block: Block, layout: Layout[Item], left: float, top: float) -> None:
        """Turn places within `block`, whose layout starts at (left, top), into places on the page."""
        for route in layout.routes:
            self.routes.append(Route(route.wire, [(left + x, top + y) for x, y in route.points], route.arrow))
        for wire, x in layout.inlets.items():
            self.routes.append(Route(wire, [(left + x, top - HEADER)]))
            self.routes[-1].down_to(top)
        for child in block.children:
            cell = self.cells[child]
            self.places[child] = place = Place(left + cell.x, top + cell.y, cell.width, cell.height)
            if isinstance(child, Block) and child in self.insides:
                inner, indent = self.insides[child]
                self.settle(child, inner, place.x + indent, place.y + HEADER)
