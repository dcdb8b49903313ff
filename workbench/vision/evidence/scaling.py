"""What the start of a graph shows about the numbers that it expects: a scaling built in, or a quantizer's range."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from workbench import ops
from workbench.graph.graph import Graph, Node, Value
from workbench.tensors.types import Array, DType, Quant, TensorInfo

IMAGENET: dict[str, Any] = {"range": (0, 1), "mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
CAFFE: dict[str, Any] = {"range": (0, 255), "mean": (103.939, 116.779, 123.68), "channels": "BGR"}
USUAL_SCALINGS: tuple[dict[str, Any], ...] = (
    {"range": (0, 1)},
    {"range": (-1, 1)},
    {"range": (0, 255)},
    IMAGENET,
    {"range": (-128, 127)},
    CAFFE,
    {"range": (-0.5, 0.5)},
)
_SHORT_OF_RANGE = 0.1  # of its span: calibration pictures need not reach black or white
_KEEP_CHANNELS = (ops.Identity, ops.Cast, ops.Transpose, ops.Reshaping, ops.Resize, ops.Pad, ops.Dequantize)
_MAY_MOVE_CHANNELS = (ops.Gather, ops.Slice, ops.Split, ops.Concat)


@dataclass(frozen=True)
class Scaling:
    """Settings of `Preprocessing`, and whether the graph leaves no doubt of them."""

    settings: dict[str, Any] = field(default_factory=dict)
    is_certain: bool = True


@dataclass
class _Start:
    """The graph's first steps, which together compute `x * factor + shift`, with a number for each channel."""

    factor: Array
    shift: Array
    keeps_order: bool = True  # of the channels
    quantizer: ops.Quantize | None = None  # that comes before any arithmetic

    @property
    def is_identity(self) -> bool:
        return bool(np.all(self.factor == 1) and not self.shift.any())


def scaling_in_graph(graph: Graph, info: TensorInfo, channels: int) -> Scaling:
    start = _follow_start(graph, graph.tensors[info.name], channels)
    if info.quant is not None:
        return _built_in(start) or _of_integers(info.quant, info.dtype, channels)
    if info.dtype.kind in "iu":
        return Scaling({"range": whole_range(None, info.dtype)})
    if built_in := _built_in(start):
        return built_in
    if start.quantizer is not None:
        return _nearest_usual(start.quantizer.quant, start.quantizer.dtype, channels) or Scaling()
    return Scaling()


def whole_range(quant: Quant | None, dtype: DType) -> tuple[float, float]:
    """The range with which an integer input receives the pixels as they are, less 128 if it is int8."""
    if quant is None:
        return (-128, 127) if dtype == np.int8 else (0, 255)
    limits = np.iinfo(dtype)
    return (limits.min - quant.zero_point[0]) * quant.scale[0], (limits.max - quant.zero_point[0]) * quant.scale[0]


def ends_of(settings: dict[str, Any]) -> tuple[float, float]:
    """The least and the greatest number that a picture can become under these settings."""
    values = (np.array(settings["range"])[:, None] - settings.get("mean", 0)) / settings.get("std", 1)
    return values.min(), values.max()


def _of_integers(quant: Quant, dtype: DType, channels: int) -> Scaling:
    low, high = whole_range(quant, dtype)
    usual = _nearest_usual(quant, dtype, channels)
    if usual is None:
        return Scaling({"range": (low, high)}, is_certain=False)
    is_whole = "mean" not in usual.settings and np.allclose(usual.settings["range"], (low, high), 0, (high - low) / 127)
    # If the pixels fill the integers as they are, rounding them again would only add error.
    return Scaling({"range": (low, high)}, usual.is_certain) if is_whole and dtype.itemsize == 1 else usual


def _nearest_usual(quant: Quant, dtype: DType, channels: int) -> Scaling | None:
    """The usual scaling whose numbers the quantizer was calibrated on, if there is one."""
    low, high = whole_range(quant, dtype)
    is_symmetric = dtype.kind == "i" and quant.zero_point[0] == 0  # such a quantizer shows only the larger end
    misses = []
    for settings in USUAL_SCALINGS:
        least, most = ends_of(settings)
        miss = abs(high - max(-least, most)) if is_symmetric else max(abs(low - least), abs(high - most))
        if miss < _SHORT_OF_RANGE * (most - least) and (channels == 3 or "mean" not in settings):
            misses.append((round(miss / (most - least), 2), least >= 0, settings))
    if not misses:
        return None
    best = min(misses, key=lambda each: each[:2])
    return Scaling(best[2], is_certain=sum(miss <= best[0] + 0.02 for miss, _, _ in misses) == 1)


def _built_in(start: _Start) -> Scaling | None:
    """The plain range, 0..255 or 0..1, that the first steps turn into numbers such as networks are trained on."""
    if start.is_identity or not (start.factor > 0).all():
        return None
    for white in (255, 1):
        spans = start.factor * white
        zeros = -start.shift / spans  # the grey that becomes 0, as a fraction of white
        is_centred = bool(((zeros > 0.08) & (zeros < 0.75)).all())
        if np.allclose(spans, 255, 0.03) or (np.allclose(spans, 1, 0.03) and not start.shift.any()):
            is_usual = is_centred or not start.shift.any()
        else:
            is_usual = is_centred and bool(((spans > 0.9) & (spans < 12)).all())
        if is_usual:
            return Scaling({"range": (0, white)} | (_order_of(zeros) if start.keeps_order else {}))
    return None


def _order_of(means: Array) -> dict[str, str]:
    """ImageNet's mean has the most red and the least blue, so it shows the order of the channels."""
    for name, order in ("RGB", slice(None)), ("BGR", slice(None, None, -1)):
        if len(means) == 3 and np.allclose(means[order], IMAGENET["mean"], atol=0.012):
            return {"channels": name}
    return {}


def _follow_start(graph: Graph, value: Value, channels: int) -> _Start:
    start = _Start(np.ones(channels), np.zeros(channels))
    while readers := [node for node in graph.readers[value] if not isinstance(node.op, ops.Shape)]:
        node = readers[0]
        if isinstance(node.op, _MAY_MOVE_CHANNELS) and (value.shape is None or len(node.outputs) + len(readers) > 2):
            start.keeps_order = False
        elif isinstance(node.op, _MAY_MOVE_CHANNELS):
            start.keeps_order &= node.output.shape != value.shape
        elif isinstance(node.op, ops.Quantize):
            if start.is_identity and node.op.quant.axis is None:
                start.quantizer = start.quantizer or node.op
        elif not isinstance(node.op, _KEEP_CHANNELS) and (len(readers) > 1 or not _absorb(start, node, value)):
            break
        value = node.output
    return start


def _absorb(start: _Start, node: Node, value: Value) -> bool:
    """Add the node to the first steps, if it only scales or shifts each channel of `value` by a constant."""
    constants = [_numbers(each) for each in node.inputs if each is not value]
    if not constants or any(each is None or each.size not in (1, len(start.factor)) for each in constants):
        return False
    numbers: list[Array] = [each.ravel() for each in constants if each is not None]
    comes_first = node.inputs[0] is value
    factor: Array | float = 1
    shift: Array | float = 0
    if isinstance(node.op, ops.BatchNorm):  # its statistics are those of the pictures that it was trained on
        factor = 1 / np.sqrt(np.abs(numbers[3]) + node.op.epsilon)
        shift = -numbers[2] * factor
    elif isinstance(node.op, ops.Mul):
        factor = numbers[0]
    elif isinstance(node.op, ops.Div) and comes_first and numbers[0].all():
        factor = 1 / numbers[0]
    elif isinstance(node.op, ops.Add):
        shift = numbers[0]
    elif isinstance(node.op, ops.Sub) and comes_first:
        shift = -numbers[0]
    else:
        return False
    start.factor, start.shift = start.factor * factor, start.shift * factor + shift
    return True


def _numbers(value: Value) -> Array | None:
    """A small constant, which may be stored as integers or halves, or be reshaped, in the file."""
    node = value.producer
    if node is None:
        is_small = value.constant is not None and value.type.size <= 4
        return np.asarray(value.data, np.float64) if is_small else None
    if not isinstance(node.op, ops.Dequantize | ops.Quantize | ops.Cast | ops.Reshaping | ops.Identity):
        return None
    numbers = _numbers(node.inputs[0])
    if numbers is None or not isinstance(node.op, ops.Dequantize | ops.Quantize):
        return numbers
    return np.asarray(node.op.evaluate(numbers), np.float64)
