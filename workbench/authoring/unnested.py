"""A graph with the nodes of its bodies among its own, so that two graphs can be compared node by node."""

from collections.abc import Sequence
from dataclasses import replace

from workbench import ops
from workbench.graph.graph import Graph, Node, Value


def unnested(graph: Graph) -> Graph:
    """A branch or a loop comes after the nodes of its bodies, and reads their results. The graph cannot be run."""
    if not any(node.op.bodies for node in graph.nodes):
        return graph
    nodes = list[Node]()
    outputs = _add_copies(graph, graph.inputs, nodes)
    return replace(graph, nodes=tuple(nodes), outputs=tuple(outputs), tensors={})


def _add_copies(graph: Graph, operands: Sequence[Value], nodes: list[Node]) -> list[Value]:
    """Append copies of the graph's nodes, which read `operands` for its inputs, and return their outputs."""
    new = dict(zip(graph.inputs, operands, strict=True))
    for node in graph.nodes:
        inputs = [new.get(x, x) for x in node.inputs]
        if isinstance(node.op, ops.Loop):
            most, start, *given = inputs
            # What changes from turn to turn is not the tensor that it starts as, so it gets a node of its own.
            firsts = zip([most, *given[: node.op.carried]], node.op.body.inputs, strict=False)
            changing = [_add(Node(ops.Identity(), (x,), (y,), node.origin), nodes)[0] for x, y in firsts]
            inputs = [most, start, *_add_copies(node.op.body, [*changing, *given[node.op.carried :]], nodes)]
        elif isinstance(node.op, ops.If):
            condition, *given = inputs
            inputs = [condition, *(y for body in node.op.bodies for y in _add_copies(body, given, nodes))]
        new.update(zip(node.outputs, _add(replace(node, inputs=tuple(inputs)), nodes), strict=True))
    return [new.get(y, y) for y in graph.outputs]


def _add(node: Node, nodes: list[Node]) -> tuple[Value, ...]:
    """Append a new node, with results of its own that are like those that it has."""
    node.outputs = tuple(Value(y.type, node, name=y.name) for y in node.outputs)
    nodes.append(node)
    return node.outputs
