"""Which node of a layer that differs is at fault, and how.

A layer has several nodes where the networks share no tensor between them: where a BatchNorm is folded, an activation is
fused or missing, or the sizes have parted.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from workbench import ops
from workbench.analysis.compare.kinds import ACTIVATIONS, PRODUCTS, WINDOWED, Called, kind_of, lightness
from workbench.analysis.compare.layers import Layer
from workbench.analysis.compare.matching import weight_norm
from workbench.analysis.compare.networks import Network
from workbench.analysis.compare.taps import A, B, Side, other_than
from workbench.graph.graph import Node, Value
from workbench.tensors.types import Array

_ORDINALS = ("first", "second")
_NEARLY_ALL = 0.003  # what an explanation may leave of the difference
_ROUNDING = 2e-6  # and of the tensor


@dataclass(frozen=True)
class Blame:
    """The node at fault in each network, where it has one. `cause` is a sentence, or "" if nothing more is known."""

    nodes: tuple[Node | None, Node | None]
    cause: str = ""


def blame(
    networks: Sequence[Network], layer: Layer, expected: Array, actual: Array, shapes: Mapping[Value, tuple[int, ...]]
) -> Blame:
    """`expected` and `actual` are the layer's results on the same inputs. `shapes` has those of some inner tensors."""
    main = main_nodes(layer)
    if any(network.is_quantized for network in networks):
        return Blame(main)
    return (
        _other_sizes(layer, shapes)
        or _other_activation(layer)
        or _folded_norm(layer, main, expected, actual)
        or Blame(main, _cause(layer, main, expected, actual))
    )


def main_nodes(layer: Layer) -> tuple[Node | None, Node | None]:
    """The node of each network that does most of the work."""
    return min(layer.nodes[A], key=lightness, default=None), min(layer.nodes[B], key=lightness, default=None)


def _other_sizes(layer: Layer, shapes: Mapping[Value, tuple[int, ...]]) -> Blame | None:
    first, second = ([node for node in nodes if kind_of(node) in WINDOWED] for nodes in layer.nodes)
    for ours, theirs in zip(first, second, strict=False):
        x = shapes.get(ours.output)
        y = shapes.get(theirs.output)
        if kind_of(ours) == kind_of(theirs) and x and y and math.prod(x) != math.prod(y):
            return Blame((ours, theirs), _versus("size", list(x), list(y)))
    return None


def _other_activation(layer: Layer) -> Blame | None:
    """One function may be spelt out, as GELU is, so this counts only where it is the whole of the difference."""
    found = [[node for node in nodes if kind_of(node) in ACTIVATIONS] for nodes in layer.nodes]
    kinds = [[kind_of(node) for node in nodes] for nodes in found]
    if kinds[A] == kinds[B] or max(map(len, kinds)) > 1:
        return None
    nodes = next(iter(found[A]), None), next(iter(found[B]), None)
    ours, theirs = nodes
    if ours and theirs:
        is_spelt_out = any(kind_of(node) == "mul" for each in layer.nodes for node in each)
        return Blame(nodes, "" if is_spelt_out else _versus("activation", ours.op.name, theirs.op.name))
    side: Side = A if ours else B
    others = [node for node in layer.nodes[other_than(side)] if lightness(node) == 1]
    if any(kind_of(node) not in ("add", "batchnorm") for node in others):
        return None
    return Blame(nodes, f"Only the {_ORDINALS[side]} has this activation.")


def _folded_norm(layer: Layer, main: Sequence[Node | None], expected: Array, actual: Array) -> Blame | None:
    """Whether it is the BatchNorm that differs, or the product into which one network has folded it.

    A BatchNorm with another epsilon, variance or scale stretches each channel about its bias. A change in the product
    does more than stretch, or stretches about another point, unless the BatchNorm's means are zero.
    """
    norms = [[node for node in nodes if isinstance(node.op, ops.BatchNorm)] for nodes in layer.nodes]
    if sorted(map(len, norms)) != [0, 1] or not all(node and kind_of(node) in PRODUCTS for node in main):
        return None
    side: Side = A if norms[A] else B
    (norm,) = norms[side]
    product = main[side]
    statistics = [x.data for x in norm.inputs[1:]]
    _, bias, mean, variance = (np.asarray(each, np.float64)[:, None] for each in statistics if each is not None)
    axis = -1 if any(tap.turned for tap in layer.taps) else 1
    if expected.shape != actual.shape or expected.ndim < 2 or expected.shape[axis] != len(bias):
        return None
    assert product is not None and isinstance(norm.op, ops.BatchNorm)
    results = [np.moveaxis(each, axis, 0).reshape(len(bias), -1).astype(np.float64) for each in (expected, actual)]
    passed = (results[A] != 0) & (results[B] != 0)  # by a Relu that is fused too
    apart, folded = ((results[each] - bias) * passed for each in (side, other_than(side)))
    allowed = _NEARLY_ALL * np.linalg.norm(folded - apart) + _ROUNDING * np.linalg.norm(results[side])

    def explains(prediction: Array) -> bool:
        return bool(np.linalg.norm(folded - prediction) <= allowed)

    def the_norm(cause: str) -> Blame:
        nodes = (norm, main[B]) if side == A else (main[A], norm)
        return Blame(
            nodes, f"The {_ORDINALS[other_than(side)]} model has it folded into the node before. {cause}".strip()
        )

    squares = np.square(apart).sum(1, keepdims=True)
    stretch = np.divide((apart * folded).sum(1, keepdims=True), squares, out=np.ones_like(squares), where=squares > 0)
    if explains(apart * stretch):
        with np.errstate(all="ignore"):
            implied = np.median(((variance + norm.op.epsilon) / stretch**2 - variance)[squares > 0])
            epsilon = float(f"{implied:.0e}")  # people choose round ones
            if 0 <= epsilon <= 1 and explains(apart * np.sqrt((variance + norm.op.epsilon) / (variance + epsilon))):
                both = (norm.op.epsilon, epsilon) if side == A else (epsilon, norm.op.epsilon)
                return the_norm(_versus("epsilon", *(f"{each:.3g}" for each in both)))
        if mean.any():
            return the_norm("Its scale or its variance differs.")
    shift = (folded - apart).sum(1, keepdims=True) / passed.sum(1, keepdims=True).clip(1)
    if len(product.inputs) < 3 and explains(apart + shift * passed):
        return the_norm("Its bias or its mean differs.")
    folding = f"The {_ORDINALS[other_than(side)]} model has the BatchNorm after it folded in."
    return Blame((main[A], main[B]), f"{_other_setting(main)} {folding}".strip())


def _cause(layer: Layer, main: Sequence[Node | None], expected: Array, actual: Array) -> str:
    ours, theirs = main
    if expected.shape != actual.shape:
        return _versus("size", list(expected.shape), list(actual.shape))
    if ours is None or theirs is None:
        return f"Only the {_ORDINALS[ours is None]} has it."
    if setting := _other_setting(main):
        return setting
    is_plain = all(sum(lightness(node) < 2 and kind_of(node) != "add" for node in nodes) == 1 for nodes in layer.nodes)
    if is_plain and kind_of(ours) == kind_of(theirs) and kind_of(ours) in PRODUCTS:
        first, second = (weight_norm(node, set()) for node in (ours, theirs))
        return "Its weights differ." if abs(first - second) > 1e-7 * first else ""
    return ""


def _other_setting(main: Sequence[Node | None]) -> str:
    """Of a function that a module called, only the epsilon is known."""
    ours, theirs = main
    if ours is None or theirs is None or kind_of(ours) != kind_of(theirs):
        return ""
    is_called = isinstance(ours.op, Called) or isinstance(theirs.op, Called)
    first, second = (node.op.attributes for node in (ours, theirs))
    for key in ["epsilon"] if is_called else first:
        x, y = (f"{value:.4g}" if isinstance(value, float) else value for value in (first.get(key), second.get(key)))
        if key != "axis" and x is not None and y is not None and str(x) != str(y):
            return _versus(key, x, y)
    return ""


def _versus(what: str, first: object, second: object) -> str:
    return f"The {what}: {first!s:.80} in the first, {second!s:.80} in the second."
