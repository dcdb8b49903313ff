"""Trade accuracy for memory by keeping weights in 16 bits."""

from dataclasses import replace

from workbench import ops
from workbench.graph.graph import Graph, Node
from workbench.graph.rewriter import Replacement, Rewriter, rewrite, rule
from workbench.tensors.types import FLOAT32, half_dtype

PRECISIONS = ("float32", "float16", "bfloat16")


def narrow_weights(graph: Graph, precision: str) -> Graph:
    """Round the constant weights of dense convolutions and matrix products, and mark those nodes.

    Activations, biases and sums stay float32, as do depthwise and transposed filters, which are a small share.
    """

    @rule(ops.Conv, ops.MatMul)
    def narrow(b: Rewriter, node: Node) -> Replacement:
        (x, weights, *bias) = node.inputs
        op = node.op
        assert isinstance(op, ops.Conv | ops.MatMul)
        if weights.constant is None or weights.dtype != FLOAT32:
            return None
        if weights.rank > 2 if isinstance(op, ops.MatMul) else op.groups == weights.sizes[0] and weights.sizes[1] == 1:
            return None
        rounded = b.add(ops.Cast(FLOAT32), b.add(ops.Cast(half_dtype(precision)), weights))
        return b.add(replace(op, precision=precision), x, rounded, *bias)

    return graph if precision == "float32" else rewrite(graph, [narrow])
