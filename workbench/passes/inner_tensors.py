"""Brings tensors out of the bodies of branches and loops, so that they can be traced."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from workbench import ops
from workbench.graph.bodies import enclosed
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Graph, Node, Value, needed
from workbench.ops.sequences import sequence_of


def cut_at_any_depth(graph: Graph, names: Sequence[str]) -> Graph:
    """As `Graph.cut`. The output for a tensor in a body is its *history*: a list of all the values that it took."""
    inner = [name for name in dict.fromkeys(names) if name not in graph.tensors]
    if not inner:
        return graph.cut(names)
    nodes, histories = _with_histories(graph, inner)
    outputs = [histories[name] if name in histories else graph.tensors[name] for name in names]
    cut = enclosed(needed(nodes, outputs), graph.inputs, outputs, folded=graph.folded)
    return replace(cut, output_names=tuple(names))


def _with_histories(graph: Graph, names: Collection[str]) -> tuple[list[Node], dict[str, Value]]:
    """The graph's nodes, of which those that hold the named tensors have more results; and those results."""
    nodes = []
    histories: dict[str, Value] = {}
    for node in graph.nodes:
        op = node.op
        held = [name for name in names if any(name in body.all_tensors for body in op.bodies)] if op.bodies else []
        if not held:
            nodes.append(node)
            continue
        items = [next(body.all_tensors[name] for body in op.bodies if name in body.all_tensors) for name in held]
        more = [Value(sequence_of(item.type), name=name) for name, item in zip(held, items, strict=True)]
        bodies = [_reporting(body, held, items) for body in op.bodies]
        op = ops.Loop(bodies[0], op.carried) if isinstance(op, ops.Loop) else ops.If(*bodies)
        nodes.append(replace(node, op=op, outputs=(*node.outputs, *more)))
        histories.update(zip(held, more, strict=True))
    return nodes, histories


def _reporting(body: Graph, names: Sequence[str], items: Sequence[Value]) -> Graph:
    """The body, with the history of each named tensor as one more output. That of another branch's tensor is empty."""
    nodes, histories = _with_histories(body, [name for name in names if name not in body.tensors])
    b = GraphBuilder()
    for name, item in zip(names, items, strict=True):
        if name in body.tensors:
            b.origin = item.producer.origin if item.producer else ()
            histories[name] = b.add(ops.SequenceConstruct(), body.tensors[name])
        elif name not in histories:
            histories[name] = b.add(ops.SequenceEmpty(item.dtype))
    outputs = [*body.outputs, *(histories[name] for name in names)]
    return enclosed([*nodes, *b.nodes], body.inputs, outputs, folded=body.folded)
