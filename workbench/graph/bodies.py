"""Moves nodes between a graph and the bodies of its nodes. A body reads nothing but its own inputs and constants."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from workbench.errors import ModelError
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Graph, Node, Value, needed
from workbench.graph.rewriter import rewrite


def free_values(nodes: Sequence[Node], wanted: Iterable[Value] = ()) -> list[Value]:
    """What these nodes read, or is `wanted` of them, that is neither a constant nor made by one of them."""
    made = {y for node in nodes for y in node.outputs}
    used = dict.fromkeys([*(x for node in nodes for x in node.inputs), *wanted])
    return [x for x in used if x.constant is None and x not in made]


def enclosed(
    nodes: Sequence[Node],
    inputs: Sequence[Value],
    outputs: Sequence[Value],
    tensors: Mapping[str, Value] | None = None,
    folded: Iterable[str] = (),
) -> Graph:
    """A copy of the nodes as a graph of its own, in which new inputs stand for `inputs`."""
    new = {x: replace(x, producer=None) for x in inputs}
    copies = []
    for node in nodes:
        copy = replace(node, inputs=tuple(new.get(x, x) for x in node.inputs))
        copy.outputs = tuple(Value(y.type, copy, name=y.name) for y in node.outputs)
        new.update(zip(node.outputs, copy.outputs, strict=True))
        copies.append(copy)
    return Graph(
        tuple(copies),
        tuple(new[x] for x in inputs),
        tuple(new.get(y, y) for y in outputs),
        tuple(y.name for y in outputs),
        {name: new.get(x, x) for name, x in (tensors or {}).items()},
        frozenset(folded),
    )


def bound(body: Graph, operands: Sequence[Value]) -> Graph:
    """The body with all that is known of its operands: their types, and the values of those that are constant."""
    pairs = zip(body.inputs, operands, strict=True)
    return rewrite(body, [], inputs={x: Value(given.type, constant=given.constant, name=x.name) for x, given in pairs})


def inlined(b: GraphBuilder, body: Graph, operands: Sequence[Value]) -> list[Value]:
    """Add the body's nodes to the graph that `b` builds, and return its outputs there."""
    new = dict(zip(body.inputs, operands, strict=True))
    origin = b.origin
    b.folded |= body.folded
    for node in needed(body.nodes, body.outputs):
        b.origin = node.origin
        try:
            results = b.add_many(node.op, *(new.get(x, x) for x in node.inputs))
        except ModelError as problem:
            raise ModelError(f"node {' + '.join(map(repr, node.origin))} ({node.op.name}): {problem}") from problem
        for old, result in zip(node.outputs, results, strict=True):
            result.name = result.name or old.name
            new[old] = result
    b.origin = origin
    return [new.get(y, y) for y in body.outputs]
