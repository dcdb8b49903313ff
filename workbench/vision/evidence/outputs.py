"""What the end of a graph shows about each output: the operator that makes it says what its numbers can mean."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from functools import cached_property

import numpy as np

from workbench import ops
from workbench.graph.graph import Graph, Node, Op, Value, needed
from workbench.tensors.types import Array, TensorInfo
from workbench.vision.signature import map_layout


class Ending(Enum):
    """The last operator that decides an output's values. Each has its words for "it is made by ..."."""

    SOFTMAX = "a Softmax"
    LOG_SOFTMAX = "a LogSoftmax"
    SIGMOID = "a Sigmoid"
    TANH = "a Tanh"
    POSITIVE = "an operator that gives no negative number"
    ACTIVATION = "the activation of a hidden layer"
    LINEAR = "a linear layer"
    POOLING = "a pooling"
    NORMALISATION = "a normalisation"
    ARG_MAX = "an ArgMax"
    OTHER = "another operator"


_ENDINGS: dict[type[Op], Ending] = {
    ops.Softmax: Ending.SOFTMAX,
    ops.LogSoftmax: Ending.LOG_SOFTMAX,
    **dict.fromkeys((ops.Sigmoid, ops.HardSigmoid), Ending.SIGMOID),
    ops.Tanh: Ending.TANH,
    **dict.fromkeys((ops.Relu, ops.Exp, ops.Softplus), Ending.POSITIVE),
    **dict.fromkeys((ops.Gelu, ops.HardSwish, ops.Silu), Ending.ACTIVATION),
    **dict.fromkeys((ops.Conv, ops.ConvTranspose, ops.MatMul), Ending.LINEAR),
    **dict.fromkeys((ops.ReduceMean, ops.AveragePool, ops.MaxPool), Ending.POOLING),
    **dict.fromkeys((ops.Normalize, ops.BatchNorm), Ending.NORMALISATION),
    ops.ArgMax: Ending.ARG_MAX,
}
_CONVERSIONS = (ops.Identity, ops.Cast, ops.Quantize, ops.Dequantize)
_SELECTIONS = (ops.Slice, ops.Split, ops.Gather, ops.GatherElements, ops.GatherND, ops.Resize, ops.Expand)


@dataclass(frozen=True, eq=False)
class Output:
    """One output, for a picture of `input_size`. `value` is its edge in `graph`."""

    index: int
    info: TensorInfo
    value: Value
    graph: Graph
    input_size: tuple[int, int]
    is_known_map: bool = False  # so that it need not have the input's proportions

    @property
    def name(self) -> str:
        return self.info.name

    @property
    def shape(self) -> tuple[int | None, ...]:
        return self.info.shape or ()

    @property
    def is_real(self) -> bool:
        """Whether it stands for real numbers, and not for indices, flags or text."""
        return self.info.dtype.kind not in "iubOUS" or self.info.quant is not None

    @property
    def is_named_as_logits(self) -> bool:
        return "logit" in self.name.lower()

    @property
    def length(self) -> int | None:
        """How many numbers it holds, if they are one list of a fixed length. An open first axis is the batch."""
        sizes = [size for at, size in enumerate(self.shape) if size != 1 and (size is not None or at > 0)]
        if self.info.shape is None or len(sizes) > 1 or self.is_selection:
            return None
        return sizes[0] if sizes else 1

    @property
    def map_layout(self) -> str | None:
        return None if self.is_selection else map_layout(self.info.shape, self.input_size, self.is_known_map)

    @property
    def is_flat_map(self) -> bool:
        """Whether it is one list with a probability for each pixel of the input."""
        return self.length == math.prod(self.input_size) and min(self.input_size) > 16 and self.ending is Ending.SIGMOID

    @property
    def joins_softmaxes(self) -> bool:
        """Whether it is one list made of many short ones that each sum to 1, as an SSD has one for each anchor."""
        node = self.value.producer
        while node and (node.op.rearranges or isinstance(node.op, _CONVERSIONS)):
            node = node.inputs[0].producer
        if node is None or not isinstance(node.op, ops.Softmax | ops.LogSoftmax) or node.output.shape is None:
            return False
        classes = node.output.shape[node.op.axis]
        return classes is not None and classes < (self.length or 0)

    @property
    def channels(self) -> int:
        """Of a map."""
        return dict(zip(self.map_layout or "", self.shape, strict=False)).get("C") or 1

    @property
    def zoom(self) -> float:
        """A map's height over the input's."""
        return (dict(zip(self.map_layout or "", self.shape, strict=False)).get("H") or 0) / self.input_size[0]

    @cached_property
    def ending(self) -> Ending:
        return ending_of(self.value)

    @property
    def is_enlarged(self) -> bool:
        """Whether a Resize is its last step, but for a Sigmoid. Segmenters end so, and makers of pictures do not."""
        node = self.value.producer
        while node and (node.op.rearranges or isinstance(node.op, (ops.Sigmoid, *_CONVERSIONS))):
            node = node.inputs[0].producer
        return node is not None and isinstance(node.op, ops.Resize) and self.follows(ops.Conv)

    @property
    def made_by(self) -> str:
        return f"{self.name!r} is made by {self.ending.value}"

    @property
    def is_selection(self) -> bool:
        """Whether it holds what a suppression or a threshold has picked, and so never scores of classes or a map."""
        return self.follows(ops.NonMaxSuppression) or (self.follows(ops.NonZero) and not self.value.type.is_static)

    def follows(self, kind: type[Op]) -> bool:
        """Whether an operator of this kind lies anywhere before it."""
        return kind in self._kinds

    def columns(self, axis: int) -> list[tuple[int | None, Ending]]:
        """The parts that were joined along `axis` to make it: the width of each, and its ending."""
        return list(_columns(self.value, axis)) if self.value.shape is not None else []

    def class_count(self) -> int | None:
        """The last axis of the latest Softmax or Sigmoid before it, which in most detectors runs over the classes."""
        scorers = (node for node in reversed(self._before) if isinstance(node.op, ops.Softmax | ops.Sigmoid))
        shape = next((node.output.shape for node in scorers), None)
        return shape[-1] if shape and len(shape) > 1 else None

    @cached_property
    def _before(self) -> tuple[Node, ...]:
        return needed(self.graph.nodes, [self.value])

    @cached_property
    def _kinds(self) -> set[type[Op]]:
        return {type(node.op) for node in self._before}


def has_feature_width(count: int) -> bool:
    """Networks are built with such widths. Counts of classes seldom have them."""
    return count >= 64 and count % 32 == 0


def planes_of(value: Array, layout: str) -> Array:
    """A map in any layout as [channels, rows, columns]."""
    sizes = dict(zip(layout, value.shape, strict=True))
    if layout.endswith("C"):
        return value.reshape(sizes["H"], sizes["W"], -1).transpose(2, 0, 1)
    return value.reshape(-1, sizes["H"], sizes["W"])


def ending_of(value: Value) -> Ending:
    """Looks back through what only moves, picks, converts or rescales the numbers."""
    rescaled = False
    while node := value.producer:
        if node.op.rearranges or isinstance(node.op, _CONVERSIONS + _SELECTIONS):
            value = node.inputs[0]
        elif (operand := _rescaled_operand(node)) is not None:
            rescaled |= not _changes_nothing(node)
            value = operand
        else:
            ending = _ending(node)
            is_bounded = ending in (Ending.SOFTMAX, Ending.SIGMOID, Ending.POSITIVE, Ending.ARG_MAX)
            return Ending.OTHER if rescaled and is_bounded else ending
    return Ending.OTHER


def _ending(node: Node) -> Ending:
    op = node.op
    if isinstance(op, ops.Clip) and op.low == 0:
        return Ending.SIGMOID if op.high == 1 else Ending.POSITIVE
    if isinstance(op, ops.Div) and _is_length(node.inputs[1]):
        return Ending.NORMALISATION
    if isinstance(op, ops.Mul) and (_is_gate_of(*node.inputs) or _is_gate_of(*node.inputs[::-1])):
        return Ending.ACTIVATION
    return _ENDINGS.get(type(op), Ending.OTHER)


def _is_gate_of(gate: Value, value: Value) -> bool:
    """Exporters write a SiLU or a HardSwish as a value times its own sigmoid."""
    node = gate.producer
    return node is not None and isinstance(node.op, ops.Sigmoid | ops.HardSigmoid) and node.inputs[0] is value


def _is_length(value: Value) -> bool:
    """Whether it is a square root, as the divisor of an L2 normalisation is."""
    while (node := value.producer) and isinstance(node.op, ops.Expand | ops.Clip | ops.Max | ops.Add | ops.Reshaping):
        value = node.inputs[0]
    return node is not None and isinstance(node.op, ops.Sqrt)


def _rescaled_operand(node: Node) -> Value | None:
    """The input of a node that only adds a constant to it, or multiplies it by one."""
    if not isinstance(node.op, ops.Add | ops.Sub | ops.Mul | ops.Div):
        return None
    computed = [value for value in node.inputs if not _is_constant(value)]
    if len(computed) != 1 or computed[0].shape != node.output.shape:
        return None
    return computed[0] if isinstance(node.op, ops.Add | ops.Mul) or computed[0] is node.inputs[0] else None


def _is_constant(value: Value) -> bool:
    node = value.producer
    is_stored_as_integers = node is not None and isinstance(node.op, ops.Dequantize)
    return (node.inputs[0] if node and is_stored_as_integers else value).constant is not None


def _changes_nothing(node: Node) -> bool:
    neutral = 0 if isinstance(node.op, ops.Add | ops.Sub) else 1
    return any(value.data is not None and bool(np.all(value.data == neutral)) for value in node.inputs)


def _columns(value: Value, axis: int) -> Iterator[tuple[int | None, Ending]]:
    while (node := value.producer) and node.inputs and node.inputs[0].shape is not None:
        source = node.inputs[0]
        if isinstance(node.op, ops.Concat) and node.op.axis % value.rank == axis:
            for part in node.inputs:
                yield from _columns(part, axis) if part.shape is not None else [(None, Ending.OTHER)]
            return
        if isinstance(node.op, ops.Transpose):
            axis = node.op.perm[axis]
        elif isinstance(node.op, ops.Reshaping) and (kept := _same_axis(source, value, axis)) is not None:
            axis = kept
        elif not isinstance(node.op, (ops.Concat, *_CONVERSIONS)):
            break
        value = source
    yield value.dims[axis], ending_of(value)


def _same_axis(before: Value, after: Value, axis: int) -> int | None:
    """The axis of `before` that a reshape leaves whole, as this `axis` of `after`."""
    if not (before.type.is_static and after.type.is_static):
        return None
    outer = math.prod(after.sizes[:axis])
    axes = (at for at, size in enumerate(before.sizes) if size == after.sizes[axis])
    return next((at for at in axes if math.prod(before.sizes[:at]) == outer), None)
