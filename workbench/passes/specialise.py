"""From a graph whose sizes may be open to one for given inputs, with its shape arithmetic folded away."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from workbench import ops
from workbench.graph.constant import Constant
from workbench.graph.graph import Graph, Value
from workbench.graph.rewriter import rewrite
from workbench.tensors.types import Array, Shape


def specialise(graph: Graph, shapes: Sequence[Shape | None], values: Mapping[int, Array] | None = None) -> Graph:
    """`shapes` has one for each input. `values` fixes the contents of some of them, by position."""
    inputs = {}
    for index, (old, shape) in enumerate(zip(graph.inputs, shapes, strict=True)):
        constant = Constant(values[index].copy()) if values and index in values else None
        inputs[old] = Value(replace(old.type, shape=shape), constant=constant, name=old.name)
    return rewrite(graph, [], inputs=inputs)


def shape_inputs(graph: Graph) -> tuple[int, ...]:
    """The positions of the inputs that serve as a shape or a list of axes, so that each value needs its own plan.

    A shape that also depends on a larger input depends on the data, and is left to be found at run time.
    """
    small = {x for x in graph.inputs if x.shape is not None and x.rank <= 1 and not x.dtype.hasobject}
    small -= {x for x in small if x.type.is_static and x.type.size > 64}
    from_data = set(graph.inputs) - small
    for node in graph.nodes:
        if isinstance(node.op, ops.Foreign | ops.Nested | ops.SequenceOp) or not (
            isinstance(node.op, ops.Shape) or from_data.isdisjoint(node.inputs)
        ):
            from_data.update(node.outputs)
    wanted: set[Value] = set()
    for node in reversed(graph.nodes):
        wanted.update({x for at, x in enumerate(node.inputs) if at in node.op.shape_operands} - from_data)
        if not wanted.isdisjoint(node.outputs) and not isinstance(node.op, ops.Shape):
            wanted.update(node.inputs)
    return tuple(index for index, x in enumerate(graph.inputs) if x in wanted)
