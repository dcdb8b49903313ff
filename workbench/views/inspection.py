"""One run of a model, and the values and the memory of any of its tensors."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, takewhile

import numpy as np
import PIL.Image

from workbench.analysis.inspect.axes import AxisMap, Stretch
from workbench.formats.filters import filter_axes
from workbench.graph.source import SourceNode
from workbench.model import Model
from workbench.runtime.profile import Profile
from workbench.runtime.session import Session
from workbench.tensors.layout import dense_strides
from workbench.tensors.types import Array, Quant
from workbench.views.layout.placement import Placement
from workbench.views.layout.storage import Storage, Stored
from workbench.views.tensor.planes import plain_axes, plane_axes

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
    wanted tensor too, as many as `HELD_BYTES` allows. `layout` is that of a picture as it is fed, if one is.
    """

    def __init__(
        self, model: Model, session: Session, feeds: Mapping[str, Array], profile: Profile, layout: str | None = None
    ) -> None:
        self._model = model
        self._pictures = {info.name: info.layout for info in model.inputs if info.layout}
        if layout is not None:
            self._pictures |= {name: layout for name, array in feeds.items() if array.ndim == len(layout)}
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

    @cached_property
    def axes(self) -> AxisMap:
        return AxisMap(self._model.graph, self._pictures)

    @cached_property
    def storage(self) -> Storage:
        return Storage(self._model, self.axes, self.plan, AxisMap(self.plan.graph, self._pictures))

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
    """A source tensor in the author's layout. `letters` names each of its axes.

    `ground` is what its rows and columns cover of the picture, if its cells are places in that.
    """

    name: str
    array: Array
    letters: str
    quant: Quant | None
    is_weight: bool
    ground: tuple[Stretch, Stretch] | None = None
    run: Run | None = None
    reader: str | None = None

    @property
    def axes(self) -> str:
        """As `TensorWidget` takes them."""
        return plane_axes(self.letters)

    @cached_property
    def stored(self) -> Stored:
        """Where the kernels really keep it. If they do not, this is the array itself, with a note that says so."""
        shape, dtype = self.array.shape, self.array.dtype
        own = Placement.strided(shape, dense_strides(shape, dtype.itemsize), dtype, self.letters)
        if self.run is None:
            return Stored(own, "in the file")
        if self.is_weight:
            return self.run.storage.of_weight(self.name, own, self.reader)
        return self.run.storage.of_activation(self.name, own)

    def under(self, photo: Array | None) -> Array | None:
        """The part of the model's input picture that lies under a plane of this tensor, or None if none does."""
        if photo is None or self.ground is None:
            return None
        rows, columns = (
            _snapped(stretch, self.array.shape[self.letters.index(axis)])
            for axis, stretch in zip("HW", self.ground, strict=True)
        )
        height, width = photo.shape[:2]
        top, bottom = sorted(round(height * end) for end in rows)
        left, right = sorted(round(width * end) for end in columns)
        part = np.asarray(PIL.Image.fromarray(photo).crop((left, top, max(right, left + 1), max(bottom, top + 1))))
        return part[:: 1 if rows.start < rows.end else -1, :: 1 if columns.start < columns.end else -1]


def _snapped(stretch: Stretch, cells: int) -> Stretch:
    """The whole side, if it misses that by less than a cell, as strides that do not divide a size make it."""
    cell = abs(stretch.end - stretch.start) / cells
    return Stretch(0, 1) if max(abs(stretch.start), abs(stretch.end - 1)) < 0.75 * cell else stretch


def inspect(model: Model, run: Run | None, name: str, node: SourceNode | None) -> Inspected | None:
    """The tensor `name`, which `node` reads or writes. Without a run, only constants have values."""
    value = model.graph.tensors[name]
    if (data := value.data) is not None:
        letters = filter_axes(model.source).get(name, "")
        letters = letters if len(letters) == data.ndim else plain_axes(data.ndim)
        reader = node.name if node and name in node.inputs else None
        return Inspected(name, data, letters, value.type.quant, True, run=run, reader=reader)
    if run is None:
        return None
    array = run.activation(name)
    letters, ground = run.axes.meaning(value) or (plain_axes(np.ndim(array)), None)
    return Inspected(name, array, letters, value.type.quant, False, ground, run)
