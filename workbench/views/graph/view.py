"""A graph as the user has set it up: its form, its blocks, its colours and the box in focus."""

from collections.abc import Iterator
from dataclasses import dataclass

from workbench.errors import check_choice
from workbench.views.graph.blocks import GROUPINGS
from workbench.views.graph.colouring import Families
from workbench.views.graph.diagram import Block, Item
from workbench.views.graph.drawing import Drawing
from workbench.views.graph.first_sight import first_unfolded
from workbench.views.graph.nesting import Arrangement, arrange, showing
from workbench.views.graph.subjects import Colouring, Subject
from workbench.views.scene import Group, Mark, Rect, Scene


@dataclass(frozen=True)
class Picture:
    """A laid-out graph. `legend` explains any colours but the families'."""

    arrangement: Arrangement
    drawing: Drawing
    legend: Scene | None

    def scene(self, focus: Item | None = None, window: tuple[float, float] | None = None) -> Scene:
        """The whole graph; or what a `window` of that width and height sees around `focus`, else at the top."""
        graph = self.arrangement
        above = self.legend.height if self.legend else 0
        width, height = window or (max(graph.width, self.legend.width if self.legend else 0), graph.height + above)
        scale = max(0.5, min(1, width / graph.width))
        at = graph.places.get(focus) if focus else None
        across = width / scale
        down = (height - above) / scale
        x, y = (at.x + at.width / 2, at.y + at.height / 2) if at else (graph.width / 2, 0)
        left = (
            (graph.width - across) / 2 if graph.width <= across else max(0, min(x - across / 2, graph.width - across))
        )
        top = max(0, min(y - down / 2, graph.height - down))
        seen = self.drawing.marks(graph, top, top + down)
        if at:
            seen.append(Rect(at.x - 3, at.y - 3, at.width + 6, at.height + 6, 8, stroke="accent", stroke_width=2))
        marks: list[Mark] = [
            Rect(0, 0, width, height, fill="panel"),
            Group(seen, -left * scale, above - top * scale, scale),
        ]
        if self.legend:
            marks += [Rect(0, 0, width, above, fill="panel"), self.legend.placed(0, 0)]
        return Scene(width, height, marks)


class GraphView:
    """One form of a subject's graph, in one grouping. An item's key, for the browser, is its index in `items`."""

    def __init__(self, subject: Subject, form: str = "written", grouping: str = "auto") -> None:
        check_choice("form", form, subject.forms)
        check_choice("blocks", grouping, GROUPINGS)
        self.subject = subject
        self.form = form
        self.grouping = grouping
        self.root = subject.tree(form, grouping)
        self.parents = {item: parent for parent, item in self.root.walk()}
        self.items = list(self.parents)
        self.keys = {item: key for key, item in enumerate(self.items)}
        # A node that several steps serve is found at the one that does its arithmetic.
        ranked = sorted(self.root.boxes, key=lambda box: not box.only_moves)
        self.box_of = {name: box for box in ranked for name in box.nodes}
        self._block_of = {path: item for item in self.items if isinstance(item, Block) for path in item.modules}
        self._wholes = {item.holder: item for item in self.items if isinstance(item, Block) and item.holder}
        self.unfolded: set[Block] = set()
        self._unfold_at_first()

    def find(self, name: str | None) -> Item | None:
        """The box of a source node, or the block of a module, branch or loop; failing that, a module's last box."""
        if not name:
            return None
        if (box := self.box_of.get(name)) in self._wholes and box.name == name:
            return self._wholes[box]
        if found := self.box_of.get(name) or self._block_of.get(name):
            return found
        boxes = (self.box_of.get(node) for node in reversed(self.subject.nodes_in(name)))
        return next(filter(None, boxes), None)

    def colouring(self, colour: str) -> Colouring:
        check_choice("colour", colour, self.subject.colours)
        return self.subject.colouring(colour, self.root.boxes)

    def picture(self, colour: str) -> Picture:
        colouring = self.colouring(colour)
        painted = self.items if isinstance(colouring, Families) else showing(self.root, self.unfolded)
        painting = colouring and colouring.paint(painted)
        drawing = Drawing(frozenset(self.unfolded), self.keys, painting.paints if painting else None)
        return Picture(arrange(self.root, self.unfolded, drawing.size), drawing, painting.legend if painting else None)

    def blocks_around(self, item: Item) -> Iterator[Block]:
        """From the innermost outwards."""
        while (item := self.parents[item]) is not self.root:
            yield item

    def reveal(self, item: Item) -> bool:
        """Unfold the blocks that hide an item, and say whether there were any."""
        hiding = set(self.blocks_around(item)) - self.unfolded
        self.unfolded |= hiding
        return bool(hiding)

    def shown_as(self, item: Item) -> Item:
        """The item itself, or the folded block that hides it."""
        return [item, *(block for block in self.blocks_around(item) if block not in self.unfolded)][-1]

    def unfold_all(self, unfolded: bool = True) -> None:
        self.unfolded = {item for item in self.parents if isinstance(item, Block) and unfolded}

    def _unfold_at_first(self) -> None:
        """As much as is easily taken in; then whatever hides the first notable boxes."""
        if self.grouping == "none":
            self.unfold_all()
        self.unfolded.update(first_unfolded(self.root))
        for box in list(filter(self.subject.notable, self.root.boxes))[:8]:
            self.reveal(box)
