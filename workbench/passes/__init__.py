"""Rewrites that any backend gains from. Each pass takes a graph and returns a new one."""

from collections.abc import Callable

from workbench import ops
from workbench.graph.graph import Graph
from workbench.passes.counted_loops import fix_sizes_in_loops
from workbench.passes.dynamic_integers import use_dynamic_integers
from workbench.passes.fold import fold_into_weights
from workbench.passes.integers import use_integers
from workbench.passes.loops import join_after_loops
from workbench.passes.recognise import recognise_functions
from workbench.passes.simplify import simplify, widen_floats
from workbench.passes.transposes import cancel_transposes
from workbench.tensors.types import FLOAT32

PASSES: tuple[Callable[[Graph], Graph], ...] = (
    fix_sizes_in_loops,
    join_after_loops,
    widen_floats,
    simplify,
    cancel_transposes,
    use_integers,
    use_dynamic_integers,
    recognise_functions,
    fold_into_weights,
)


def optimise(graph: Graph) -> Graph:
    """Run every pass, in order, on a specialised graph."""
    for each in PASSES:
        graph = each(graph)
    return graph


def shrink(graph: Graph) -> Graph:
    """For a float32 graph with open sizes, do once what would otherwise be done for each size. Others stay as they are.

    In a quantized or 16-bit graph, other passes have to come before these.
    """
    values = [value for node in graph.nodes for value in (*node.inputs, *node.outputs)]
    plain = all(x.shape is not None and (x.dtype == FLOAT32 or x.dtype.kind in "ib") for x in values)
    quantized = any(isinstance(node.op, ops.Quantize | ops.Dequantize) for node in graph.nodes)
    if not plain or quantized or all(x.type.is_static for x in graph.inputs):
        return graph
    return fold_into_weights(recognise_functions(simplify(graph)))
