"""A layered layout, from top to bottom, of cells of any size.

The layout libraries that are quick enough for thousands of nodes treat a node as a point. We need sizes, since an
unfolded block is one large cell of its parent's layout; fixed places where wires enter and leave such a cell; and one
trunk for all the readers of a result, without which a transformer's mask alone makes thousands of long edges.

Cells stand in rows. A wire that passes a row takes a slot in it, as a cell does, and bends only in the gaps between
rows. So no two cells overlap, and no wire crosses a cell.
"""

import math
from bisect import bisect, insort
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from itertools import pairwise
from typing import Generic, TypeVar

from workbench.views.scene import Point

CELL_GAP, WIRE_GAP = 22, 14  # across a row
STEM = 15  # the straight piece under a cell, beside which its label stands
ARROW = 6
SWEEPS = 3

Wire = TypeVar("Wire", bound=Hashable)


@dataclass(eq=False, slots=True)
class Cell(Generic[Wire]):
    """`entries` and `exits` give each wire's offset from the middle; an entry of None may be anywhere on the top edge.

    `reach` is how far right of the middle a label extends. The layout sets `x` and `y`, the top left corner.
    """

    width: float
    height: float
    entries: dict[Wire, float | None]
    exits: dict[Wire, float]
    reach: float = 0
    x: float = 0
    y: float = 0


@dataclass(slots=True)
class Route(Generic[Wire]):
    """A start, and three points for each cubic piece. It has an `arrow` if it ends at a cell's free entry."""

    wire: Wire
    points: list[Point]
    arrow: bool = False

    def down_to(self, y: float) -> None:
        x, top = self.points[-1]
        if y > top:
            if len(self.points) > 3 and self.points[-4][0] == x:  # lengthen the last piece, which is straight too
                del self.points[-3:]
            self.points += [self.points[-1], (x, y), (x, y)]


@dataclass(frozen=True)
class Layout(Generic[Wire]):
    """`inlets` and `outlets` say where wires cross the top and the bottom edge."""

    width: float
    height: float
    routes: list[Route[Wire]]
    inlets: dict[Wire, float]
    outlets: dict[Wire, float]


@dataclass(eq=False, slots=True)
class _Slot(Generic[Wire]):
    """A place in a row, for a cell or a passing wire. It stands at `offset` from its `column`'s x."""

    cell: Cell[Wire] | None
    left: float = 0
    right: float = 0
    ups: "list[_Link[Wire]]" = field(default_factory=list)
    downs: "list[_Link[Wire]]" = field(default_factory=list)
    index: int = 0
    above: "_Link[Wire] | None" = None  # the links that are kept vertical
    below: "_Link[Wire] | None" = None
    column: int = 0
    offset: float = 0
    x: float = 0


@dataclass(eq=False, slots=True)
class _Link(Generic[Wire]):
    """A wire's way across one gap, between offsets from the middles of two slots."""

    wire: Wire
    upper: _Slot[Wire]
    lower: _Slot[Wire]
    start: float
    end: float

    def positions(self) -> Point:
        """Where it stands in the order of each row."""
        upper = self.upper
        lower = self.lower
        return upper.index + self.start / (2 * upper.left + 1), lower.index + self.end / (2 * lower.left + 1)


Rows = list[list[_Slot[Wire]]]


def lay_out(cells: Sequence[Cell[Wire]], outlets: Sequence[Wire] = ()) -> Layout[Wire]:
    """Place `cells`, each of which comes after those that feed it. A wire that none of them makes comes from above."""
    rows = _rows(cells, outlets)
    _untangle(rows)
    _straighten(rows)
    width = _spread(rows)
    height, routes = _route(rows)
    inlets = {slot.downs[0].wire: slot.x for slot in rows[0]}
    return Layout(width, height, routes, inlets, {slot.ups[0].wire: slot.x for slot in rows[-1]})


def _ranks(cells: Sequence[Cell[Wire]]) -> dict[Cell[Wire], int]:
    """Each cell's row, from 1: as high as it can be, unless standing just above its readers makes wires shorter."""
    makers = {wire: cell for cell in cells for wire in cell.exits}
    ranks: dict[Cell[Wire], int] = {}
    readers = defaultdict(list)
    for cell in cells:
        sources = [makers[wire] for wire in cell.entries if wire in makers]
        ranks[cell] = 1 + max((ranks[source] for source in sources), default=0)
        for source in sources:
            readers[source].append(cell)
    fed = {cell for cell in cells if cell.entries}
    for cell in reversed(cells):
        if cell not in fed and readers[cell]:
            ranks[cell] = min(ranks[reader] for reader in readers[cell]) - 1
    return ranks


def _rows(cells: Sequence[Cell[Wire]], outlets: Sequence[Wire]) -> Rows[Wire]:
    """The slots, linked from row to row. The first and last rows hold only the wires that come in and go out."""
    ranks = _ranks(cells)
    rows: Rows[Wire] = [[] for _ in range(max(ranks.values(), default=0) + 2)]
    trunks: dict[Wire, tuple[int, list[_Slot[Wire]]]] = {}  # the row where a wire starts, and its slots from there

    def join(wire: Wire, lower: _Slot[Wire], rank: int) -> None:
        if wire not in trunks:
            rows[0].append(_Slot(None))
            trunks[wire] = 0, [rows[0][-1]]
        first, trunk = trunks[wire]
        while first + len(trunk) < rank:
            rows[first + len(trunk)].insert(0, passing := _Slot[Wire](None))
            _link(wire, trunk[-1], passing)
            trunk.append(passing)
        _link(wire, trunk[rank - 1 - first], lower)

    for cell, rank in ranks.items():
        rows[rank].append(slot := _Slot(cell, cell.width / 2, max(cell.width / 2, cell.reach)))
        for wire in cell.entries:
            join(wire, slot, rank)
        trunks.update((wire, (rank, [slot])) for wire in cell.exits)
    for wire in outlets:
        rows[-1].append(_Slot(None))
        join(wire, rows[-1][-1], len(rows) - 1)
    return rows


def _link(wire: Wire, upper: _Slot[Wire], lower: _Slot[Wire]) -> None:
    start = upper.cell.exits[wire] if upper.cell else 0
    end = lower.cell.entries[wire] if lower.cell else 0
    upper.downs.append(link := _Link(wire, upper, lower, start, end or 0))
    lower.ups.append(link)


def _untangle(rows: Rows[Wire]) -> None:
    """Sort each row by where its slots' neighbours are, down and up in turn, and keep the order that crosses least."""

    def number(row: list[_Slot[Wire]]) -> None:
        for index, slot in enumerate(row):
            slot.index = index

    def middle(slot: _Slot[Wire], downwards: bool) -> float:
        links = slot.ups if downwards else slot.downs
        return sum(link.positions()[not downwards] for link in links) / len(links)

    for row in rows:
        number(row)
    crowded = [row for row in rows if len(row) > 1]
    best = []
    fewest = math.inf
    for sweep in range(2 * SWEEPS + 1):
        downwards = sweep % 2 == 0
        for row in crowded if downwards else reversed(crowded):
            tied = [slot for slot in row if (slot.ups if downwards else slot.downs)]  # the others keep their places
            for index, slot in zip(
                [s.index for s in tied], sorted(tied, key=lambda s: middle(s, downwards)), strict=True
            ):
                row[index] = slot
                slot.index = index
        if downwards and (crossings := sum(map(_crossings, rows))) < fewest:
            best = [list(row) for row in crowded]
            fewest = crossings
        if not fewest:
            break
    for row, order in zip(crowded, best, strict=True):
        row[:] = order
        number(row)


def _crossings(row: Sequence[_Slot[Wire]]) -> int:
    """In the gap under a row."""
    ends: list[float] = []
    count = 0
    for _, end in sorted(link.positions() for slot in row for link in slot.downs):
        count += len(ends) - bisect(ends, end)
        insort(ends, end)
    return count


def _straighten(rows: Rows[Wire]) -> None:
    """Choose links to keep vertical, no two of which cross: trunks, then plain chains, then each fork's main branch."""
    taken: list[list[tuple[int, int]]] = [[] for _ in rows]

    def keep(link: _Link[Wire], gap: list[tuple[int, int]]) -> None:
        pair = link.upper.index, link.lower.index
        at = bisect(gap, pair)
        crosses = (at > 0 and gap[at - 1][1] > pair[1]) or (at < len(gap) and gap[at][1] < pair[1])
        if not (link.upper.below or link.lower.above or crosses):
            link.upper.below = link.lower.above = link
            gap.insert(at, pair)

    gaps = [[link for slot in row for link in slot.downs] for row in rows]
    strands: dict[_Slot[Wire], list[int]] = defaultdict(lambda: [0])  # the number of cells in each unforked run
    for links, gap in zip(gaps, taken, strict=True):
        for link in links:
            if link.upper.cell is None and link.lower.cell is None and link.upper.ups and link.lower.downs:
                keep(link, gap)
        for link in links:
            if len(link.upper.downs) == len(link.lower.ups) == 1:
                keep(link, gap)
        for link in links:
            if link.lower.above is link:
                strands[link.lower] = strands[link.upper]
        for slot in {link.lower for link in links}:
            strands[slot][0] += slot.cell is not None

    def preference(link: _Link[Wire]) -> tuple[float, ...]:
        off_centre = _off_centre(link.lower, [each.lower for each in link.upper.downs])
        off_centre += _off_centre(link.upper, [each.upper for each in link.lower.ups])
        lengths = strands[link.upper][0], strands[link.lower][0]
        return min(lengths) == 0, off_centre, -sum(lengths)

    for links, gap in zip(gaps, taken, strict=True):
        for link in sorted((link for link in links if not (link.upper.below or link.lower.above)), key=preference):
            keep(link, gap)


def _off_centre(slot: _Slot[Wire], fellows: Sequence[_Slot[Wire]]) -> int:
    return int(abs(slot.index - sum(fellow.index for fellow in fellows) / len(fellows)))


def _spread(rows: Rows[Wire]) -> float:
    """Give each slot its x, and return the width. Slots joined by vertical links move as one column."""
    slots = [slot for row in rows for slot in row]
    count = 0
    for slot in slots:
        if link := slot.above:
            slot.column = link.upper.column
            slot.offset = link.upper.offset + link.start - link.end
        else:
            slot.column = count
            count = count + 1
    lefts: list[dict[int, float]] = [{} for _ in range(count)]  # the least distance to each column on that side
    rights: list[dict[int, float]] = [{} for _ in range(count)]
    for a, b in (pair for row in rows for pair in pairwise(row)):
        distance = a.offset + a.right + (CELL_GAP if a.cell and b.cell else WIRE_GAP) + b.left - b.offset
        distance = max(distance, lefts[b.column].get(a.column, -math.inf))
        lefts[b.column][a.column] = rights[a.column][b.column] = distance
    pulls: list[list[tuple[int, float]]] = [[] for _ in range(count)]  # where a bent link would be straight
    for link in (link for slot in slots for link in slot.downs if link.upper.column != link.lower.column):
        shift = link.upper.offset + link.start - link.lower.offset - link.end
        pulls[link.lower.column].append((link.upper.column, shift))
        pulls[link.upper.column].append((link.lower.column, -shift))

    order = list(TopologicalSorter(dict(enumerate(lefts))).static_order())
    xs = [0.0] * count
    for column in order:
        xs[column] = max((xs[other] + distance for other, distance in lefts[column].items()), default=0)
    for column in (order[::-1] + order) * 2 * SWEEPS:
        low = max((xs[other] + distance for other, distance in lefts[column].items()), default=-math.inf)
        high = min((xs[other] - distance for other, distance in rights[column].items()), default=math.inf)
        if pulls[column]:
            wanted = sum(xs[other] + shift for other, shift in pulls[column]) / len(pulls[column])
            xs[column] = max(low, min(high, wanted))
    edge = min((xs[slot.column] + slot.offset - slot.left for slot in slots), default=0)
    for slot in slots:
        slot.x = xs[slot.column] + slot.offset - edge
    return max((slot.x + slot.right for slot in slots), default=0)


def _route(rows: Rows[Wire]) -> tuple[float, list[Route[Wire]]]:
    """Give each cell its place, and return the height and the wires' ways."""
    routes: list[Route[Wire]] = []
    arriving: dict[_Slot[Wire], Route[Wire]] = {}
    top = 0.0
    for row in rows[:-1]:
        cells = [(slot, slot.cell) for slot in row if slot.cell]
        for slot, cell in cells:
            cell.x = slot.x - slot.left
            cell.y = top
        links = [(link, link.upper.x + link.start, _arrival(link)) for slot in row for link in slot.downs]
        bend = max((abs(end - start) for _, start, end in links), default=0)
        turn = top + max((cell.height for _, cell in cells), default=0)
        turn += STEM if any(cell.reach for _, cell in cells) else 0
        landing = turn + (4 if bend < 1 else min(14 + bend / 7, 70))
        bottom = landing + (ARROW if links else 0)
        for link, start, end in links:
            upper = link.upper
            lower = link.lower
            route = arriving.pop(upper, None)
            if route is None:  # it starts at a cell, at the top edge, or where it leaves its trunk
                y = top + upper.cell.height if upper.cell else turn
                routes.append(route := Route(link.wire, [(start, y)]))
            if abs(end - start) > 0.01:
                route.down_to(turn)
                route.points += [(start, landing - (landing - turn) * 0.3), (end, turn + (landing - turn) * 0.3)]
                route.points.append((end, landing))
            route.down_to(bottom)
            if lower.cell:
                route.arrow = lower.cell.entries[link.wire] is None
            else:
                arriving[lower] = route
        top = bottom
    return top, routes


def _arrival(link: _Link[Wire]) -> float:
    """The x at which a link ends. Several that reach one cell fan out over its top edge, in the order they come."""
    lower = link.lower
    if lower.cell is None or lower.cell.entries[link.wire] is not None or len(lower.ups) == 1:
        return lower.x + link.end
    room = max(lower.left - 8, 1)
    return lower.x + room * math.tanh((link.upper.x + link.start - lower.x) / (room + 110))
