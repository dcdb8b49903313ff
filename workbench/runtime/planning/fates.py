"""What became of each of the model's own nodes in a plan."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property

from workbench.backends.base import Step
from workbench.graph.graph import Graph
from workbench.graph.source import SourceGraph
from workbench.runtime.plan import Fate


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


def fates_of(source: SourceGraph, lowered: Graph, cut: Graph, final: Graph, steps: Sequence[Step]) -> dict[str, Fate]:
    """`cut` is the part of the `lowered` graph that was asked for, and `final` is what the passes made of it."""
    stepped = {name for step in steps for name in step.origin}
    folded = final.folded - {name for node in final.nodes for name in node.origin}
    wanted = set(cut.output_names)
    fates = dict[str, Fate]()
    for node in reversed(source.nodes):
        if node.name in stepped:
            fates[node.name] = "step"
        elif wanted.isdisjoint(node.outputs):
            fates[node.name] = "dead"
        else:
            constant = all(lowered.tensors[y].constant for y in node.outputs if y in lowered.tensors)
            fates[node.name] = "folded" if constant or node.name in folded else "aliased"
        if fates[node.name] != "dead":
            wanted.update(filter(None, node.inputs))
    return dict(reversed(fates.items()))
