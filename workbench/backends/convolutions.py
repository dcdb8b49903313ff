"""Convolutions and matrix products as layers over images of [N, H, W, C], and where their weights come from."""

import math
from collections.abc import Callable, Hashable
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
    images, channels, height, width = (*value.sizes, 1)[:4]
    return images, height, width, channels


def planar(window: Window, x: Value) -> Window:
    """With two axes and explicit padding."""
    kernel, strides, dilations = ((*part, 1)[:2] for part in (window.kernel, window.strides, window.dilations))
    return Window(kernel, strides, dilations, (*window.pads(x.sizes[2:]), (0, 0))[:2])


def weights_of(node: Node) -> Weights:
    """Of a convolution, in the file's order of axes, with two spatial ones."""
    filters, *bias = (x.constant for x in node.inputs[1:] if x.constant is not None)
    count = node.output.sizes[1]

    def load() -> tuple[Array, Array]:
        array = filters.array()
        return array if array.ndim == 4 else array[..., None], bias[0].array() if bias else np.zeros(count, np.float32)

    return Weights(tuple(constant.key for constant in (filters, *bias)), load)


def bias_after(result: Value, node: Node, filters: int) -> Constant | None:
    pair = with_constant(node) if isinstance(node.op, ops.Add) else None
    fits = pair is not None and pair[0] is result and pair[1].sizes[-1:] == (filters,) and pair[1].type.size == filters
    return pair[1].constant if pair is not None and fits else None


def matrix_weights(matrix: Constant, bias: Constant | None, length: int, filters: int) -> Weights:
    def load() -> tuple[Array, Array]:
        columns = matrix.array().reshape(length, filters).T[..., None, None]
        return columns, np.zeros(filters, FLOAT32) if bias is None else bias.array()

    return Weights(("matrix", length, matrix.key, bias and bias.key), load)


@dataclass(frozen=True)
class Phase:
    """Along one axis, the results at `first`, `first + stride`, ... are a convolution with some of the taps."""

    first: int
    taps: tuple[int, ...]  # in the order of the inputs that they meet; none if no tap reaches these results
    start: int  # the input that the first tap meets for the first result; negative in the padding
    dilation: int


def phases_of(size: int, taps: int, stride: int, dilation: int, cut: int) -> list[Phase]:
    phases = []
    for first in range(min(stride, size)):
        used = tuple(tap for tap in reversed(range(taps)) if (first + cut - tap * dilation) % stride == 0)
        start = (first + cut - used[0] * dilation) // stride if used else 0
        phases.append(Phase(first, used, start, dilation // math.gcd(dilation, stride)))
    return phases


def phase_weights(whole: Weights, groups: int, rows: tuple[int, ...], columns: tuple[int, ...]) -> Weights:
    def load() -> tuple[Array, Array]:
        weights, bias = whole.load()
        channels, each = weights.shape[:2]
        if not (rows and columns):
            return np.zeros((groups * each, channels // groups, len(rows) or 1, len(columns) or 1), FLOAT32), bias
        chosen = weights[:, :, rows][..., columns].reshape(groups, channels // groups, each, len(rows), len(columns))
        return chosen.swapaxes(1, 2).reshape(groups * each, channels // groups, len(rows), len(columns)), bias

    return Weights((whole.key, "phase", rows, columns), load)
