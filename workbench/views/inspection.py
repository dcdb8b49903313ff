"""One run of a model, and the values and the memory of any of its tensors."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate, takewhile

from workbench.backends.memory import View
from workbench.graph.source import SourceNode
from workbench.model import Model
from workbench.passes.image_layout import image_layout
from workbench.runtime.profile import Profile
from workbench.runtime.session import Session
from workbench.tensors.types import Array, Quant
from workbench.views.layout.placement import Placement
from workbench.views.tensor.planes import axes_for

PROFILE_NS, MOST_RUNS = 500_000_000, 10
HELD_BYTES = 160_000_000  # of activations; enough for all of ResNet-50's


def timed(session: Session, feeds: Mapping[str, Array]) -> Profile:
    """A profile of as many runs as nobody minds waiting for."""
    first = session.profile(feeds, 1)
    runs = min(MOST_RUNS, PROFILE_NS // max(1, first.run_ns[0]))
    return session.profile(feeds, runs) if runs > 1 else first


class Run:
    """The activations of `model`, whose inputs have the shapes of `feeds`.

    Each trace needs a plan of its own, which takes longer than a click should. So it takes in the neighbours of the
    wanted tensor too, as many as `HELD_BYTES` allows.
    """

    def __init__(self, model: Model, session: Session, feeds: Mapping[str, Array], profile: Profile) -> None:
        self.session, self.feeds, self.profile = session, feeds, profile
        self.plan = profile.plan or session.plan
        live = (node for node in model.source.nodes if self.plan.fates[node.name] in ("step", "aliased"))
        types = {
            name: model.graph.tensors[name].type
            for node in live
            for name in node.outputs
            if name in model.graph.tensors
        }
        self._bytes = {name: kind.nbytes for name, kind in types.items() if kind.is_static}
        self._held: dict[str, Array] = {}
        for name in list(self._bytes)[:1]:
            self.activation(name)

    def holds(self, name: str | None) -> bool:
        """Whether the tensor is at hand, with no need of a trace."""
        return name in self._held or name in self.feeds

    def activation(self, name: str) -> Array:
        if name in self.feeds:
            return self.feeds[name]
        if name not in self._held:
            self._held = {}  # first, so that two sets are never held at once
            self._held = self.session.trace(self.feeds, self._neighbours(name))
        return self._held[name]

    def _neighbours(self, name: str) -> list[str]:
        if name not in self._bytes:
            return [name]
        place = {each: index for index, each in enumerate(self._bytes)}
        nearest = sorted(place, key=lambda each: abs(place[each] - place[name]))
        fitting = takewhile(lambda total: total <= HELD_BYTES, accumulate(self._bytes[each] for each in nearest))
        return nearest[: max(1, len(list(fitting)))]


@dataclass(frozen=True)
class Inspected:
    """A source tensor in the author's layout. `place` is how a kernel really keeps it, or what it was fused into."""

    name: str
    array: Array
    axes: str | None
    quant: Quant | None
    is_weight: bool
    place: View | Placement | None = None


def inspect(model: Model, run: Run | None, name: str, node: SourceNode | None) -> Inspected | None:
    """The tensor `name`, which `node` reads or writes. Without a run, only constants have values."""
    value = model.graph.tensors[name]
    steps = [step for step in run.plan.steps if node.name in step.origin and step.ops] if run and node else []
    if (data := value.data) is not None:
        axes = axes_for(data.shape, weights=True) if data.ndim == 4 else None
        packed = axes and Placement.among([view for step in steps for view in step.reads], data.shape, axes)
        return Inspected(name, data, axes, value.type.quant, True, packed or None)
    if run is None:
        return None
    plan, array = run.plan, run.activation(name)
    views = [view for x, view in zip(model.source.inputs, plan.inputs, strict=True) if view and x == name]
    views += [view for step in plan.steps for view in step.writes if view.buffer.name == name]
    views += [view for step in steps[-1:] for view in step.writes] if node and name in node.outputs else []
    place = next((view for view in views if view.size == array.size), None)
    axes = image_layout(model.graph, value) if array.ndim == 4 else None
    return Inspected(name, array, axes, value.type.quant, False, place)
