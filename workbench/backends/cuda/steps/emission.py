"""How a cuda step is added to a plan, how kernels see a view, and the steps that only move data."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from workbench.backends import builder
from workbench.backends.builder import Pairs, ceil_div
from workbench.backends.cuda.kernels import copy, pointwise
from workbench.backends.cuda.kernels.tail import Tensor
from workbench.backends.cuda.launch import LARGEST, Launch, divisor, spread, views_of
from workbench.backends.memory import Memory, View
from workbench.errors import InputError
from workbench.graph.graph import Node
from workbench.tensors import layout
from workbench.tensors.layout import Sizes
from workbench.tensors.types import FLOAT32, Array

FLOAT, QUAD = 4, 16  # in bytes
_Loops = list[tuple[int, ...]]  # outermost first: a count, and the source's and the target's stride in bytes


class CudaStepBuilder(builder.StepBuilder):
    def __init__(self, memory: Memory, multiprocessors: int) -> None:
        super().__init__(memory)
        self.multiprocessors = multiprocessors

    def add(
        self, kernel: str, launches: Sequence[Launch], target: View, nodes: Sequence[Node], *, arithmetic: bool = True
    ) -> None:
        """What the step reads is found in its parameters, so none can be forgotten."""
        used = [view for launch in launches for view in views_of(launch)]
        if large := [view for view in used if view.buffer.nbytes > LARGEST * FLOAT]:
            raise InputError(f"{large[0]} lies in more memory than the cuda kernels can index; use a smaller batch")
        self.append("cuda", kernel, tuple(launches), used, target, nodes, arithmetic=arithmetic)

    def copy(self, kernel: str, pairs: Pairs, target: View, nodes: Sequence[Node], *, arithmetic: bool = True) -> None:
        self.add(kernel, [launch for pair in pairs for launch in copying(*pair)], target, nodes, arithmetic=arithmetic)

    def take(self, x: View, length: int, indices: View | Array, target: View, block: int, node: Node) -> None:
        assert isinstance(indices, np.ndarray)
        outer = x.nbytes // (length * block)
        inner = block // FLOAT
        source, result = (
            view.restrided((outer, count, 1, inner), (count * block, block, 0, FLOAT))
            for view, count in ((x, length), (target, indices.size))
        )
        chosen = (indices % length)[:, None], np.ones((indices.size, 1))
        self.add("gather", [self.resampling(source, result, {1: chosen})], target, [node])

    def resampling(self, source: View, target: View, taps: Mapping[int, tuple[Array, Array]]) -> Launch:
        """Between views of [images, rows, columns, channels]. `taps` has indices and weights for axis 1, 2 or both."""
        mixes = []
        for axis in (1, 2):
            count = target.shape[axis]
            indices, weights = taps.get(axis) or (np.arange(count)[:, None], np.ones((count, 1)))
            tables = self._table(indices.astype(np.int32)), self._table(weights.astype(FLOAT32))
            mixes.append(pointwise.Mix(*tables, indices.shape[1]))
        places = space(target.shape)
        return spread(
            pointwise.resample, places.total, pointwise.Resample(places, tensor(source), tensor(target), *mixes)
        )

    def _table(self, array: Array) -> View:
        return self.memory.constant(
            (array.dtype, array.shape, array.tobytes()), lambda: np.ascontiguousarray(array), "taps"
        )


def is_aligned(view: View) -> bool:
    """Whether its first element starts a quad."""
    return view.buffer.aligned and view.offset % QUAD == 0


def tensor(view: View, channels: int | None = None) -> Tensor:
    """A view of [images, rows, columns, channels] as a kernel's parameter, where its groups have `channels` each."""
    *outer, channel = (0 if size == 1 else stride for size, stride in zip(view.shape, view.strides, strict=True))
    whole = channel == FLOAT and (channels or view.shape[3]) % 4 == 0
    wide = whole and is_aligned(view) and not any(stride % QUAD for stride in outer)
    image, row, column = (stride // FLOAT for stride in outer)
    return Tensor(view, image, row, column, channel // FLOAT, wide)


def space(shape: Sizes) -> pointwise.Space:
    images, rows, columns, channels = shape
    quads = ceil_div(channels, 4)
    return pointwise.Space(divisor(rows), divisor(columns), divisor(quads), channels, images * rows * columns * quads)


def copying(source: View, target: View) -> list[Launch]:
    """Copy between two views of one shape, walking the target in its own order."""
    source = source.transposed(target.order)
    target = target.transposed(target.order)
    loops = layout.merged(target.shape, source.strides, target.strides) or [(1, FLOAT, FLOAT)]
    if len(loops) > copy.LOOPS:
        axis = next(axis for axis, size in enumerate(target.shape) if size > 1)
        parts = ({axis: slice(at, at + 1)} for at in range(target.shape[axis]))
        return [launch for part in parts for launch in copying(source.sliced(part), target.sliced(part))]
    *outer, (columns, source_column, target_column) = loops
    across = next((loop for loop in outer if loop[1] == FLOAT != source_column), None)
    if across is not None and target_column == FLOAT and min(across[0], columns) >= copy.SIDE // 4:
        outer.remove(across)
        rows, _, target_row = across
        outer.append((ceil_div(rows, copy.SIDE), copy.SIDE * FLOAT, copy.SIDE * target_row))
        outer.append((ceil_div(columns, copy.SIDE), copy.SIDE * source_column, copy.SIDE * FLOAT))
        squares = _walk(source, target, outer, wide=False)
        turn = copy.Transpose(squares, rows, columns, source_column // FLOAT, target_row // FLOAT)
        return [Launch(copy.transpose, squares.total, copy.THREADS, turn)]
    wide = source_column == target_column == FLOAT and columns % 4 == 0 and is_aligned(source) and is_aligned(target)
    wide = wide and not any(stride % QUAD for loop in outer for stride in loop[1:])
    walk = _walk(source, target, [*outer, (columns // 4, QUAD, QUAD)] if wide else loops, wide=wide)
    return [spread(copy.copy, walk.total, walk)]


def _walk(source: View, target: View, loops: _Loops, *, wide: bool) -> copy.Copy:
    padded = [*reversed(loops), *[(1, 0, 0)] * (copy.LOOPS - len(loops))]
    a, b, c, d, e, f = (copy.Loop(divisor(count), read // FLOAT, written // FLOAT) for count, read, written in padded)
    return copy.Copy(source, target, (a, b, c, d, e, f), len(loops), math.prod(loop[0] for loop in loops), wide)
