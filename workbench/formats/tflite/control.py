"""The operators that run other subgraphs of the file."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from workbench.errors import require
from workbench.formats.attributes import Attributes
from workbench.formats.control import ENDLESS, bodies_of, branch, inline, loop
from workbench.formats.tflite.dialect import DIALECT, EXACT
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.graph.source import Body, SourceGraph, SourceNode

# Each role has an attribute, `<role>_subgraph_index`.
_ROLES = {"IF": ("then", "else"), "WHILE": ("cond", "body"), "STABLEHLO_COMPOSITE": ("decomposition",)}

DIALECT.takes_objects |= {"IF", "WHILE"}


def with_bodies(node: SourceNode, subgraph: Callable[[int], SourceGraph]) -> SourceNode:
    """`subgraph` reads the one with a given index."""
    bodies = []
    for role in _ROLES.get(node.op_type, ()):
        index = node.attributes.get(f"{role}_subgraph_index", -1)
        require(isinstance(index, int) and index >= 0, f"node {node.name!r} does not say which subgraph is its {role}")
        graph = subgraph(index)
        feeds = tuple(range(node.op_type == "IF", len(node.inputs)))
        gives = (None,) if role == "cond" else tuple(range(len(node.outputs)))
        fits = (len(graph.inputs), len(graph.outputs)) == (len(feeds), len(gives))
        require(fits, f"the inputs and outputs of subgraph {index} do not fit those of node {node.name!r}")
        carries = gives if role == "body" else ()
        bodies.append(Body(role, graph, feeds, gives, repeats=node.op_type == "WHILE", carries=carries))
    return replace(node, bodies=tuple(bodies)) if bodies else node


@DIALECT.lowers_as(EXACT, "IF")
def if_(b: GraphBuilder, attrs: Attributes, condition: Value, *operands: Value) -> Sequence[Value]:
    return branch(b, DIALECT, _bodies(attrs), condition, *operands)


@DIALECT.lowers_as(EXACT, "WHILE")
def while_(b: GraphBuilder, attrs: Attributes, *first: Value) -> list[Value]:
    """The condition is asked once before the loop, and then at the end of each turn."""
    condition, body = _bodies(attrs)

    def turn(b: GraphBuilder, number: Value, carried: Sequence[Value]) -> list[Value]:
        results = inline(b, DIALECT, body, carried)
        return [*inline(b, DIALECT, condition, results), *results]

    outer_tensors = dict(b.tensors)
    (start,) = inline(b, DIALECT, condition, first)
    b.tensors = outer_tensors  # the names of the condition's tensors mean those in the loop
    return loop(b, ENDLESS, start, first, turn)


@DIALECT.lowers_as(EXACT, "STABLEHLO_COMPOSITE")
def composite(b: GraphBuilder, attrs: Attributes, *operands: Value) -> list[Value]:
    """An operator of PyTorch's or JAX's, with a subgraph that spells it out."""
    attrs.ignore("name", "version", "composite_attributes", "composite_attributes_format")
    (decomposition,) = _bodies(attrs)
    return inline(b, DIALECT, decomposition, operands)


def _bodies(attrs: Attributes) -> tuple[Body, ...]:
    attrs.ignore(*(f"{role}_subgraph_index" for role in _ROLES[attrs.node.op_type]))
    return bodies_of(attrs)
