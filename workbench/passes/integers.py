"""Turn `Dequantize`, a float operator and `Quantize` into an integer operator that keeps its format's rounding."""

import math
from dataclasses import replace
from functools import reduce

import numpy as np

from workbench import ops
from workbench.graph.graph import Graph, Node, Value
from workbench.graph.rewriter import Declined, Replacement, Rewriter, rewrite, rule
from workbench.ops.integer import INT32, IntegerAdd, IntegerMul, IntegerProduct, Lookup, Result, Rounding
from workbench.passes.integer_branches import convolve_each_branch, pool_each_branch
from workbench.passes.integer_products import Quantized, dequantized_product, quantized, requantized_product
from workbench.passes.patterns import made_by
from workbench.tensors.types import FLOAT32, Array, Quant

EXACT_TERMS = 1 << 15  # float32 holds the sum of this many 9-bit integers exactly
LONGEST_TABLE_CHAIN = 16


def use_integers(graph: Graph) -> Graph:
    """Then whatever weights are still behind a `Dequantize` become float constants."""
    if not any(isinstance(node.op, ops.Dequantize) for node in graph.nodes):
        return graph
    graph = rewrite(graph, [_narrow_quantize, pool_each_branch, convolve_each_branch])
    graph = rewrite(graph, [_move_integers, _end_in_integers])
    return rewrite(rewrite(graph, [_sum_in_integers]), [_fold_dequantize])


@rule(ops.Cast)
def _narrow_quantize(b: Rewriter, node: Node) -> Replacement:
    """ONNX has no zero point outside its type's range, so such a one is spelt as int32, a clip and a cast."""
    clip = made_by(node.inputs[0], ops.Clip)
    dtype = node.output.dtype
    wide = clip.inputs[0].producer if clip is not None else None
    if clip is None or wide is None or not isinstance(wide.op, ops.Quantize) or dtype.kind not in "iu":
        return None
    limits = np.iinfo(dtype)
    return b.add(replace(wide.op, dtype=dtype), *wide.inputs) if clip.op == ops.Clip(limits.min, limits.max) else None


@rule(
    ops.Reshaping,
    ops.Transpose,
    ops.BlockShuffle,
    ops.Slice,
    ops.Gather,
    ops.Tile,
    ops.Expand,
    ops.MaxPool,
    ops.Resize,
    ops.Pad,
    ops.Concat,
)
def _move_integers(b: Rewriter, node: Node) -> Replacement:
    """An operator that only chooses among its input's elements can choose among the integers."""
    op = node.op
    count = len(node.inputs) if isinstance(op, ops.Concat) else 1
    sources, rest = (
        [x for each in node.inputs[:count] if (x := quantized(each, per_axis=True))],
        list(node.inputs[count:]),
    )
    if len(sources) < count or len({(x.quant, x.value.dtype) for x in sources}) > 1:
        return None
    quant = sources[0].quant
    dtype = sources[0].value.dtype
    if isinstance(op, ops.Resize) and op.mode != "nearest":
        return None
    if quant.axis is not None:
        if not isinstance(op, ops.Transpose):
            return None
        quant = replace(quant, axis=op.perm.index(quant.axis % len(op.perm)))
    if isinstance(op, ops.Pad):
        fill = rest[1].data
        limits = np.iinfo(dtype)
        if fill is None or fill.any() or not limits.min <= quant.zero_point[0] <= limits.max:
            return None
        rest[1] = b.constant(quant.zero_point[0], dtype)
    return b.add(ops.Dequantize(quant), b.add(op, *(x.value for x in sources), *rest))


@rule(ops.Quantize)
def _end_in_integers(b: Rewriter, node: Node) -> Replacement:
    """The float nodes before are not removed, so one whose result is wanted elsewhere does not stop this."""
    op = node.op
    x = node.inputs[0]
    assert isinstance(op, ops.Quantize)
    if op.quant.axis is not None or op.dtype.name not in ("int8", "uint8"):
        return Declined("stays in float: integer operators make 8-bit results with one scale")
    if (table := _by_table(b, op, x)) is not None:
        return table
    low = -math.inf
    high = math.inf
    while (clamp := made_by(x, ops.Relu, ops.Clip)) is not None:
        bounds = clamp.op if isinstance(clamp.op, ops.Clip) else ops.Clip(low=0)
        low, high = (min(max(bound, low), high) for bound in (min(bounds.low, bounds.high), bounds.high))
        x = clamp.inputs[0]
    (ends,) = op.apply([np.array([low, high], FLOAT32)], [op.dtype])
    result = Result(op.dtype, op.quant, int(ends[0]), int(ends[1]))
    rounding: Rounding = "twice" if op.rounding == "tflite" else "float"
    maker = x.producer
    if maker is None:
        return None
    if isinstance(maker.op, ops.Concat) and x is node.inputs[0] and all(map(quantized, maker.inputs)):
        return b.add(maker.op, *(_by_table(b, op, part) or b.add(op, part) for part in maker.inputs))
    steps = _steps(b, maker, op)
    if steps is not None:
        bounds = ops.Clip(result.low - steps[1], result.high - steps[1])
        unit = ops.Quantize(Quant((1.0,), (steps[1],)), op.dtype, op.rounding)
        return b.add(unit, steps[0] if x is node.inputs[0] else b.add(bounds, steps[0]))
    return requantized_product(b, maker, result, rounding) or _pair(b, maker, result, rounding)


def _by_table(b: Rewriter, op: ops.Quantize, x: Value) -> Value | None:
    """If x comes from one quantized tensor by elementwise nodes and scalars, try them on all its 256 values."""
    sources: list[Quantized] = []
    tables: dict[Value, Array | None] = {}

    def table(value: Value, depth: int) -> Array | None:
        if value not in tables:
            tables[value] = compute(value, depth)
        return tables[value]

    def compute(value: Value, depth: int) -> Array | None:
        node = value.producer
        source = quantized(value)
        if source is not None and source.value.constant is None:
            integers = np.arange(256, dtype=np.uint8).view(source.value.dtype)
            gate = made_by(source.value, Lookup) if depth == 1 and made_by(x, ops.Mul) else None
            is_gate = gate is not None and any(gate.inputs[0] is each.value for each in sources)  # as in a SiLU
            if gate is not None and is_gate:
                integers = gate.op.evaluate(integers)
            else:
                sources.append(source)
            return np.asarray(ops.Dequantize(source.quant).evaluate(integers))
        if node is None:
            data = value.data if value.constant is not None and value.type.size == 1 else None
            return None if data is None else data.reshape(())
        if not isinstance(node.op, ops.Elementwise | ops.Dequantize) or depth > LONGEST_TABLE_CHAIN:
            return None
        inputs = [table(each, depth + 1) for each in node.inputs]
        known_inputs = [each for each in inputs if each is not None]
        return node.op.apply(known_inputs, [value.dtype])[0] if len(known_inputs) == len(inputs) else None

    values = table(x, 0)
    if values is None or len({source.value for source in sources}) != 1 or sources[0].value.shape != x.shape:
        return None
    source = sources[0].value
    entries = op.apply([values], [op.dtype])[0].tobytes()
    if source.dtype == op.dtype and entries == bytes(range(256)):
        return source
    return b.add(Lookup(entries, op.dtype, op.quant), source)


def _pair(b: Rewriter, node: Node, result: Result, rounding: Rounding) -> Value | None:
    if not isinstance(node.op, ops.Add | ops.Sub | ops.Mul):
        return None
    x, y = map(quantized, node.inputs)
    if x is None or y is None:
        return None
    subtracts = isinstance(node.op, ops.Sub)
    scales = (x.scale, -y.scale if subtracts else y.scale)
    kind = IntegerMul if isinstance(node.op, ops.Mul) else IntegerAdd
    # Fixed point is for what TFLite defines bit for bit, and for scales at which it cannot overflow.
    exact = isinstance(node.op, ops.Add) and max(scales) < result.quant.scale[0] * 2**19
    return b.add(kind(scales, (x.zero, y.zero), rounding if exact else "float", result), x.value, y.value)


def _steps(b: Rewriter, node: Node, end: ops.Quantize) -> tuple[Value, int] | None:
    """A mean or a bilinear resize, in steps of the result counted from a zero point, and that zero point.

    These sum whole numbers, in float32 and within the range where it is exact, and then divide once. So the order of
    the terms cannot matter, and the float kernels give the same integers on every backend.
    """
    op = node.op
    x = quantized(node.inputs[0]) if node.inputs else None
    if x is None or not x.value.type.is_static or not node.output.type.is_static:
        return None
    # TFLite averages the stored integers, and its halves go away from their zero, not from the real one.
    raw = isinstance(op, ops.AveragePool) and end.rounding == "tflite" and end.quant == x.quant
    zero = 0 if raw else x.zero
    ratio = np.float32(end.quant.scale[0] / x.scale)

    def whole(integers: Value, zero: int) -> Value:
        return b.add(ops.Dequantize(Quant((1.0,), (zero,))), integers)

    if isinstance(op, ops.AveragePool) and math.prod(op.kernel) <= EXACT_TERMS and not op.ceil:
        channels = x.value.sizes[1]
        counts = reduce(np.multiply.outer, op.divisors(x.value.sizes[2:]))
        adding = IntegerProduct(ops.Conv(op.strides, op.dilations, op.padding, channels), zero, (0,))
        sums = whole(b.add(adding, x.value, np.ones((channels, 1, *op.kernel), np.int8), np.zeros(channels, INT32)), 0)
    elif isinstance(op, ops.ReduceMean) and 0 < x.value.type.size <= node.output.type.size * EXACT_TERMS:
        counts = np.array(x.value.type.size // node.output.type.size)
        sums = b.add(ops.ReduceSum(op.keepdims), whole(x.value, zero), *node.inputs[1:])
    elif isinstance(op, ops.Resize) and _has_short_weights(op, x.value, node.inputs[1]):
        counts = np.array(1)
        sums = b.add(op, whole(x.value, zero), node.inputs[1])
    else:
        return None
    return b.add(ops.Div(), sums, counts.astype(FLOAT32) * ratio), 0 if raw else end.quant.zero_point[0]


def _has_short_weights(op: ops.Resize, x: Value, target: Value) -> bool:
    """Whether two axes at most are mixed, by multiples of 1/128, as they are when a picture grows by a power of two."""
    numbers = target.data
    taps = {} if numbers is None or op.mode != "linear" else op.taps(x.sizes, numbers)
    return 0 < len(taps) <= 2 and not any((weights * 128 % 1).any() for _, weights in taps.values())


@rule(ops.Convolution, ops.MatMul)
def _sum_in_integers(b: Rewriter, node: Node) -> Replacement:
    """For the products whose result is not quantized."""
    return dequantized_product(b, node)


@rule(ops.Dequantize)
def _fold_dequantize(b: Rewriter, node: Node) -> Replacement:
    return None if node.inputs[0].constant is None else b.fold(node.op, node.inputs)
