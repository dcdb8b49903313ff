"""Branches and loops, for the lowerings of every format.

A lowering gives a function that builds the body. That function may use any value of the graph around it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from workbench import ops
from workbench.errors import ModelError, UnsupportedError, require
from workbench.formats.attributes import Attributes
from workbench.formats.lowering import Dialect, lower_graph
from workbench.graph.bodies import enclosed, free_values
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Graph, Value
from workbench.graph.source import Body
from workbench.ops.sequences import common_type
from workbench.tensors.types import BOOL, INT64, TensorType

# Given the turn's number and the carried values, it returns whether to go on, the next carried values, and any layers.
LoopBody: TypeAlias = Callable[[GraphBuilder, Value, Sequence[Value]], Sequence[Value]]

ENDLESS = np.iinfo(INT64).max  # turns


def bodies_of(attrs: Attributes) -> tuple[Body, ...]:
    """Those of a node that needs some. Only ONNX nodes kept theirs in what the first release pickled."""
    if not attrs.node.bodies:
        raise UnsupportedError("this copy of the model lacks the graphs inside the node; load it from its file again")
    return attrs.node.bodies


def inline(b: GraphBuilder, dialect: Dialect, body: Body, operands: Sequence[Value]) -> list[Value]:
    """Lower a body's nodes into the graph that `b` builds."""
    inputs = body.graph.inputs
    require(len(operands) == len(inputs), f"its {body.role} takes {len(inputs)} inputs, and is given {len(operands)}")
    origin = b.origin
    try:
        return lower_graph(b, body.graph, operands, lambda _: dialect)
    finally:
        b.origin = origin


def fed(body: Body, inputs: Sequence[Value | None]) -> list[Value]:
    """The inputs of a node that its body is given, in the body's order."""
    operands = [inputs[at] if at < len(inputs) else None for at in body.feeds if at is not None]
    require(all(operands), f"a tensor that its {body.role} reads is missing")
    return [x for x in operands if x is not None]


def branch(b: GraphBuilder, dialect: Dialect, bodies: Sequence[Body], *inputs: Value | None) -> Sequence[Value]:
    """The first of two bodies if the first input is true, and otherwise the second."""
    require(len(bodies) == 2 and inputs and inputs[0], "it needs a condition and two branches")
    condition = inputs[0]
    assert condition is not None
    if (data := condition.data) is not None and data.size == 1:
        chosen = bodies[0 if data.item() else 1]
        return inline(b, dialect, chosen, fed(chosen, inputs))
    sides = [_side(b, dialect, body, fed(body, inputs)) for body in bodies]
    operands = list(dict.fromkeys(x for side in sides for x in side.captured))
    return b.add_many(ops.If(*(side.graph(operands) for side in sides)), condition, *operands)


def loop(
    b: GraphBuilder, most: Value | int, start: Value | None, first: Sequence[Value], body: LoopBody
) -> list[Value]:
    """The last of the carried values, which start as `first`, and then a stack for each layer that the body gives.

    The body is built until its types hold for every turn. A value that it only hands on, as some exporters have it do
    with all the weights, is not carried, and so stays a constant.
    """
    types = {at: x.type for at, x in enumerate(first)}  # of those that are carried
    while True:
        inner = _builder_in(b)
        number = Value(TensorType(INT64, ()))
        carried = {at: Value(kind) for at, kind in types.items()}
        going, *results = body(inner, number, [carried.get(at, x) for at, x in enumerate(first)])
        require(len(results) >= len(first), f"its body gives {len(results)} values, and must carry {len(first)}")
        changed = [at for at, x in carried.items() if _before_copies(results[at]) is not x]
        widened = {at: common_type(types[at], results[at].type) for at in changed}
        if widened == types:
            break
        types = widened

    built = _Built(
        inner, [number, *carried.values()], [going, *map(results.__getitem__, types), *results[len(first) :]]
    )
    limit = most if isinstance(most, Value) else b.constant(most, INT64)
    operands = [limit, start or b.constant(True, BOOL), *map(first.__getitem__, types), *built.captured]
    outputs = b.add_many(ops.Loop(built.graph(built.captured), len(types)), *operands)
    last = dict(zip(types, outputs, strict=False))
    return [*(last.get(at, x) for at, x in enumerate(first)), *outputs[len(types) :]]


@dataclass
class _Built:
    """The nodes of a body, which still read values of the graph around it."""

    builder: GraphBuilder
    inputs: Sequence[Value]
    outputs: Sequence[Value]

    @property
    def captured(self) -> list[Value]:
        free = free_values(self.builder.nodes, [*self.outputs, *self.builder.tensors.values()])
        return [x for x in free if x not in self.inputs]

    def graph(self, captured: Sequence[Value]) -> Graph:
        b = self.builder
        return enclosed(b.nodes, [*self.inputs, *captured], self.outputs, b.tensors, b.folded)


def _side(b: GraphBuilder, dialect: Dialect, body: Body, operands: Sequence[Value]) -> _Built:
    """A branch that does not suit the operands' shapes may be one that is never chosen for them.

    It is then lowered as if nothing were known of those shapes, and fails only if a run does choose it.
    """
    inner = _builder_in(b)
    try:
        return _Built(inner, [], inline(inner, dialect, body, operands))
    except ModelError:
        if all(x.shape is None or x.constant for x in operands):
            raise
    inner = _builder_in(b)
    vague = [x if x.constant else inner.add(ops.Identity(), x) for x in operands]
    for x in vague:
        if x.constant is None and not x.dtype.hasobject:
            x.type = replace(x.type, shape=None)
    return _Built(inner, [], inline(inner, dialect, body, vague))


def _builder_in(b: GraphBuilder) -> GraphBuilder:
    inner = GraphBuilder()
    inner.origin = b.origin
    return inner


def _before_copies(x: Value) -> Value:
    while x.producer is not None and isinstance(x.producer.op, ops.Identity):
        x = x.producer.inputs[0]
    return x
