"""Write a layer norm with its scale and bias as one node. Other runtimes do not fuse them, and make three passes."""

from dataclasses import dataclass

from workbench import ops
from workbench.formats.onnx.write_emitter import Emitter, form
from workbench.graph.graph import Graph, Node, Op, Value
from workbench.graph.rewriter import Replacement, Rewriter, rewrite, rule
from workbench.passes.patterns import made_by, with_constant
from workbench.tensors.types import FLOAT32, TensorType


@dataclass(frozen=True)
class LayerNorm(Op):
    """`Normalize` over the last axis, times a scale, plus a bias. It exists only to be written."""

    epsilon: float

    def infer(self, x: Value, scale: Value, bias: Value) -> TensorType:
        return TensorType(x.dtype, x.shape)


def join_layer_norms(graph: Graph) -> Graph:
    return rewrite(graph, [_join]) if any(isinstance(node.op, ops.Normalize) for node in graph.nodes) else graph


@rule(ops.Add)
def _join(b: Rewriter, node: Node) -> Replacement:
    shifted = with_constant(node)
    scaled = shifted and with_constant(made_by(shifted[0], ops.Mul))
    norm = scaled and made_by(scaled[0], ops.Normalize)
    if not (shifted and scaled and norm) or b.is_shared(shifted[0]) or b.is_shared(scaled[0]):
        return None
    assert isinstance(norm.op, ops.Normalize)
    x = norm.inputs[0]
    rows = scaled[1], shifted[1]
    if x.dtype != FLOAT32 or x.shape is None or norm.op.axis % x.rank != x.rank - 1:
        return None
    if any(row.shape != x.shape[-1:] for row in rows):
        return None
    return b.add(LayerNorm(norm.op.epsilon), x, *rows)


@form(LayerNorm)
def layer_norm(e: Emitter, op: LayerNorm, x: Value, scale: Value, bias: Value) -> Value:
    return e.add("LayerNormalization", x, scale, bias, axis=-1, epsilon=float(op.epsilon))
