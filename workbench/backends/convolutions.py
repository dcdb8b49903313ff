"""Convolutions and matrix products as layers over images of [N, H, W, C], and where their weights come from."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from workbench import ops
from workbench.backends.memory import View
from workbench.graph.constant import Constant
from workbench.graph.graph import Node, Value
from workbench.ops.window import Window
from workbench.passes.patterns import with_constant
from workbench.tensors.types import FLOAT32, Array

POINTWISE = Window((1, 1), (1, 1), (1, 1), ((0, 0), (0, 0)))


class Weights(NamedTuple):
    """`load` gives the filters as [filters, depth, kernel height, kernel width], and their bias. `key` names both."""

    key: Hashable
    load: Callable[[], tuple[Array, Array]]


def as_image(view: View) -> View:
    """[N, C, H, W] as [N, H, W, C]. A single spatial axis is the height."""
    if len(view.shape) == 3:
        view = view.restrided((*view.shape, 1), (*view.strides, 0))
    return view.transposed((0, 2, 3, 1))


def image_shape(value: Value) -> tuple[int, int, int, int]:
    """The shape that `as_image` gives to a view of this value."""
    images, channels, *spatial = value.sizes
    height, width = two_axes(spatial)
    return images, height, width, channels


def two_axes(numbers: Sequence[int]) -> tuple[int, int]:
    """Sizes, strides or dilations for the height and the width. With one spatial axis, that of the width is 1."""
    return numbers[0], numbers[1] if len(numbers) > 1 else 1


def planar(window: Window, x: Value) -> Window:
    """A window over x, with two spatial axes and with its padding as numbers."""
    pads = tuple(window.pads(x.sizes[2:]))
    if len(pads) == 1:
        pads += ((0, 0),)
    return Window(two_axes(window.kernel), two_axes(window.strides), two_axes(window.dilations), pads)


def weights_of(node: Node) -> Weights:
    """The constant weights of a convolution, with two spatial axes. A transposed one keeps its own order of axes."""
    constants = [x.constant for x in node.inputs[1:] if x.constant is not None]
    has_bias = len(constants) > 1
    count = node.output.sizes[1]

    def load() -> tuple[Array, Array]:
        filters = constants[0].array()
        if filters.ndim != 4:
            filters = filters[..., None]
        bias = constants[1].array() if has_bias else np.zeros(count, FLOAT32)
        return filters, bias

    return Weights(tuple(constant.key for constant in constants), load)


def bias_after(result: Value, node: Node, filters: int) -> Constant | None:
    """If `node` adds a constant with one number for each of the `filters` to `result`, that constant."""
    pair = with_constant(node) if isinstance(node.op, ops.Add) else None
    if pair is None:
        return None
    summand, bias = pair
    is_one_row = bias.sizes[-1:] == (filters,) and bias.type.size == filters
    return bias.constant if summand is result and is_one_row else None


def matrix_weights(matrix: Constant, bias: Constant | None, length: int, filters: int) -> Weights:
    """A matrix of [length, filters] as the weights of a pointwise convolution."""

    def load() -> tuple[Array, Array]:
        columns = matrix.array().reshape(length, filters).T
        biases = np.zeros(filters, FLOAT32) if bias is None else bias.array()
        return columns[..., None, None], biases

    bias_key = None if bias is None else bias.key
    return Weights(("matrix", length, matrix.key, bias_key), load)


@dataclass(frozen=True)
class Phase:
    """A part of a transposed convolution, along one axis.

    Its results at `first`, `first + stride`, ... are an ordinary convolution of the input with some of the taps.
    """

    first: int
    taps: tuple[int, ...]  # in the order of the inputs that they meet; none if no tap reaches these results
    start: int  # the input that the first tap meets for the first result; negative in the padding
    dilation: int


def phases_of(size: int, taps: int, stride: int, dilation: int, cut: int) -> list[Phase]:
    """The phases of `size` results, for a kernel of so many `taps`. The first `cut` results are dropped as padding."""
    phases = []
    for first in range(min(stride, size)):
        used = tuple(tap for tap in reversed(range(taps)) if (first + cut - tap * dilation) % stride == 0)
        start = (first + cut - used[0] * dilation) // stride if used else 0
        phases.append(Phase(first, used, start, dilation // math.gcd(dilation, stride)))
    return phases


def phase_weights(whole: Weights, groups: int, rows: tuple[int, ...], columns: tuple[int, ...]) -> Weights:
    """The weights of one phase's convolution: these `rows` and `columns` of a transposed convolution's kernel."""

    def load() -> tuple[Array, Array]:
        weights, bias = whole.load()
        channels, filters_per_group = weights.shape[:2]
        depth = channels // groups
        filters = groups * filters_per_group
        if not rows or not columns:  # no tap reaches these results, so they are the bias alone
            return np.zeros((filters, depth, len(rows) or 1, len(columns) or 1), FLOAT32), bias
        chosen = weights[:, :, rows][..., columns]
        grouped = chosen.reshape(groups, depth, filters_per_group, len(rows), len(columns))
        return grouped.swapaxes(1, 2).reshape(filters, depth, len(rows), len(columns)), bias

    return Weights((whole.key, "phase", rows, columns), load)
