"""What passes into and out of the bodies of a model's branches and loops."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Literal, TypeAlias

from workbench.graph.graph import Value
from workbench.graph.source import Body, SourceGraph, SourceNode

Change: TypeAlias = Literal["carried", "slice", "counter"]


class Passing:
    """Sorts the inputs of every body into those that change from turn to turn, and those that never do.

    `changing` says how each of the first kind changes. One of the second kind is only another name for a tensor of
    the graph around it. Some exporters hand all the weights round a loop, and that leaves them weights.
    """

    def __init__(self, source: SourceGraph, values: Mapping[str, Value]) -> None:
        self._source = source
        self._values = values
        self._outer: dict[str, str] = {}
        self.changing: dict[str, Change] = {}
        self.handed_on = set[str]()  # the results of a turn that are what the turn was given
        for holder in source.all_nodes:
            if holder.bodies:
                self._sort_inputs(holder)

    def outermost(self, name: str) -> str:
        """The name that a tensor has where it is made."""
        return self._outer.get(name, name)

    def flattened(self) -> SourceGraph:
        """All the nodes in one graph. A branch or a loop comes after its bodies, and reads their results."""
        source = self._source
        if not source.holders:
            return source
        return replace(source, nodes=tuple(self._flat_nodes(source)), inputs=(*source.inputs, *self.changing))

    def _flat_nodes(self, graph: SourceGraph) -> Iterator[SourceNode]:
        for node in graph.nodes:
            for body in node.bodies:
                yield from self._flat_nodes(body.graph)
            read = [*node.inputs, *(name for body in node.bodies for name in body.graph.outputs)]
            yield replace(node, inputs=tuple(map(self.outermost, read)), bodies=())

    def _sort_inputs(self, holder: SourceNode) -> None:
        # By the position among the holder's inputs, since a loop's condition is given the same values as its body.
        is_changed: dict[int | None, bool] = {}
        for body in holder.bodies:
            for result, at in zip(body.graph.outputs, body.carries, strict=False):
                if at is not None:
                    is_same = _before_copies(body, result) == body.graph.inputs[at]
                    is_changed[body.feeds[at]] = not is_same
                    self.handed_on.update([result] * is_same)
        for body in holder.bodies:
            for at, (name, feed) in enumerate(zip(body.own_inputs, body.feeds, strict=False)):
                given = "" if feed is None else holder.inputs[feed]
                if feed is None and at not in body.carries:
                    self.changing[name] = "counter"
                elif is_changed.get(feed):
                    self.changing[name] = "carried"
                elif body.repeats and feed not in is_changed and not self._has_same_shape(name, given):
                    self.changing[name] = "slice"
                else:
                    self._outer[name] = self.outermost(given)

    def _has_same_shape(self, first: str, second: str) -> bool:
        shapes = [self._values[name].shape if name in self._values else None for name in (first, second)]
        return shapes[0] is not None and shapes[0] == shapes[1]


def _before_copies(body: Body, name: str) -> str:
    for node in reversed(body.graph.nodes):
        if node.op_type == "Identity" and name in node.outputs:
            name = node.inputs[0]
    return name
