"""A corner of the logical tensor beside the cache lines that hold it. An element has its address as its key in both."""

import math
from collections.abc import Sequence
from itertools import product

from workbench.tensors.layout import CACHE_LINE, Sizes
from workbench.tensors.types import Array, describe
from workbench.views.chart import MARGIN
from workbench.views.layout.placement import Placement
from workbench.views.scene import Group, Line, Mark, Point, Rect, Scene, Text
from workbench.views.text import TIMES, shorten, text_width
from workbench.views.theme import SERIES
from workbench.wording import brief, plural, quantity

_CELL = 28
_ROW = 19
_BREAK = 13
_CAPTION = 15
_GAP = 10
_TOP, _HEIGHT, _OFFSETS = 96, 360, 56  # of the two halves, and the room for the addresses
_LEAST_HEIGHT = 90


def layout_scene(
    placement: Placement, focus: Sizes, width: float, height: float = 0, name: str = "", array: Array | None = None
) -> Scene:
    """The part shown is around the element `focus`, and fits in `height` unless that is 0.

    With the `array`, each element's tip gives its value.
    """
    if 0 in placement.shape:
        return Scene(width, 40, [Text(MARGIN, 20, "It has no elements.", fill="muted")])
    tallest = max(height - _TOP - 6, _LEAST_HEIGHT) if height else _HEIGHT
    return _Picture(placement, focus, width, tallest, array).scene(name)


def address_line(placement: Placement, index: Sizes, array: Array | None = None) -> str:
    """Where an element is, with the sum that gives its address."""
    address = placement.address(index)
    steps = [f"{term.digit(index)}{TIMES}{term.stride:,}" for term in placement.terms]
    total = " + ".join([f"{placement.origin:,}", *steps] if placement.origin else steps) or "0"
    names = "  ".join(f"{axis}={at}" for axis, at in zip(placement.axes, index, strict=True))
    value = "" if array is None else f" holds {array[index]!s} and"
    return f"{names or 'The element'}{value} is at byte {address:,} = {total}, in line {address // CACHE_LINE:,}"


class _Picture:
    def __init__(self, placement: Placement, focus: Sizes, width: float, tallest: float, array: Array | None) -> None:
        self.placement = placement
        self.focus = focus
        self.array = array
        self.width = width
        self.tallest = tallest
        axes = placement.axes
        rank = len(placement.shape)
        # The two axes of each little grid; the others pick the grid.
        self.flat = [axes.index("H"), axes.index("W")] if {"H", "W"} <= set(axes) else list(range(rank))[-2:]
        if rank > 2 and all(placement.shape[axis] == 1 for axis in self.flat):
            self.flat = [axis for axis in range(rank) if axis not in self.flat][-2:]
        self.outer = [axis for axis in range(rank) if axis not in self.flat]
        self.caption_height = _CAPTION * any(placement.shape[axis] > 1 for axis in self.outer)
        self.hue_axis = next((axes.index(axis) for axis in "OC" if axis in axes), 0 if rank > 1 else None)
        self.line_width = min(16 * _CELL, 0.56 * (width - 2 * MARGIN - _OFFSETS))
        self.memory_x = width - MARGIN - self.line_width
        self.room = self.memory_x - _OFFSETS - MARGIN - _GAP
        self.window = self._window()

    def scene(self, name: str) -> Scene:
        (tensor, start) = self._tensor()
        (memory, end) = self._memory()
        start = (MARGIN + start[0], _TOP + start[1])
        end = (self.memory_x + end[0], _TOP + end[1])
        # The link runs between the rows, so that it crosses no label. static/layout.js draws the pointer's likewise.
        out = (MARGIN + tensor.width, start[1])
        into = (self.memory_x - _OFFSETS + 14, end[1])
        bend = (out[0] + into[0]) / 2
        points = [start, start, out, out, (bend, out[1]), (bend, into[1]), into, into, end, end]
        link = Line(points, curved=True, stroke="ink", stroke_width=1.5)
        whole = all(len(part) == size for part, size in zip(self.window, self.placement.shape, strict=True))
        hue = "" if self.hue_axis is None else f", coloured by {self.placement.axes[self.hue_axis]}"
        part = f"{'The' if whole else 'Part of the'} tensor"
        lines = f"Memory, one cache line of {CACHE_LINE} bytes a row"
        marks = [
            *self._heading(name),
            Text(MARGIN, _TOP - 12, _fitting(self.room, part + hue, part, "Tensor"), bold=True),
            Text(self.memory_x - 8, _TOP - 12, "byte", size=11, fill="muted", anchor="end"),
            Text(self.memory_x, _TOP - 12, _fitting(self.line_width, lines, "Cache lines"), bold=True),
            Group(tensor.marks, MARGIN, _TOP, role="wb-logical"),
            Group(memory.marks, self.memory_x, _TOP, role="wb-memory"),
            Group([link], role="wb-inert wb-focus"),
        ]
        return Scene(self.width, _TOP + max(tensor.height, memory.height) + 6, marks)

    def _heading(self, name: str) -> list[Mark]:
        placement = self.placement
        used = math.prod(placement.shape) * placement.dtype.itemsize
        span = len(placement.span)
        extra = "padding and biases" if placement.bias_row else "padding" if self._is_blocked() else "gaps"
        summary = f"{describe(placement.dtype, placement.shape)} as {placement.title}: {quantity(span, 'bytes')}"
        summary += (
            f", of which {1 - used / span:.0%} {extra}" if span > used else ", shared by its elements" * (span < used)
        )
        spare = self.width - 2 * MARGIN - text_width(summary) - 10
        name = shorten(brief(name), spare, bold=True, keep_end=True) if spare > 50 else ""
        left = MARGIN + (text_width(name, bold=True) + 8 if name else 0)
        marks: list[Mark] = [
            Text(MARGIN, 17, name, bold=True),
            Text(left, 17, shorten(summary, self.width - MARGIN - left), fill="muted"),
        ]
        pitch = min(132, (self.width - 2 * MARGIN + 6) / max(len(placement.terms), 1))
        for at, term in enumerate(placement.terms):
            x = MARGIN + at * pitch
            title = placement.term_name(term)
            size = f"{TIMES}{term.size:,}"
            tip = f"{title} {size}\nstride {term.stride:,} bytes"
            size = size if text_width(title + size, bold=True) < pitch - 16 else ""
            stride = _fitting(pitch - 8, f"stride {term.stride:,} B", f"{term.stride:,} B", f"{term.stride:,}")
            marks += [
                Rect(x, 31, pitch - 6, 38, 6, fill="panel", stroke="border", tip=tip),
                Text(x + 6, 42, title, bold=True),
                Text(x + pitch - 12, 42, size, size=11, fill="muted", anchor="end"),
                Text(x + 6, 59, shorten(stride, pitch - 12, 11), size=11),
            ]
        return marks

    def _is_blocked(self) -> bool:
        return len(self.placement.terms) > len(self.placement.shape)

    def _window(self) -> list[range]:
        """Grow a box around the focus, an axis at a time, for as long as it and its cache lines fit."""
        shape = self.placement.shape

        def box(sizes: Sequence[int]) -> list[range]:
            # On a grid of its own size, so that the picture holds still while the focus moves inside it.
            starts = (min(at // size * size, n - size) for at, size, n in zip(self.focus, sizes, shape, strict=True))
            return [range(start, start + size) for start, size in zip(starts, sizes, strict=True)]

        sizes = [1] * len(shape)
        growing = [*reversed(self.flat), *reversed(self.outer)]
        while growing:
            axis = growing.pop(0)
            larger = [size + (at == axis) for at, size in enumerate(sizes)]
            if larger[axis] <= shape[axis] and self._fits(box(larger)):
                sizes = larger
                growing.append(axis)
        return box(sizes)

    def _fits(self, window: Sequence[range]) -> bool:
        across, grid_width, grid_height = self._grids(window)
        count = math.prod(len(window[axis]) for axis in self.outer)
        if grid_width > self.room or math.ceil(count / across) * (grid_height + _GAP) > self.tallest + _GAP:
            return False
        return max(self._line_tops(window).values()) + _ROW <= self.tallest

    def _grids(self, window: Sequence[range]) -> tuple[int, float, float]:
        """How many of the little grids go in a row, and the size of each with its caption."""
        rows, columns = [1, 1, *(len(window[axis]) for axis in self.flat)][-2:]
        caption = text_width(self._caption([window[axis][-1] for axis in self.outer]), 10)
        width = max(columns * _CELL, caption)
        return max(int((self.room + _GAP) // (width + _GAP)), 1), width, rows * _ROW + self.caption_height

    def _caption(self, outer: Sequence[int]) -> str:
        pairs = zip(self.outer, outer, strict=True)
        return "  ".join(f"{self.placement.axes[axis]}={at}" for axis, at in pairs if self.placement.shape[axis] > 1)

    def _line_tops(self, window: Sequence[range]) -> dict[int, float]:
        """The cache lines to show, each with its height on the page: all if they fit, else those of the window."""
        placement = self.placement
        lines: Sequence[int] = range(placement.span[-1] // CACHE_LINE + 1)
        if len(lines) * _ROW > self.tallest:
            addresses = [placement.address(index) for index in product(*window)]
            if placement.bias_row:
                addresses += [at - at % placement.terms[0].stride + at % placement.bias_row for at in addresses]
            lines = sorted({address // CACHE_LINE for address in addresses})
        tops = {}
        y = 0.0
        for line, before in zip(lines, [-1, *lines], strict=False):
            tops[line] = y = y + _BREAK * (line > before + 1)
            y += _ROW
        return tops

    def _tensor(self) -> tuple[Scene, Point]:
        """And the place of the focus."""
        marks = list[Mark]()
        focus = (0.0, 0.0)
        right = 0.0
        bottom = 0.0
        across, grid_width, grid_height = self._grids(self.window)
        for at, outer in enumerate(product(*(self.window[axis] for axis in self.outer))):
            left = at % across * (grid_width + _GAP)
            top = at // across * (grid_height + _GAP)
            marks.append(Text(left, top + 6, self._caption(outer), size=10, fill="muted"))
            for flat in product(*(self.window[axis] for axis in self.flat)):
                known = dict(zip((*self.outer, *self.flat), (*outer, *flat), strict=True))
                index = tuple(known[axis] for axis in range(len(known)))
                row, column = [0, 0, *(known[axis] - self.window[axis].start for axis in self.flat)][-2:]
                x, y = left + column * _CELL, top + self.caption_height + row * _ROW
                marks += self._element(index, x, y, _CELL)
                focus = (x + _CELL / 2, y + _ROW - 0.5) if index == self.focus else focus
                right = max(right, x + _CELL)
                bottom = y + _ROW
        return Scene(right, bottom, marks), focus

    def _memory(self) -> tuple[Scene, Point]:
        """And the place of the focus."""
        placement = self.placement
        itemsize = self.placement.dtype.itemsize
        marks = list[Mark]()
        tops = self._line_tops(self.window)
        per_byte = self.line_width / CACHE_LINE
        shown = {placement.address(index): index for index in (*product(*self.window), self.focus)}
        before = -1
        for line, y in tops.items():
            if line > before + 1:
                skipped = plural(line - before - 1, "line")
                marks.append(
                    Text(
                        self.line_width / 2,
                        y - _BREAK / 2 - 0.5,
                        f"… {skipped} …",
                        size=9,
                        fill="muted",
                        anchor="middle",
                    )
                )
            before = line
            start = line * CACHE_LINE
            marks.append(Text(-8, y + _ROW / 2, f"{start:,}", size=10, fill="muted", anchor="end"))
            marks.append(Rect(0, y, self.line_width - 1, _ROW - 1, 2, fill="panel"))
            # A field of a record, or a view of bytes, may start anywhere; the rest lie on the grid of the first.
            starts = {*range(start + placement.origin % itemsize, start + CACHE_LINE, itemsize)}
            for address in sorted(starts | {at for at in shown if at // CACHE_LINE == line}):
                box = (address - start) * per_byte, y, min(itemsize, start + CACHE_LINE - address) * per_byte
                if address in placement.span:
                    marks += self._slot(address, shown.get(address) or placement.index_at(address), *box)
        line, within = divmod(placement.address(self.focus), CACHE_LINE)
        return Scene(self.line_width, tops[before] + _ROW, marks), (within * per_byte + 1, tops[line] + _ROW - 0.5)

    def _slot(self, address: int, index: Sizes | None, x: float, y: float, width: float) -> list[Mark]:
        placement = self.placement
        if index is not None and placement.holds(index):
            return self._element(index, x, y, width)
        bias = placement.bias_at(address)
        box = (x + 0.5, y + 0.5, width - 2, _ROW - 2, 2)
        if bias is not None and bias < placement.shape[placement.axes.index("O")]:
            cell = Rect(*box, fill="paper", stroke=_hue(bias), tip=f"the bias of filter {bias} is at byte {address:,}")
            return [cell, *_label("bias", x, y, width, "ink")]
        if index is None and bias is None:
            return [Rect(*box, fill="paper", stroke="grid", tip=f"not part of this tensor, at byte {address:,}")]
        cell = Rect(*box, fill="grid", stroke="wire", dashed=True, tip=f"padding, at byte {address:,}")
        return [cell, *_label("pad" if width > 20 else "", x, y, width, "muted")]

    def _element(self, index: Sizes, x: float, y: float, width: float) -> list[Mark]:
        """Pale, if it is outside the window."""
        hue = _hue(0 if self.hue_axis is None else index[self.hue_axis])
        inside = all(at in part for at, part in zip(index, self.window, strict=True))
        key = str(self.placement.address(index))
        tip = address_line(self.placement, index, self.array)
        edge = "ink" if index == self.focus else None
        cell = Rect(
            x,
            y,
            width - 1,
            _ROW - 1,
            2,
            fill=hue,
            stroke=edge,
            stroke_width=2,
            opacity=1 if inside else 0.28,
            key=key,
            tip=tip,
        )
        words = ",".join(str(index[axis]) for axis in self.flat)
        return [cell, *_label(words if inside else "", x, y, width, f"on-{hue}")]


def _fitting(room: float, *wordings: str) -> str:
    """The first that fits, or else the last."""
    return next((words for words in wordings if text_width(words, bold=True) <= room), wordings[-1])


def _hue(number: int) -> str:
    return SERIES[number % (len(SERIES) - 1)]  # not grey, which would look like padding


def _label(words: str, x: float, y: float, width: float, colour: str) -> list[Mark]:
    size = min(9.5, 9.5 * (width - 4) / text_width(words, 9.5)) if words else 0
    centre = x + (width - 1) / 2, y + (_ROW - 1) / 2
    return (
        [Text(*centre, words, size=round(size, 1), fill=colour, anchor="middle", role="wb-inert")]
        if size >= 6.5
        else []
    )
