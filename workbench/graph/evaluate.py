"""Computes nodes by the NumPy meaning of their operators."""

from collections.abc import Sequence

from workbench.errors import ModelError
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Graph, Node, Op, Value, needed
from workbench.limits import SURELY_FITS, require_memory
from workbench.tensors.types import Array


def evaluate_graph(graph: Graph, inputs: Sequence[Array]) -> list[Array]:
    """A graph's outputs, from the meaning of each of its operators."""
    arrays = dict(zip(graph.inputs, inputs, strict=True))

    def array_of(x: Value) -> Array:
        return arrays[x] if x.constant is None else x.constant.array()

    for node in needed(graph.nodes, graph.outputs):
        operands = [*map(array_of, node.inputs)]
        try:
            if can_grow(node):
                check_sizes(node.op, operands)
            results = node.op.apply(operands, [y.dtype for y in node.outputs])
        except (ModelError, ValueError, IndexError, OverflowError) as problem:  # NumPy's words for unfit data
            raise ModelError(f"node {' + '.join(map(repr, node.origin))} ({node.op.name}): {problem}") from problem
        arrays.update(zip(node.outputs, results, strict=True))
    return [*map(array_of, graph.outputs)]


def can_grow(node: Node) -> bool:
    """Whether numbers that only a run knows could ask the node for a result of any size."""
    settings = (x for at, x in enumerate(node.inputs) if at in node.op.shape_operands)
    return not (node.op.rearranges or node.op.selects) and any(x.constant is None for x in settings)


def check_sizes(op: Op, inputs: Sequence[Array]) -> None:
    """Raise `ModelError` if the results would not fit in memory."""
    types = op.infer(*map(GraphBuilder().constant, inputs))
    for kind in types if isinstance(types, tuple) else (types,):
        if kind.is_static and kind.checked().nbytes > SURELY_FITS:
            require_memory(kind.nbytes, f"a result of {kind}")
