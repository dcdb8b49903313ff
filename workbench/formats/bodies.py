"""Makes the graphs inside a model's nodes ready to be shown and lowered, as its main graph is."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from workbench.errors import ModelError
from workbench.formats.filters import with_filter_axes
from workbench.formats.lowering import Dialect
from workbench.formats.modules import with_modules
from workbench.graph.source import Body, SourceGraph, SourceNode, arrange
from workbench.limits import MAX_LOOP_NESTING, MAX_NESTING, MAX_NODES, at_most


def with_bodies(source: SourceGraph, dialect_named: Callable[[str], Dialect]) -> SourceGraph:
    """The graph with every body opened and arranged. The main graph keeps all its names.

    A name in a body that is taken gets the path to that body in front, as in `If_0/else_branch/Relu_1`.
    """
    opener = _Opener(source, dialect_named)
    nodes = tuple(opener.opened(node, depth=1, loops=0) for node in source.nodes)
    return source if nodes == source.nodes else replace(source, nodes=nodes)


class _Opener:
    def __init__(self, source: SourceGraph, dialect_named: Callable[[str], Dialect]) -> None:
        self._dialects = {name: dialect_named(name) for name in {node.dialect for node in source.nodes}}
        self._node_names = {node.name for node in source.nodes}
        self._tensor_names = {*source.tensors, *(name for node in source.nodes for name in node.outputs)}

    def opened(self, node: SourceNode, depth: int, loops: int) -> SourceNode:
        """`depth` and `loops` count the bodies, and the loops, that the node's own bodies are in."""
        try:
            bodies = node.bodies or self._dialects[node.dialect].bodies(node)
            if not bodies:
                return node
            at_most(MAX_NESTING, depth, "levels of subgraphs")
            return replace(node, bodies=tuple(self._opened_body(node, body, depth, loops) for body in bodies))
        except ModelError as problem:
            if depth > 1:
                raise
            raise ModelError(f"inside node {node.name!r} ({node.op_type}): {problem}") from problem

    def _opened_body(self, holder: SourceNode, body: Body, depth: int, loops: int) -> Body:
        loops = at_most(MAX_LOOP_NESTING, loops + body.repeats, "loops within loops")
        graph = self._renamed(holder, replace(body, graph=with_modules(with_filter_axes(arrange(body.graph)))))
        at_most(MAX_NODES, len(self._node_names), "nodes")
        nodes = tuple(self.opened(node, depth + 1, loops) for node in graph.nodes)
        return replace(body, graph=replace(graph, nodes=nodes))

    def _renamed(self, holder: SourceNode, body: Body) -> SourceGraph:
        graph = body.graph
        path = f"{holder.name}/{body.role}"
        own = len(body.own_inputs)
        captures = zip(graph.inputs[own:], body.feeds[own:], strict=True)
        outer = {name: holder.inputs[at] for name, at in captures if at is not None}
        local = (name for name in (*graph.tensors, *body.own_tensors) if name not in outer)
        tensors = {"": "", **outer, **_unique(local, path, self._tensor_names)}
        names = _unique((node.name for node in graph.nodes), path, self._node_names)
        nodes = [
            replace(
                node,
                name=names[node.name],
                inputs=_of(node.inputs, tensors),
                outputs=_of(node.outputs, tensors),
                modules=node.modules or holder.modules,
            )
            for node in graph.nodes
        ]
        return replace(
            graph,
            nodes=tuple(nodes),
            tensors={tensors[name]: tensor for name, tensor in graph.tensors.items()},
            inputs=_of(graph.inputs, tensors),
            outputs=_of(graph.outputs, tensors),
        )


def _unique(wanted: Iterable[str], path: str, taken: set[str]) -> dict[str, str]:
    """A new name for each, which joins `taken`."""
    names = {}
    for old in dict.fromkeys(wanted):
        new = f"{path}/{old}" if old in taken else old
        while new in taken:
            new += "_"
        taken.add(new)
        names[old] = new
    return names


def _of(names: Iterable[str], new: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(new[name] for name in names)
