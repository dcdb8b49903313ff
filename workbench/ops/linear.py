"""Convolutions and matrix products: where the multiplications are."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from workbench.errors import ModelError, require
from workbench.graph.graph import Node, Op, Value
from workbench.limits import MAX_PHASES, at_most, require_memory
from workbench.ops.axes import agree, broadcast, same_dtype
from workbench.ops.window import Padding, Pads, Window, split_padding
from workbench.tensors.types import Array, TensorType


@dataclass(frozen=True)
class Product(Op):
    """`precision` is a type that holds the weights exactly, so that a backend may store them in it."""

    precision: str = field(default="float32", kw_only=True, repr=False)

    @property
    def attributes(self) -> dict[str, Any]:
        return {name: value for name, value in super().attributes.items() if name != "precision"}


@dataclass(frozen=True)
class Convolution(Product):
    """What `Conv` and `ConvTranspose` share. Their inputs are x[N, C, ...], the weights, and optionally a bias."""

    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    padding: Padding
    groups: int = 1

    def window(self, weight_sizes: tuple[int, ...]) -> Window:
        return Window(weight_sizes[2:], self.strides, self.dilations, self.padding)

    def _check(self, x: Value, weights: Value, bias: Value | None) -> None:
        same_dtype(x, weights, *([bias] if bias else []))
        rank = 2 + len(self.strides)
        if weights.rank != rank:
            raise ModelError(f"the weights are {weights.type} but must have {rank} axes")
        if x.shape is not None and x.rank != rank:
            raise ModelError(f"the input is {x.type} but must have {rank} axes")
        if self.groups < 1 or (weights.dims[0] or 0) % self.groups:
            raise ModelError(f"{self.groups} groups do not divide {weights.type}")

    def _result(self, x: Value, channels: int | None, filters: int | None, bias: Value | None, area: Any) -> TensorType:
        batch, given = (x.shape or (None, None))[:2]
        agree([given, channels], "the input's channels and those that the weights expect")
        if bias is not None:
            require(bias.rank == 1, f"the bias is {bias.type} but must have one axis")
            filters = agree([filters, *bias.dims], "the number of filters and the length of the bias")
        return TensorType(x.dtype, (batch, filters, *area))


def _biased(y: Array, bias: Array | None) -> Array:
    return y if bias is None else y + bias.reshape(-1, *[1] * (y.ndim - 2))


class Conv(Convolution):
    """The weights are [filters, C / groups, ...kernel]."""

    def infer(self, x: Value, weights: Value, bias: Value | None = None) -> TensorType:
        self._check(x, weights, bias)
        filters, depth = weights.dims[:2]
        area: tuple[int | None, ...] = (None,) * len(self.strides)
        if x.shape is not None and weights.type.is_static:
            area = self.window(weights.sizes).output_shape(x.shape[2:])
        return self._result(x, depth and depth * self.groups, filters, bias, area)

    def evaluate(self, x: Array, weights: Array, bias: Array | None = None) -> Array:
        window = self.window(weights.shape)
        groups = self.groups
        (filters, depth) = weights.shape[:2]
        area = window.counts(x.shape[2:])
        cells = weights.reshape(groups, filters // groups, depth, math.prod(window.kernel))
        y = np.zeros((len(x), groups, filters // groups, math.prod(area)), x.dtype)
        multiply = np.multiply if depth == 1 else np.matmul  # the same there, and far quicker
        for cell, seen in enumerate(window.taps(x, 0)):
            y += multiply(np.ascontiguousarray(cells[..., cell]), seen.reshape(len(x), groups, depth, y.shape[-1]))
        return _biased(y.reshape(len(x), filters, *area), bias)

    def macs(self, node: Node) -> int:
        return node.output.type.size * math.prod(node.inputs[1].sizes[1:])


@dataclass(frozen=True)
class ConvTranspose(Convolution):
    """The gradient of `Conv`. The weights are [C, filters / groups, ...kernel].

    Padding is cut from the result, and may be negative; SAME leaves `size * stride`. `output_padding` adds to the end
    of each axis.
    """

    output_padding: tuple[int, ...] = ()

    def cuts(self, weight_sizes: tuple[int, ...]) -> Pads:
        """What is taken from each end of the full result, which is `(size - 1) * stride + span` long."""
        extras = self.output_padding or (0,) * len(self.strides)
        pads = self.padding
        require(len(extras) == len(self.strides), "output_padding and strides differ in their number of axes")
        if isinstance(pads, str):
            totals = zip(self.window(weight_sizes).spans, extras, self.strides, strict=True)
            pads = tuple(split_padding(span + extra - stride, pads) for span, extra, stride in totals)
        return tuple((before, after - extra) for (before, after), extra in zip(pads, extras, strict=True))

    def infer(self, x: Value, weights: Value, bias: Value | None = None) -> TensorType:
        self._check(x, weights, bias)
        at_most(MAX_PHASES, math.prod(self.strides), "results for each input pixel")
        channels, each = weights.dims[:2]
        area: list[int | None] = [None] * len(self.strides)
        if x.shape is not None and weights.type.is_static:
            parts = zip(
                x.shape[2:], self.strides, self.window(weights.sizes).spans, self.cuts(weights.sizes), strict=True
            )
            area = [None if size is None else (size - 1) * step + span - sum(cut) for size, step, span, cut in parts]
            require(all(size is None or size >= 0 for size in area), "the padding is larger than the result")
        return self._result(x, channels, each and each * self.groups, bias, area)

    def evaluate(self, x: Array, weights: Array, bias: Array | None = None) -> Array:
        window = self.window(weights.shape)
        groups = self.groups
        sizes = x.shape[2:]
        depth = len(weights) // groups
        each = weights.shape[1]
        full = [(size - 1) * step + span for size, step, span in zip(sizes, self.strides, window.spans, strict=True)]
        cuts = self.cuts(weights.shape)
        if not all(sizes):  # no window reaches the result, and `full` may be negative
            area = (size - sum(cut) for size, cut in zip(full, cuts, strict=True))
            return _biased(np.zeros((len(x), groups * each, *area), x.dtype), bias)
        require_memory(x.itemsize * len(x) * groups * each * math.prod(full), "the result before its padding is cut")
        y = np.zeros((len(x), groups * each, *full), x.dtype)
        pixels = x.reshape(len(x), groups, depth, math.prod(sizes))
        for cell in np.ndindex(*window.kernel):
            matrix = weights[(..., *cell)].reshape(groups, depth, each).swapaxes(1, 2)
            y[window.reached(cell, sizes)] += (matrix @ pixels).reshape(len(x), groups * each, *sizes)
        y = np.pad(y, [(0, 0), (0, 0), *((max(0, -before), max(0, -after)) for before, after in cuts)])
        kept = (slice(max(0, before), n - max(0, after)) for (before, after), n in zip(cuts, y.shape[2:], strict=True))
        return _biased(y[slice(None), slice(None), *kept], bias)

    def macs(self, node: Node) -> int:
        return node.inputs[0].type.size * math.prod(node.inputs[1].sizes[1:])


class MatMul(Product):
    """NumPy's `matmul`: leading axes broadcast, and either side may be a vector."""

    def infer(self, a: Value, b: Value) -> TensorType:
        same_dtype(a, b)
        require(a.rank and b.rank, "a scalar has no matrix product")
        agree([a.dims[-1], b.dims[max(-2, -b.rank)]], f"the inner sizes of {a.type} and {b.type}")
        batch = broadcast(a.dims[:-2], b.dims[:-2]) or ()
        return TensorType(a.dtype, (*batch, *a.dims[-2:-1], *(b.dims[-1:] if b.rank > 1 else ())))

    def evaluate(self, a: Array, b: Array) -> Any:
        return a @ b

    def macs(self, node: Node) -> int:
        return node.output.type.size * node.inputs[0].sizes[-1]
