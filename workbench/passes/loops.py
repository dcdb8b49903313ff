"""A loop that adds a piece to one tensor or list in every turn copies all the earlier pieces again each time."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from workbench import ops
from workbench.errors import ModelError
from workbench.graph.bodies import enclosed
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Graph, Node, Value, needed
from workbench.graph.rewriter import Replacement, Rewriter, rewrite, rule
from workbench.ops.sequences import SequenceType


def join_after_loops(graph: Graph) -> Graph:
    """Have such a loop only give its pieces, and join them once, at its end."""
    if not any(isinstance(node.op, ops.Loop) for node in graph.nodes):
        return graph
    return rewrite(graph, [_join_afterwards])


@rule(ops.Loop)
def _join_afterwards(b: Rewriter, node: Node) -> Replacement:
    op = node.op
    assert isinstance(op, ops.Loop)
    first = node.inputs[2 : 2 + op.carried]
    try:
        body = op.body_for(node.inputs[2:])
    except ModelError:  # a run will report it, if the loop takes a turn
        return None
    joins = {at: join for at, x in enumerate(first) if (join := _join_onto(body, at, x)) is not None}
    if not joins:
        return None

    inner = GraphBuilder()
    layers = {at: _layer(inner, join) for at, join in joins.items()}
    results = with_layers(b, replace(body, nodes=(*body.nodes, *inner.nodes)), op.carried, node.inputs, layers)
    for at, join in joins.items():
        b.origin = join.origin
        if not isinstance(layers[at].type, SequenceType):
            results[at] = b.add(ops.SplitToSequence(0, keepdims=False), results[at])
        if isinstance(join.op, ops.Concat):
            whole = b.add(ops.SequenceInsert(), results[at], first[at], b.constant(0, "int64"))
            results[at] = b.add(ops.ConcatFromSequence(join.op.axis, stack=False), whole)
    return results


def _join_onto(body: Graph, at: int, first: Value) -> Node | None:
    """The node that makes a carried value from its last one and some pieces, if nothing else reads either."""
    before = after_copies(body, body.inputs[1 + at])
    join = body.sole_reader(before)
    if join is None or join.inputs[0] is not before or not is_only_carried(body, join.output, at):
        return None
    if isinstance(join.op, ops.SequenceInsert):
        return join if len(join.inputs) == 2 and isinstance(first.type, SequenceType) and first.type.empty else None
    return join if isinstance(join.op, ops.Concat) and len(join.inputs) > 1 else None


def _layer(b: GraphBuilder, join: Node) -> Value:
    """One piece of a fixed size can be stacked, which native code does. Others make a list."""
    _, piece, *more = join.inputs
    if not more and piece.type.is_static and piece.dtype.kind not in "OSU":
        return piece
    b.origin = join.origin
    return b.add(ops.SequenceConstruct(), piece, *more)


def with_layers(
    b: GraphBuilder, body: Graph, carried: int, inputs: Sequence[Value], layers: Mapping[int, Value]
) -> list[Value]:
    """Add a loop that gives `layers`, and no longer carries the values at their positions.

    Its results are in the old order, with a stack in the place of each of those values.
    """
    most, start, *operands = inputs
    number, *formals = body.inputs
    going, *results = body.outputs
    kept = [at for at in range(carried) if at not in layers]
    order = [*kept, *range(carried, len(results)), *layers]
    body_inputs = [number, *(formals[at] for at in kept), *formals[carried:]]
    body_outputs = [going, *(layers.get(at, results[at]) for at in order)]
    new = enclosed(needed(body.nodes, body_outputs), body_inputs, body_outputs, folded=body.folded)
    made = b.add_many(ops.Loop(new, len(kept)), most, start, *(operands[at] for at in kept), *operands[carried:])
    return [made[order.index(at)] for at in range(len(results))]


def is_only_carried(body: Graph, x: Value, at: int) -> bool:
    """Whether `x` is the next turn's carried value at this position, and has no other use."""
    x = after_copies(body, x)
    return x is body.outputs[1 + at] and body.outputs.count(x) == 1 and not body.readers[x]


def after_copies(body: Graph, x: Value) -> Value:
    """Exporters put an Identity, or a cast to the same type, around the ends of a body."""
    while (reader := body.sole_reader(x)) is not None and isinstance(reader.op, ops.Identity | ops.Cast):
        if reader.output.dtype != x.dtype:
            break
        x = reader.output
    return x
