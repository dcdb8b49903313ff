"""Dynamic quantization, whose zero points are known only during a run, as integer products.

ONNX's ConvInteger and MatMulInteger are lowered to float products of whole numbers, between casts.
"""

import numpy as np

from workbench import ops
from workbench.graph.graph import Graph, Node, Value
from workbench.graph.rewriter import Replacement, Rewriter, rewrite, rule
from workbench.ops.integer import INT32, WHOLE_REACH, IntegerProduct
from workbench.passes.patterns import made_by
from workbench.tensors.types import FLOAT32, Quant


def use_dynamic_integers(graph: Graph) -> Graph:
    """The zero point is taken off in float32, which is exact, and the differences are multiplied as integers."""
    casts = any(isinstance(node.op, ops.Cast) and node.output.dtype == INT32 for node in graph.nodes)
    return rewrite(graph, [_multiply_integers]) if casts else graph


@rule(ops.Cast)
def _multiply_integers(b: Rewriter, node: Node) -> Replacement:
    """Older quantizers add the bias while the sums are still integers."""
    if (node.inputs[0].dtype, node.output.dtype) != (INT32, FLOAT32):
        return None
    biased = made_by(node.inputs[0], ops.Add)
    sums = _sums_as_floats(b, (biased or node).inputs[0])
    if sums is None or biased is None:
        return sums
    return b.add(ops.Add(), sums, b.add(ops.Cast(FLOAT32), biased.inputs[1]))


def _sums_as_floats(b: Rewriter, whole: Value) -> Value | None:
    cast = made_by(whole, ops.Cast)
    product = made_by(cast.inputs[0], ops.Conv, ops.MatMul) if cast is not None else None
    if product is None or len(product.inputs) != 2:
        return None
    op = product.op
    (x, weights) = product.inputs
    numbers = product.inputs[1].data
    assert isinstance(op, ops.Conv | ops.MatMul)
    if numbers is None or not numbers.size or not x.type.is_static:
        return None
    if isinstance(op, ops.MatMul) and weights.rank != 2:
        return None
    filters = weights.sizes[isinstance(op, ops.MatMul)]
    largest = np.abs(numbers).max()
    if not largest <= WHOLE_REACH or (numbers % 1).any() or largest * WHOLE_REACH * numbers.size / filters >= 2**31:
        return None
    if (centred := _centred_bytes(b, x)) is None:
        return None
    weights = b.add(ops.Cast(np.dtype(np.int16)), weights)
    integers = b.add(IntegerProduct(op, 0, (0,)), centred, weights, np.zeros(filters, INT32))
    return b.add(ops.Dequantize(Quant((1.0,), (0,))), integers)


def _centred_bytes(b: Rewriter, x: Value) -> Value | None:
    """As float32, if x is an 8-bit tensor less an 8-bit zero point, or none."""
    difference = made_by(x, ops.Sub)
    sources = [_bytes(term) for term in (difference.inputs if difference is not None else [x])]
    terms = [_as_floats(b, source) for source in sources if source is not None]
    if len(terms) < len(sources):
        return None
    return terms[0] if difference is None else b.add(ops.Sub(), *terms)


def _bytes(x: Value) -> Value | None:
    """The 8-bit tensor that x was cast from, or x itself if it is a constant that might have been."""
    if (data := x.data) is not None:
        return x if np.isin(data, np.arange(-128, 256)).all() else None
    cast = made_by(x, ops.Cast)
    return cast.inputs[0] if cast is not None and cast.inputs[0].dtype.name in ("int8", "uint8") else None


def _as_floats(b: Rewriter, x: Value) -> Value:
    """Bytes that were only just made from rounded and clipped floats need not be made at all."""
    cast = made_by(x, ops.Cast)
    clip = made_by(cast.inputs[0], ops.Clip) if cast is not None and cast.inputs[0].dtype == FLOAT32 else None
    if clip is not None and clip.op == ops.Clip(np.iinfo(x.dtype).min, np.iinfo(x.dtype).max):
        shift = made_by(clip.inputs[0], ops.Add)
        if all(made_by(term, ops.Round) or _bytes(term) for term in (shift or clip).inputs):
            return clip.output
    return b.add(ops.Cast(FLOAT32), x)
