"""One run of a model, and the values of any of its tensors."""

from collections.abc import Mapping
from functools import cached_property
from itertools import accumulate, takewhile

from workbench.analysis.inspect.axes import AxisMap
from workbench.errors import InputError
from workbench.graph.source import Body, SourceGraph, SourceNode
from workbench.model import Model
from workbench.runtime.profile import Profile
from workbench.runtime.session import Session
from workbench.tensors.types import Array
from workbench.vision.tokens import TokenMap
from workbench.wording import brief

PROFILE_NS = 500_000_000
MOST_RUNS = 10
HELD_BYTES = 160_000_000  # of activations; enough for all of ResNet-50's


def timed(session: Session, feeds: Mapping[str, Array]) -> Profile:
    """A profile of as many runs as nobody minds waiting for."""
    first = session.profile(feeds, 1)
    runs = min(MOST_RUNS, PROFILE_NS // max(1, first.run_ns[0]))
    return session.profile(feeds, runs) if runs > 1 else first


class Run:
    """The activations of `model`, whose inputs have the shapes of `feeds`.

    Each trace needs a plan of its own, which takes longer than a click should. So it takes in the neighbours of the
    wanted tensor too, as many as `HELD_BYTES` allows. `layout` is that of a picture as it is fed, if one is.
    """

    def __init__(
        self, model: Model, session: Session, feeds: Mapping[str, Array], profile: Profile, layout: str | None = None
    ) -> None:
        self.model = model
        self._pictures = {info.name: info.layout for info in model.inputs if info.layout}
        if layout is not None:
            self._pictures |= {name: layout for name, array in feeds.items() if array.ndim == len(layout)}
        self.session = session
        self.feeds = feeds
        self.profile = profile
        self.plan = profile.plan or session.plan
        self._held: dict[str, Array | None] = {}
        for name in list(self._bytes_in(model.source))[:1]:
            self.activation(name)

    @cached_property
    def axes(self) -> AxisMap:
        return AxisMap(self.model.graph, self._pictures)

    @cached_property
    def tokens(self) -> TokenMap:
        return TokenMap(self.model.graph, self._pictures)

    @cached_property
    def plan_axes(self) -> AxisMap:
        """As `axes`, for the graph that the kernels run."""
        return AxisMap(self.plan.graph, self._pictures)

    def holds(self, name: str | None) -> bool:
        """Whether the tensor is at hand, with no need of a trace."""
        return name in self._held or name in self.feeds

    def activation(self, name: str) -> Array:
        """As `session.trace` gives it. One in a body that did not run is an `InputError` that says so."""
        if name in self.feeds:
            return self.feeds[name]
        if name not in self._held:
            self._held = {}  # first, so that two sets are never held at once
            self._held = dict(self.session.trace(self.feeds, self._neighbours(name)))
        if (array := self._held[name]) is None:
            raise not_computed(self.model.source, name)
        return array

    def _neighbours(self, name: str) -> list[str]:
        """Those in the same body. How large a loop's tensors are is not known, so each of them comes alone."""
        around = bodies_around(self.model.source, name)
        sizes = self._bytes_in(around[0][1].graph if around else self.model.source)
        if name not in sizes or any(body.repeats for _, body in around):
            return [name]
        place = {each: index for index, each in enumerate(sizes)}
        nearest = sorted(place, key=lambda each: abs(place[each] - place[name]))
        fitting = takewhile(lambda total: total <= HELD_BYTES, accumulate(sizes[each] for each in nearest))
        return nearest[: max(1, len(list(fitting)))]

    def _bytes_in(self, source: SourceGraph) -> dict[str, int]:
        """The size of each activation of the model's own graph or of a body, where that is known."""
        values = self.model.graph.all_tensors
        live = (node for node in source.nodes if self.plan.fates[node.name] in ("step", "aliased"))
        types = {name: values[name].type for node in live for name in node.outputs if name in values}
        return {name: kind.nbytes for name, kind in types.items() if kind.is_static}


def bodies_around(source: SourceGraph, tensor: str) -> list[tuple[SourceNode, Body]]:
    """The bodies that a tensor is in, each after the node that holds it, from the innermost outwards."""
    for node in source.nodes:
        for body in node.bodies:
            if (inner := bodies_around(body.graph, tensor)) or tensor in body.own_tensors:
                return [*inner, (node, body)]
    return []


def not_computed(source: SourceGraph, tensor: str) -> InputError:
    places = [f"the {body.role} of {brief(node.name)!r}" for node, body in bodies_around(source, tensor)[:1]]
    return InputError(f"This tensor was not computed: {''.join(places) or 'its node'} did not run on this input.")
