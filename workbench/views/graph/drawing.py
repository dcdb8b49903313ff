"""How boxes, blocks and wires look."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Literal, NamedTuple

from workbench.views.graph.colouring import Paint
from workbench.views.graph.diagram import Block, Item
from workbench.views.graph.layout import Route
from workbench.views.graph.nesting import Arrangement, Place, Size
from workbench.views.scene import Group, Line, Mark, Rect, Text
from workbench.views.text import TIMES, shorten, text_width
from workbench.views.theme import FAMILIES
from workbench.wording import plural, printable

HEAD = 23
LINE = 15
RADIUS = 5
INSET = 9
TITLE_SIZE = 11.5
SMALL_SIZE = 10
WIDEST_TEXT = 190
MOST_TAGS = 5
IDLE_OPACITY = 0.5
_UNPAINTED = Paint()
_BY_FAMILY = Paint(by_family=True)


class Face(NamedTuple):
    """All that decides how a box or a folded block looks. Its words are cut to fit."""

    title: str
    note: str
    lines: tuple[str, ...]
    tags: tuple[tuple[str, str], ...]  # each with its colour
    shape: str
    fill: str | None
    is_block: bool = False
    is_end: bool = False  # an input or an output of the model
    is_broken: bool = False
    contents: tuple[tuple[str, float], ...] = ()  # each family's share of a block
    label: str = ""  # the path of a box's module
    is_idle: bool = False  # in a body that did not run


class Drawing:
    """Measures and draws what shows of a graph. With no `paints`, the items' colours are their families'."""

    def __init__(
        self, unfolded: Collection[Block], keys: Mapping[Item, int], paints: Mapping[Item, Paint] | None
    ) -> None:
        self.unfolded = unfolded
        self.keys = keys
        self.paints = paints

    def size(self, item: Item) -> Size:
        if item in self.unfolded:
            return Size(frame_width(frame_title(item, self.paints)), 0)
        return size_of(face_of(item, self.paints))

    def marks(self, arrangement: Arrangement, top: float, bottom: float) -> list[Mark]:
        """Whatever reaches between two heights."""
        places = {item: at for item, at in arrangement.places.items() if at.y < bottom and at.y + at.height > top - 20}
        routes = [route for route in arrangement.routes if route.points[0][1] < bottom and route.points[-1][1] > top]
        frames = [
            draw_frame(frame_title(item, self.paints), at) for item, at in places.items() if item in self.unfolded
        ]
        wires = [_draw_wire(route, str(self.keys[route.wire])) for route in routes]
        faces = [
            draw_face(face_of(item, self.paints), at, str(self.keys[item]))
            for item, at in places.items()
            if item not in self.unfolded
        ]
        return [*frames, *wires, *faces]


def face_of(item: Item, paints: Mapping[Item, Paint] | None) -> Face:
    paint = _BY_FAMILY if paints is None else paints.get(item, _UNPAINTED)
    is_path = isinstance(item, Block) and bool(item.modules or item.count > 1)
    title = (
        _fitted_path(item.title, TITLE_SIZE, bold=True)
        if is_path
        else _fitted(item.title, TITLE_SIZE, bold=True, keep_end="/" in item.title)
    )
    is_broken = any(box.problem for box in item.boxes)
    warning = ("cannot run",) if is_broken else ()
    if isinstance(item, Block):
        contents = _contents(item) if paint.by_family else ()
        lines = (*filter(None, [_fitted(class_of(item))]), _summary(item), *warning)
        face = Face(title, paint.note, lines, (), item.shape, paint.fill, True, False, is_broken, contents)
        return face._replace(is_idle=item.is_idle)
    is_end = item.is_end
    fill = item.family if paint.by_family and not is_end else paint.fill
    lines = (*map(_fitted, item.lines), *warning)
    tags = list(item.tags)
    if len(tags) > MOST_TAGS:
        tags[MOST_TAGS - 1 :] = [(f"{len(tags) - MOST_TAGS + 1} more", "shape")]
    coloured = tuple((_fitted(words), family if paint.by_family or is_end else "wire") for words, family in tags)
    label = _fitted_path(item.label, SMALL_SIZE)
    return Face(title, paint.note, lines, coloured, item.shape, fill, False, is_end, is_broken, (), label, item.is_idle)


def class_of(block: Block) -> str:
    """As in "BasicBlock", with the count in front if it is repeated. For a body, how often it ran."""
    if block.frame:
        return " · ".join(filter(None, [block.frame.how_often, block.kind]))
    return f"{block.count} {TIMES} {block.kind or 'the same block'}" if block.count > 1 else block.kind


@lru_cache(maxsize=1024)
def size_of(face: Face) -> Size:
    head = text_width(face.title, TITLE_SIZE, bold=True) + (14 if face.is_block else 0)
    head += 12 + text_width(face.note, SMALL_SIZE) if face.note else 0
    widths = [text_width(line, SMALL_SIZE) for line in (*filter(None, [face.label]), *face.lines)]
    widths += [11 + text_width(title, SMALL_SIZE) for title, _ in face.tags]
    height = HEAD + (LINE * len(widths) + 4 if widths else 0) + (5 if face.is_block else 0)
    width = max(head, *widths, 100 if face.is_block else 36) + 2 * INSET
    return Size(2 * round(width / 2), height, 6 + text_width(face.shape, SMALL_SIZE))


def draw_face(face: Face, at: Place, key: str | None = None) -> Group:
    """static/marks.js finds the title, the note and the label by their roles."""
    fill = face.fill
    width = at.width
    height = at.height
    has_body = bool(face.label or face.lines or face.tags)
    radius = HEAD / 2 if face.is_end else RADIUS
    ink = f"on-{fill}" if fill else "ink"
    marks: list[Mark] = []
    if face.is_block:  # a second sheet behind it says that there is more
        marks.append(Rect(3, height - 7, width - 6, 10, RADIUS - 1, fill="card", stroke="border"))
    marks.append(Rect(0, 0, width, height, radius, fill="card" if has_body or not fill else fill))
    if fill and has_body:
        marks += [Rect(0, 0, width, HEAD, RADIUS, fill=fill), Rect(0, HEAD - RADIUS, width, RADIUS, fill=fill)]
    title = Text(INSET, HEAD / 2, face.title, size=TITLE_SIZE, fill=ink, bold=True, role="wb-caption")
    if face.is_block:
        marks.append(Line([(INSET + 1, 8), (INSET + 5, 11.5), (INSET + 1, 15)], stroke=ink, stroke_width=1.5))
        title = replace(title, x=INSET + 13)
    elif not face.note:
        title = replace(title, x=width / 2, anchor="middle")
    marks.append(title)
    if face.note:
        marks.append(
            Text(width - INSET, HEAD / 2, face.note, size=SMALL_SIZE, fill=ink, anchor="end", role="wb-figure")
        )
    marks += _draw_body(face, width, height)
    edge = "danger" if face.is_broken else fill or ("wire" if face.is_end else "border")
    weight = 2 if face.is_broken else 1
    marks.append(
        Rect(0, 0, width, height, radius, stroke=edge, stroke_width=weight, dashed=face.is_broken, role="wb-edge")
    )
    if face.shape:
        below = height + (10 if face.is_block else 9)
        marks.append(Text(width / 2 + 6, below, face.shape, size=SMALL_SIZE, fill="muted", role="wb-shape"))
    role = "wb-block" if face.is_block else "wb-box"
    return Group(marks, at.x, at.y, key=key, role=role, opacity=IDLE_OPACITY if face.is_idle else 1)


def draw_frame(title: str, at: Place) -> Group:
    """Of an unfolded block."""
    handle = [
        Rect(0, 0, frame_width(title), 20, fill="paper", opacity=0),  # something to click between the letters
        Line([(8, 9), (11.5, 13), (15, 9)], stroke="muted", stroke_width=1.5),
        Text(20, 11, title, size=SMALL_SIZE, fill="muted", bold=True),
    ]
    marks = [
        Rect(0, 0, at.width, at.height, 8, fill="paper", opacity=0.45, role="wb-sheet"),
        Rect(0, 0, at.width, at.height, 8, stroke="border", role="wb-sheet"),
        Group(handle, role="wb-handle"),
    ]
    return Group(marks, at.x, at.y)


def frame_title(block: Item, paints: Mapping[Item, Paint] | None) -> str:
    """Its path and class; and its time, unless the colours stand for a number, whose scale has only what is folded."""
    paint = (paints or {}).get(block, _UNPAINTED)
    path = _fitted_path(block.title, SMALL_SIZE, bold=True, width=150)
    kind = class_of(block) if isinstance(block, Block) else ""
    parts = [path, shorten(kind, 130, SMALL_SIZE, bold=True), paint.note if paint.by_family else ""]
    return " · ".join(filter(None, parts))


def frame_width(title: str) -> float:
    """The least that holds this title."""
    return 30 + text_width(title, SMALL_SIZE, bold=True)


def _draw_body(face: Face, width: float, height: float) -> list[Mark]:
    """The tags, the lines, and a bar of the families that are in a block."""
    marks: list[Mark] = []
    y = HEAD + 2 + LINE / 2 - (3 if face.is_block and not face.fill else 0)
    centred = not (face.is_block or face.note or face.tags)
    x = width / 2 if centred else INSET
    anchor: Literal["middle", "start"] = "middle" if centred else "start"
    if face.label:
        marks.append(Text(x, y, face.label, size=SMALL_SIZE, anchor=anchor, role="wb-label"))
        y += LINE
    for words, colour in face.tags:
        marks += [Rect(INSET, y - 3.5, 7, 7, 2, fill=colour), Text(INSET + 11, y, words, size=SMALL_SIZE)]
        y += LINE
    for number, line in enumerate(face.lines, 1):
        is_class = face.is_block and number < len(face.lines) - face.is_broken
        colour = "danger" if face.is_broken and number == len(face.lines) else "ink" if is_class else "muted"
        marks.append(Text(x, y, line, size=SMALL_SIZE, fill=colour, anchor=anchor))
        y += LINE
    x = INSET
    for family, share in face.contents:
        length = share * (width - 2 * INSET + 1)
        marks.append(Rect(x, height - 9, max(length - 1, 0.5), 3.5, 1, fill=family))
        x += length
    return marks


def _draw_wire(route: Route[Item], key: str) -> Mark:
    x, y = route.points[-1]
    marks = [Line(route.points, curved=True, stroke="wire", stroke_width=1.2)]
    if route.arrow:
        marks.append(Line([(x - 3.2, y - 6), (x + 3.2, y - 6), (x, y)], closed=True, fill="wire"))
    return Group(marks, key=key, role="wb-wire")


@lru_cache(maxsize=1024)
def _fitted(text: str, size: float = SMALL_SIZE, bold: bool = False, keep_end: bool = False) -> str:
    return printable(shorten(text, WIDEST_TEXT, size, bold=bold, keep_end=keep_end))


def _fitted_path(path: str, size: float, bold: bool = False, width: float = WIDEST_TEXT) -> str:
    """With as many of its last parts as fit, whole."""
    cut = shorten(path, width, size, bold=bold, keep_end=True)
    return printable(cut if cut == path else re.sub(r"^…[^./]*[./](?=.*[^\d.])", "…", cut))


def _contents(block: Block) -> tuple[tuple[str, float], ...]:
    counts = Counter(box.family for box in block.boxes if not box.is_end)
    return tuple((family, counts[family] / counts.total()) for family in FAMILIES if family in counts)


def _summary(block: Block) -> str:
    kinds = [box.kind for box in block.boxes if not box.is_end]
    count = plural(len(kinds), kinds[0] if kinds else "node")
    layers = Counter(box.title for box in block.boxes if box.family == "layer").most_common(1)
    return _fitted("".join([count, *(f" · {number} {title}" for title, number in layers)]))
