"""Rewrites that any backend gains from. Each pass takes a graph and returns a new one."""

from collections.abc import Callable

from workbench.graph.graph import Graph
from workbench.passes.activations import recognise_activations
from workbench.passes.dynamic_integers import use_dynamic_integers
from workbench.passes.fold import fold_into_weights
from workbench.passes.integers import use_integers
from workbench.passes.simplify import simplify, widen_floats
from workbench.passes.transposes import cancel_transposes

PASSES: tuple[Callable[[Graph], Graph], ...] = (
    widen_floats,
    simplify,
    cancel_transposes,
    use_integers,
    use_dynamic_integers,
    recognise_activations,
    fold_into_weights,
)


def optimise(graph: Graph) -> Graph:
    """Run every pass, in order, on a specialised graph."""
    for each in PASSES:
        graph = each(graph)
    return graph
