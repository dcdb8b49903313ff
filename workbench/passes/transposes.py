"""Cancel the transposes that a channels-last model has around each of its convolutions."""

from dataclasses import replace

from workbench import ops
from workbench.graph.graph import Graph, Node, Op, Value
from workbench.graph.rewriter import Replacement, Rewriter, rewrite, rule
from workbench.ops.axes import known


def cancel_transposes(graph: Graph) -> Graph:
    """Move each transpose down, past operators that do not mind the order of axes, until it meets its inverse."""
    return rewrite(graph, [_merge, _sink])


@rule(ops.Transpose)
def _merge(b: Rewriter, node: Node) -> Replacement:
    (x,) = node.inputs
    outer = node.op
    inner = _transpose_of(node.inputs[0])
    assert isinstance(outer, ops.Transpose)
    perm = outer.perm
    if inner is not None and x.producer is not None:
        x = x.producer.inputs[0]
        perm = tuple(inner.perm[axis] for axis in perm)
    if perm == tuple(sorted(perm)):
        return x
    return None if inner is None else b.add(ops.Transpose(perm), x)


@rule(ops.Elementwise, ops.Identity, ops.Quantize, ops.Dequantize, ops.Concat, ops.Pad)
def _sink(b: Rewriter, node: Node) -> Replacement:
    tensors = node.inputs[:1] if isinstance(node.op, ops.Pad) else node.inputs
    transposes = {_transpose_of(x) for x in tensors if not _is_weight(x)}
    transpose = transposes.pop() if len(transposes) == 1 else None
    if transpose is None or any(x.shape is None or x.rank > len(transpose.perm) for x in tensors):
        return None
    op = node.op
    rest = list(node.inputs[len(tensors) :])
    back = transpose.inverse.perm
    if isinstance(op, ops.Pad):
        pads = known(rest[0])
        if pads is None:
            return None
        rest[0] = b.constant([pads[side + axis] for side in (0, len(back)) for axis in back], "int64")
    inputs = [_untransposed(b, x, transpose) for x in tensors]
    return b.add(transpose, b.add(_renumbered(op, transpose.perm), *inputs, *rest))


def _transpose_of(x: Value) -> ops.Transpose | None:
    return x.producer.op if x.producer is not None and isinstance(x.producer.op, ops.Transpose) else None


def _is_weight(x: Value) -> bool:
    quantized = x.producer is not None and isinstance(x.producer.op, ops.Dequantize)
    return (x.producer.inputs[0] if quantized and x.producer else x).constant is not None


def _untransposed(b: Rewriter, x: Value, transpose: ops.Transpose) -> Value:
    """What gives `x` when it is transposed."""
    if x.producer is not None and x.producer.op == transpose and isinstance(x.producer.op, ops.Transpose):
        return x.producer.inputs[0]
    missing = len(transpose.perm) - x.rank
    return b.add(transpose.inverse, b.add(ops.Unsqueeze(), x, range(missing)) if missing else x) if x.rank else x


def _renumbered(op: Op, perm: tuple[int, ...]) -> Op:
    """The operator for tensors that have not yet been transposed by `perm`."""
    if isinstance(op, ops.Concat):
        return ops.Concat(perm[op.axis])
    if isinstance(op, ops.Quantize | ops.Dequantize) and op.quant.axis is not None:
        return replace(op, quant=replace(op.quant, axis=perm[op.quant.axis]))
    return op
