"""Branches that are joined while each still has a scale of its own, as OpenVINO's quantizer leaves them."""

from functools import partial, reduce
from itertools import accumulate, pairwise

from workbench import ops
from workbench.graph.graph import Node, Value
from workbench.graph.rewriter import Replacement, Rewriter, rule
from workbench.passes.integer_products import Quantized, quantized
from workbench.passes.patterns import made_by

MOST_BRANCHES = 8  # each costs a pass over the result


def _branches(x: Value) -> list[Quantized]:
    """The parts of x, if it joins the channels of quantized tensors that differ in scale or type."""
    concat = made_by(x, ops.Concat)
    if concat is None or not x.type.is_static or concat.op.attributes["axis"] % x.rank != 1:
        return []
    parts = [part for each in concat.inputs if (part := quantized(each))]
    mixed = len({(part.quant, part.value.dtype) for part in parts}) > 1
    return parts if mixed and len(concat.inputs) == len(parts) <= MOST_BRANCHES else []


@rule(ops.MaxPool)
def pool_each_branch(b: Rewriter, node: Node) -> Replacement:
    pooled = [b.add(ops.Dequantize(part.quant), b.add(node.op, part.value)) for part in _branches(node.inputs[0])]
    return b.add(ops.Concat(1), *pooled) if pooled else None


@rule(ops.Conv)
def convolve_each_branch(b: Rewriter, node: Node) -> Replacement:
    """Each branch meets its share of the weights in integers, and the results are added. No weight is rounded anew."""
    (x, _, *bias) = node.inputs
    weights = quantized(node.inputs[1], per_axis=True)
    parts = _branches(x) if node.op.attributes["groups"] == 1 else []
    if not parts or weights is None or weights.value.constant is None or weights.quant.axis not in (None, 0):
        return None
    edges = accumulate((part.value.sizes[1] for part in parts), initial=0)
    terms = list[Value]()
    for part, (start, end) in zip(parts, pairwise(edges), strict=True):
        share = b.add(ops.Dequantize(weights.quant), b.add(ops.Slice(), weights.value, [start], [end], [1], [1]))
        terms.append(b.add(node.op, b.add(ops.Dequantize(part.quant), part.value), share, *([] if terms else bias)))
    return reduce(partial(b.add, ops.Add()), terms)
