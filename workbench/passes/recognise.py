"""Find the functions that exporters spell out in several nodes."""

from workbench.graph.graph import Graph
from workbench.graph.rewriter import rewrite
from workbench.passes.activations import merge_factors, recognise_prelu, recognise_spelling
from workbench.passes.reductions import recognise_global_pool, recognise_layer_norm
from workbench.passes.shuffles import recognise_depth_to_space

RULES = (
    recognise_spelling,
    merge_factors,
    recognise_prelu,
    recognise_layer_norm,
    recognise_global_pool,
    recognise_depth_to_space,
)


def recognise_functions(graph: Graph) -> Graph:
    """Replace each spelt-out function by its operator, which takes one pass over memory or none."""
    return rewrite(graph, RULES)
