"""What each axis of each activation stands for, worked out from the operators between the input and it.

An axis is a tuple of `Digit`s, the slowest first, so that it can be followed through reshapes: flattening H and W gives
an axis of two digits, and splitting H into windows gives two axes with a digit of H each. Sizes alone never decide.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from workbench import ops
from workbench.graph.graph import Graph, Node, Value
from workbench.ops.axes import axes_of, integers
from workbench.tensors.layout import Sizes
from workbench.vision.tokens import Stretch
from workbench.vision.tokens.places import ELEMENTWISE, IN_PLACE, plain_op


@dataclass(frozen=True)
class Digit:
    """`role` is "N", "C", "H", "W", or "" if it is not known. A digit with a `stretch` counts places in the picture.

    Patches among other tokens, such as a class token, are one digit: `patches` is their axis, from index `offset` on.
    """

    size: int
    role: str = ""
    stretch: Stretch | None = None
    patches: "Axis" = ()
    offset: int = 0


Axis: TypeAlias = tuple[Digit, ...]
Axes: TypeAlias = tuple[Axis, ...]


class Meaning(NamedTuple):
    """A tensor of planes. `letters` has N, C, H or W for each axis; any more axes before those count as N.

    `ground` is what its rows and its columns cover of the picture, or None if its cells are not places in it.
    """

    letters: str
    ground: tuple[Stretch, Stretch] | None


class AxisMap:
    """Of a graph whose sizes are known. `pictures` has the layout, such as "NHWC", of each input that is a picture."""

    def __init__(self, graph: Graph, pictures: Mapping[str, str]) -> None:
        self._axes: dict[Value, Axes] = {}
        for x in graph.inputs:
            if x.name in pictures and x.type.is_static:
                self._axes[x] = tuple(
                    (Digit(size, role, Stretch(0, 1) if role in "HW" else None),)
                    for role, size in zip(pictures[x.name], x.sizes, strict=True)
                )
        for node in graph.nodes:
            if all(value.type.is_static and value.type.size for value in (*node.inputs[:1], *node.outputs)):
                self._axes.update(zip(node.outputs, self._results(node), strict=False))

    def meaning(self, value: Value) -> Meaning | None:
        """None unless the tensor has just one axis of rows and one of columns, as an attention matrix has not."""
        digits = [_leading(axis) for axis in self._axes.get(value, ())]
        roles = [digit.role for digit in digits]
        if roles.count("H") != 1 or roles.count("W") != 1:
            return None
        others = [at for at, role in enumerate(roles) if role not in ("H", "W")]
        channels = [at for at in others if roles[at] != "N"][-1:]
        for at in others:
            roles[at] = "C" if at in channels else "N"
        rows, columns = (digits[roles.index(role)] for role in "HW")
        is_plane = value.sizes[roles.index("H")] > 1 and value.sizes[roles.index("W")] > 1
        ground = (rows.stretch, columns.stretch) if is_plane and rows.stretch and columns.stretch else None
        return Meaning("".join(roles), ground)

    def _of(self, value: Value) -> Axes:
        return self._axes.get(value) or tuple((Digit(size),) for size in value.sizes)

    def _results(self, node: Node) -> Sequence[Axes]:
        """For each of the node's results; none if the operator is not understood."""
        op = plain_op(node)
        if not node.inputs or isinstance(op, ops.Foreign) or not all(x.type.is_static for x in node.inputs):
            return []
        x = self._of(node.inputs[0])
        sizes = node.output.sizes
        if isinstance(op, (*IN_PLACE, ops.Scatter)):
            return [x]
        if isinstance(op, ELEMENTWISE):
            return [_broadcast([self._of(each) for each in node.inputs], sizes)]
        if isinstance(op, ops.Expand | ops.Tile):
            return [_broadcast([x], sizes)]
        if isinstance(op, ops.Transpose):
            return [tuple(x[axis] for axis in op.perm)]
        if isinstance(op, ops.Reshaping):
            return [_reshaped(x, sizes)]
        if isinstance(op, ops.Convolution | ops.Pool | ops.BlockShuffle) and len(sizes) == 4:
            return [_windowed(op, x, sizes)]
        if isinstance(op, ops.Resize):
            return [tuple(_resized(axis, size) for axis, size in zip(x, sizes, strict=True))]
        if isinstance(op, ops.MatMul) and min(each.rank for each in node.inputs[:2]) > 1:
            return [_multiplied(x, self._of(node.inputs[1]), sizes)]
        if isinstance(op, ops.Concat):
            return [_joined([self._of(each) for each in node.inputs], op.axis % len(sizes), sizes)]
        if isinstance(op, ops.Split):
            return _split(x, op.axis % len(sizes), node.outputs)
        if isinstance(op, ops.ArgExtreme):
            return [_reduced(x, [op.axis % len(x)], op.keepdims)]
        if isinstance(op, ops.Gather):
            return [_gathered(x, op.axis % len(x), node.inputs[1].sizes)]
        if isinstance(op, ops.Reduce | ops.Slice | ops.Pad):
            return _by_operands(node, x)
        return []


def _by_operands(node: Node, x: Axes) -> Sequence[Axes]:
    """For the operators whose further inputs say what they do, if those are constants."""
    op = node.op
    operands = [value.data for value in node.inputs[1 : 2 if isinstance(op, ops.Pad) else None]]
    numbers = [integers(operand) for operand in operands if operand is not None]
    if not numbers or len(numbers) < len(operands):
        return []
    if isinstance(op, ops.Reduce):
        return [_reduced(x, axes_of(numbers[0], len(x)), op.keepdims)]
    if isinstance(op, ops.Slice):
        parts = zip(x, op.slices(len(x), *numbers), strict=True)
        return [tuple(_kept(axis, range(_size(axis))[part]) for axis, part in parts)]
    widths = zip(x, ops.Pad.widths(len(x), numbers[0]), strict=True)
    return [tuple(_kept(axis, range(-before, _size(axis) + after)) for axis, (before, after) in widths)]


def _gathered(x: Axes, along: int, indices: Sizes) -> Axes:
    """Rows that are picked by a list are still rows, but could be from anywhere."""
    role = _leading(x[along]).role if len(indices) == 1 else ""
    return (*x[:along], *((Digit(size, role),) for size in indices), *x[along + 1 :])


def _size(axis: Axis) -> int:
    return math.prod(digit.size for digit in axis)


def _leading(axis: Axis) -> Digit:
    """What an axis counts as a whole. One that mixes rows with columns, or either with items, is neither."""
    roles = {digit.role for digit in axis}
    return Digit(_size(axis)) if len(roles & {"N", "H", "W"}) > 1 else replace(axis[0], size=_size(axis))


def _has_places(axis: Axis) -> bool:
    return any(digit.stretch or digit.patches for digit in axis)


def _best(candidates: Sequence[Axis], size: int) -> Axis:
    """Of the axes that line up with one of `size`, the one of which most is known."""
    fitting = [axis for axis in candidates if _size(axis) == size]
    return max(fitting, key=lambda axis: (_has_places(axis), bool(axis[0].role)), default=(Digit(size),))


def _broadcast(inputs: Sequence[Axes], sizes: Sizes) -> Axes:
    return tuple(_best([x[at] for x in inputs if len(x) >= -at], sizes[at]) for at in range(-len(sizes), 0))


def _multiplied(a: Axes, b: Axes, sizes: Sizes) -> Axes:
    """The rows of the first and the columns of the second, where those of a weight are channels."""
    rows, columns = ((Digit(_size(axis), "C"),) if axis == (Digit(_size(axis)),) else axis for axis in (a[-2], b[-1]))
    return (*_broadcast([a[:-2], b[:-2]], sizes[:-2]), rows, columns)


def _reshaped(x: Axes, sizes: Sizes) -> Axes:
    """Deal the digits out to the new axes, splitting those that two of them share."""
    if x and sizes and _size(x[0]) == sizes[0]:
        return (x[0], *_reshaped(x[1:], sizes[1:]))
    if x and sizes and _size(x[-1]) == sizes[-1]:
        return (*_reshaped(x[:-1], sizes[:-1]), x[-1])
    waiting = [digit for axis in x for digit in axis if digit.size > 1]
    axes: list[Axis] = []
    for size in sizes:
        taken: list[Digit] = []
        needed = size
        while needed > 1:
            digit = waiting.pop(0)
            if needed % digit.size and digit.size % needed:  # the new axes cut across the old ones
                return tuple((Digit(size),) for size in sizes)
            if digit.size > needed:
                waiting.insert(0, Digit(digit.size // needed, digit.role))  # it counts within a window, not places
                digit = Digit(needed, digit.role, digit.stretch)
            taken.append(digit)
            needed //= digit.size
        axes.append(tuple(taken) or (Digit(1),))
    return tuple(axes)


def _resized(axis: Axis, size: int, margin: float = 0) -> Axis:
    """The same ground in `size` cells, but for a `margin` at either end, as a fraction."""
    if size == _size(axis) and not margin:
        return axis
    digit = _leading(axis)
    return (Digit(size, digit.role, digit.stretch and digit.stretch.part(margin, 1 - margin)),)


def _windowed(op: ops.Convolution | ops.Pool | ops.BlockShuffle, x: Axes, sizes: Sizes) -> Axes:
    """A window with too little padding loses a margin, which is taken to be the same on both sides."""
    planar: list[Axis] = []
    for at, role in enumerate("HW"):
        axis = x[2 + at]
        size = sizes[2 + at]
        if _leading(axis).role not in ("H", "W"):
            axis = (Digit(_size(axis), role),)
        if isinstance(op, ops.BlockShuffle):
            covered = float(_size(axis))
        elif isinstance(op, ops.ConvTranspose):
            covered = size / op.strides[at]
        else:
            covered = size * (op.window if isinstance(op, ops.Pool) else op).strides[at]
        planar.append(_resized(axis, size, (1 - covered / _size(axis)) / 2))
    items = x[0] if x[0][0].role else (Digit(sizes[0], "N"),)
    return (items, (Digit(sizes[1], "C"),), *planar)


def _kept(axis: Axis, indices: range) -> Axis:
    """A slice of an axis. Indices outside it are padding."""
    size = _size(axis)
    digit = _leading(axis)
    if indices == range(size):
        return axis
    if len(axis) == 1 and digit.patches and indices.step == 1:
        offset = digit.offset - indices.start
        if offset == 0 and len(indices) == _size(digit.patches):
            return digit.patches
        if offset >= 0 and offset + _size(digit.patches) <= len(indices):
            return (Digit(len(indices), patches=digit.patches, offset=offset),)
    if digit.stretch:
        start = indices.start + 0.5 - indices.step / 2  # a cell is as wide as the step, around the element taken
        stretch = digit.stretch.part(start / size, (start + len(indices) * indices.step) / size)
        return (Digit(len(indices), digit.role, stretch),)
    if _has_places(axis) and indices.step == 1 and indices.start <= 0 and indices.stop >= size:
        return (Digit(len(indices), patches=axis, offset=-indices.start),)
    return (Digit(len(indices), digit.role),)


def _joined(inputs: Sequence[Axes], along: int, sizes: Sizes) -> Axes:
    """Along the joint, places survive only if just one of the inputs has any."""
    axes = [_best([x[at] for x in inputs], size) for at, size in enumerate(sizes)]
    pieces = [x[along] for x in inputs]
    placed = [at for at, piece in enumerate(pieces) if _has_places(piece)]
    if len(placed) == 1:
        before = sum(map(_size, pieces[: placed[0]]))
        axes[along] = _kept(pieces[placed[0]], range(-before, sizes[along] - before))
    else:
        axes[along] = (Digit(sizes[along], max(_leading(piece).role for piece in pieces)),)
    return tuple(axes)


def _split(x: Axes, along: int, results: Sequence[Value]) -> list[Axes]:
    found: list[Axes] = []
    start = 0
    for y in results:
        end = start + y.sizes[along]
        found.append((*x[:along], _kept(x[along], range(start, end)), *x[along + 1 :]))
        start = end
    return found


def _reduced(x: Axes, axes: Sequence[int], keepdims: bool) -> Axes:
    if keepdims:
        return tuple((Digit(1, _leading(axis).role),) if at in axes else axis for at, axis in enumerate(x))
    return tuple(axis for at, axis in enumerate(x) if at not in axes)
