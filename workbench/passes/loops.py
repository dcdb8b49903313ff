"""A loop that joins a piece to one tensor in every turn copies all the earlier pieces again each time."""

from dataclasses import replace

from workbench import ops
from workbench.graph.bodies import enclosed
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Graph, Node, Value, needed
from workbench.graph.rewriter import Replacement, Rewriter, rewrite, rule


def join_after_loops(graph: Graph) -> Graph:
    """Have such a loop only list its pieces, and join them once, at its end."""
    if not any(isinstance(node.op, ops.Loop) for node in graph.nodes):
        return graph
    return rewrite(graph, [_join_afterwards])


@rule(ops.Loop)
def _join_afterwards(b: Rewriter, node: Node) -> Replacement:
    assert isinstance(node.op, ops.Loop)
    count = node.op.carried
    body = replace(node.op.body, nodes=needed(node.op.body.nodes, node.op.body.outputs))
    joins = {at: join for at in range(count) if (join := _join_onto(body, at)) is not None}
    if not joins:
        return None
    most, start, *operands = node.inputs
    number, *formals = body.inputs
    going, *results = body.outputs
    kept = [at for at in range(count) if at not in joins]

    inner = GraphBuilder()
    pieces = []
    for join in joins.values():
        inner.origin = join.origin
        pieces.append(inner.add(ops.SequenceConstruct(), *join.inputs[1:]))
    inputs = [number, *(formals[at] for at in kept), *formals[count:]]
    outputs = [going, *(results[at] for at in kept), *results[count:], *pieces]
    listing = enclosed(needed([*body.nodes, *inner.nodes], outputs), inputs, outputs, folded=body.folded)
    made = b.add_many(ops.Loop(listing, len(kept)), most, start, *(operands[at] for at in kept), *operands[count:])

    last = dict(zip(kept, made, strict=False))
    for (at, join), listed in zip(joins.items(), made[-len(joins) :], strict=True):
        assert isinstance(join.op, ops.Concat)
        whole = b.add(ops.SequenceInsert(), listed, operands[at], b.constant(0, "int64"))
        last[at] = b.add(ops.ConcatFromSequence(join.op.axis, stack=False), whole)
    return [*(last[at] for at in range(count)), *made[len(kept) : -len(joins)]]


def _join_onto(body: Graph, at: int) -> Node | None:
    """The Concat that makes a carried value from its last one and some pieces, if nothing else reads either."""
    join = body.sole_reader(_after_copies(body, body.inputs[1 + at]))
    if join is None or not isinstance(join.op, ops.Concat) or len(join.inputs) < 2:
        return None
    grown = _after_copies(body, join.output)
    is_carried_only = grown is body.outputs[1 + at] and body.outputs.count(grown) == 1 and not body.readers[grown]
    return join if is_carried_only and join.inputs[0] is _after_copies(body, body.inputs[1 + at]) else None


def _after_copies(body: Graph, x: Value) -> Value:
    """Exporters put an Identity, or a cast to the same type, around the ends of a body."""
    while (reader := body.sole_reader(x)) is not None and isinstance(reader.op, ops.Identity | ops.Cast):
        if reader.output.dtype != x.dtype:
            break
        x = reader.output
    return x
