"""How boxes, blocks and wires look."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from workbench.views.graph.colouring import Paint
from workbench.views.graph.diagram import Block, Box, Item
from workbench.views.graph.layout import Route
from workbench.views.graph.nesting import Arrangement, Place, Size
from workbench.views.scene import Group, Line, Mark, Rect, Text
from workbench.views.text import shorten, text_width
from workbench.views.theme import FAMILIES

HEAD, LINE, RADIUS, INSET = 23, 15, 5, 9
TITLE_SIZE, SMALL_SIZE = 11.5, 10
WIDEST_TEXT, MOST_TAGS = 190, 5


@dataclass(frozen=True)
class _Face:
    """The words on a box or a folded block, cut to fit."""

    title: str
    note: str
    lines: list[str]
    tags: list[tuple[str, str]]
    shape: str


class Drawing:
    """Measures and draws items. With no `paints`, their colours are their families'."""

    def __init__(
        self, unfolded: Collection[Block], keys: Mapping[Item, str], paints: Mapping[Item, Paint] | None
    ) -> None:
        self.unfolded, self.keys, self.paints = unfolded, keys, paints
        self.faces: dict[Item, _Face] = {}

    def size(self, item: Item) -> Size:
        if isinstance(item, Block) and item in self.unfolded:
            return Size(30 + text_width(_frame_title(item), SMALL_SIZE, bold=True), 0)
        face = self.faces[item] = self._face(item)
        is_block = isinstance(item, Block)
        head = text_width(face.title, TITLE_SIZE, bold=True) + 14 * is_block
        head += 12 + text_width(face.note, SMALL_SIZE) if face.note else 0
        widths = [text_width(line, SMALL_SIZE) for line in face.lines]
        widths += [11 + text_width(title, SMALL_SIZE) for title, _ in face.tags]
        height = HEAD + (LINE * len(widths) + 4 if widths else 0) + 5 * is_block
        width = max(head, *widths, 100 if is_block else 36) + 2 * INSET
        return Size(2 * round(width / 2), height, 6 + text_width(face.shape, SMALL_SIZE))

    def fill(self, item: Item) -> str | None:
        if self.paints is not None:
            return self.paints.get(item, Paint()).fill
        return item.family if isinstance(item, Box) and item.kind in ("node", "step") else None

    def tint(self, item: Item) -> str | None:
        """The item's colour in an overview. The frame of an unfolded block has none."""
        return (self.fill(item) or "wire") if item in self.faces else None

    def marks(self, arrangement: Arrangement, top: float, bottom: float) -> list[Mark]:
        """Whatever reaches between two heights."""
        places = {item: at for item, at in arrangement.places.items() if at.y < bottom and at.y + at.height > top - 20}
        routes = [route for route in arrangement.routes if route.points[0][1] < bottom and route.points[-1][1] > top]
        frames = [self._frame(item, at) for item, at in places.items() if item not in self.faces]
        return [*frames, *map(self._wire, routes), *(self._item(i, at) for i, at in places.items() if i in self.faces)]

    def _face(self, item: Item) -> _Face:
        note = self.paints[item].note if self.paints and item in self.paints else ""
        title = shorten(item.title, WIDEST_TEXT, TITLE_SIZE, bold=True, keep_end="/" in item.title)
        if isinstance(item, Block):
            lines = [_summary(item), *["cannot run"] * any(box.problem for box in item.boxes)]
            return _Face(title, note, lines, [], item.shape)
        lines = [shorten(line, WIDEST_TEXT, SMALL_SIZE) for line in item.lines] + ["cannot run"] * bool(item.problem)
        tags = [(shorten(words, WIDEST_TEXT, SMALL_SIZE), family) for words, family in item.tags]
        if len(tags) > MOST_TAGS:
            tags[MOST_TAGS - 1 :] = [(f"{len(tags) - MOST_TAGS + 1} more", "shape")]
        return _Face(title, note, lines, tags, item.shape)

    def _item(self, item: Item, at: Place) -> Group:
        face, fill, width, height = self.faces[item], self.fill(item), at.width, at.height
        is_block, is_end = isinstance(item, Block), isinstance(item, Box) and item.kind in ("input", "output")
        broken, has_body = any(box.problem for box in item.boxes), bool(face.lines or face.tags)
        radius, ink = HEAD / 2 if is_end else RADIUS, f"on-{fill}" if fill else "ink"
        marks: list[Mark] = []
        if is_block:  # a second sheet behind it says that there is more
            marks.append(Rect(3, height - 7, width - 6, 10, RADIUS - 1, fill="card", stroke="border"))
        marks.append(Rect(0, 0, width, height, radius, fill="card" if has_body or not fill else fill))
        if fill and has_body:
            marks += [Rect(0, 0, width, HEAD, RADIUS, fill=fill), Rect(0, HEAD - RADIUS, width, RADIUS, fill=fill)]
        if is_block:
            marks.append(Line([(INSET + 1, 8), (INSET + 5, 11.5), (INSET + 1, 15)], stroke=ink, stroke_width=1.5))
        if is_block or face.note:
            marks.append(Text(INSET + 13 * is_block, HEAD / 2, face.title, size=TITLE_SIZE, fill=ink, bold=True))
        else:
            marks.append(Text(width / 2, HEAD / 2, face.title, size=TITLE_SIZE, fill=ink, bold=True, anchor="middle"))
        if face.note:
            marks.append(Text(width - INSET, HEAD / 2, face.note, size=SMALL_SIZE, fill=ink, anchor="end"))
        y = HEAD + 2 + LINE / 2 - 3 * (is_block and not fill)
        for words, family in face.tags:
            marks.append(Rect(INSET, y - 3.5, 7, 7, 2, fill=family if self.paints is None else "wire"))
            marks.append(Text(INSET + 11, y, words, size=SMALL_SIZE))
            y += LINE
        for index, line in enumerate(face.lines, 1):
            colour = "danger" if broken and index == len(face.lines) else "muted"
            x, centred = (INSET, False) if is_block or face.note or face.tags else (width / 2, True)
            marks.append(Text(x, y, line, size=SMALL_SIZE, fill=colour, anchor="middle" if centred else "start"))
            y += LINE
        if isinstance(item, Block):
            marks += self._contents(item, width, height)
        edge = "danger" if broken else fill or ("wire" if is_end else "border")
        marks.append(
            Rect(0, 0, width, height, radius, stroke=edge, stroke_width=1 + broken, dashed=broken, role="wb-edge")
        )
        if face.shape:
            marks.append(
                Text(width / 2 + 6, height + 9 + is_block, face.shape, size=SMALL_SIZE, fill="muted", role="wb-shape")
            )
        return Group(marks, at.x, at.y, key=self.keys[item], tip=_tip(item), role="wb-block" if is_block else "wb-box")

    def _contents(self, block: Block, width: float, height: float) -> list[Mark]:
        """A bar of the families that are in a folded block."""
        if self.paints is not None:
            return []
        counts, x, marks = Counter(box.family for box in block.boxes), float(INSET), list[Mark]()
        for family in filter(counts.__contains__, FAMILIES):
            share = counts[family] / len(block.boxes) * (width - 2 * INSET + 1)
            marks.append(Rect(x, height - 9, max(share - 1, 0.5), 3.5, 1, fill=family))
            x += share
        return marks

    def _frame(self, block: Item, at: Place) -> Group:
        handle = [
            Rect(0, 0, self.size(block).width, 20, fill="paper", opacity=0),  # something to click between the letters
            Line([(8, 9), (11.5, 13), (15, 9)], stroke="muted", stroke_width=1.5),
            Text(20, 11, _frame_title(block), size=SMALL_SIZE, fill="muted", bold=True),
        ]
        marks = [
            Rect(0, 0, at.width, at.height, 8, fill="paper", opacity=0.45),
            Rect(0, 0, at.width, at.height, 8, stroke="border"),
            Group(handle, key=self.keys[block], tip=f"{block.title}\nClick to fold", role="wb-handle"),
        ]
        return Group(marks, at.x, at.y)

    def _wire(self, route: Route[Item]) -> Mark:
        key, (x, y) = self.keys[route.wire], route.points[-1]
        marks = [Line(route.points, curved=True, stroke="wire", stroke_width=1.2)]
        if route.arrow:
            marks.append(Line([(x - 3.2, y - 6), (x + 3.2, y - 6), (x, y)], closed=True, fill="wire"))
        return Group(marks, key=key, role="wb-wire")


def _frame_title(block: Item) -> str:
    return shorten(block.title, 130, SMALL_SIZE, bold=True, keep_end=True)


def _summary(block: Block) -> str:
    count = f"{len(block.boxes):,} {block.boxes[0].kind}s"
    layers = Counter(box.title for box in block.boxes if box.family == "layer").most_common(1)
    return shorten("".join([count, *(f" · {number} {title}" for title, number in layers)]), WIDEST_TEXT, SMALL_SIZE)


def _tip(item: Item) -> str:
    if isinstance(item, Block):
        return f"{item.title}\nClick to unfold"
    if item.kind in ("input", "output"):
        return f"{item.name}\nThe model's {item.kind}"
    return "\n".join(filter(None, [item.name, item.problem]))
