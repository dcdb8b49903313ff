"""What became of each of the model's own nodes in a plan."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from functools import cached_property

from workbench.backends.base import Step
from workbench.graph.graph import Graph
from workbench.graph.source import SourceGraph, SourceNode
from workbench.runtime.plan import Fate, Plan


class Fates(Mapping[str, Fate]):
    """Worked out when first read. That visits the whole model, which a plan for one layer must not pay for."""

    def __init__(self, work_out: Callable[[], dict[str, Fate]]) -> None:
        self._work_out = work_out

    @cached_property
    def _found(self) -> dict[str, Fate]:
        return self._work_out()

    def __getitem__(self, name: str) -> Fate:
        return self._found[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._found)

    def __len__(self) -> int:
        return len(self._found)

    def __repr__(self) -> str:
        return repr(self._found)


def fates_of(
    source: SourceGraph, lowered: Graph, cut: Graph, final: Graph, steps: Sequence[Step], bodies: Sequence[Plan] = ()
) -> dict[str, Fate]:
    """`cut` is the part of the `lowered` graph that was asked for, and `final` is what the passes made of it."""
    inner = list(_at_any_depth(bodies))
    stepped = {name for each in (steps, *(plan.steps for plan in inner)) for step in each for name in step.origin}
    graphs = [final, *(plan.graph for plan in inner)]
    present = {name for graph in graphs for node in graph.nodes for name in node.origin}
    folded = {name for graph in graphs for name in graph.folded} - present
    wanted = set(cut.output_names)
    fates = dict[str, Fate]()
    for node in reversed(source.nodes):
        if node.name in stepped:
            fates[node.name] = "step"
        elif wanted.isdisjoint(node.outputs) and not _reaches(node, present):
            fates[node.name] = "dead"
        else:
            constant = all(lowered.tensors[y].constant for y in node.outputs if y in lowered.tensors)
            is_folded = constant or (node.name in folded and not _reaches(node, stepped))
            fates[node.name] = "folded" if is_folded else "aliased"
        if fates[node.name] != "dead":
            wanted.update(filter(None, node.inputs))
    for holder in source.all_nodes:
        names = [[node.name for node in body.graph.nodes] for body in holder.bodies]
        # Of a branch that was decided ahead, the side that left a trace is the one that was chosen.
        traces = [not (present.isdisjoint(some) and folded.isdisjoint(some)) for some in names]
        for some, left_a_trace in zip(names, traces, strict=True):
            is_live = fates[holder.name] == "step" or (fates[holder.name] != "dead" and left_a_trace == any(traces))
            for name in some:
                unstepped: Fate = "dead" if not is_live else "folded" if name in folded else "aliased"
                fates[name] = "step" if name in stepped else unstepped
    return {node.name: fates[node.name] for node in source.all_nodes}


def _at_any_depth(bodies: Sequence[Plan]) -> Iterator[Plan]:
    for plan in bodies:
        yield plan
        yield from _at_any_depth(plan.bodies)


def _reaches(holder: SourceNode, names: Container[str]) -> bool:
    """Whether a node in one of its bodies has one of these names."""
    return any(node.name in names for body in holder.bodies for node in body.graph.all_nodes)
