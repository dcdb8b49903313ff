"""A tensor as the views of its values and of its memory need it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import PIL.Image

from workbench.analysis.inspect.run import Run
from workbench.formats.filters import filter_axes
from workbench.graph.source import SourceNode
from workbench.model import Model
from workbench.tensors.layout import dense_strides
from workbench.tensors.types import Array, Quant
from workbench.views.layout.placement import Placement
from workbench.views.layout.storage import Storage, Stored
from workbench.views.tensor.planes import plain_axes, plane_axes
from workbench.vision.tokens import Grid, Stretch


@dataclass(frozen=True)
class Inspected:
    """A source tensor in the author's layout. `letters` names each of its axes.

    `ground` is what its rows and columns cover of the picture, if its cells are places in that. If they are
    not in rows and columns as they stand, `grid` puts them there.
    """

    name: str
    array: Array
    letters: str
    quant: Quant | None
    is_weight: bool
    ground: tuple[Stretch, Stretch] | None = None
    run: Run | None = None
    reader: str | None = None
    grid: Grid | None = None

    @property
    def axes(self) -> str:
        """As `TensorWidget` takes them."""
        return plane_axes(self.letters)

    @cached_property
    def stored(self) -> Stored:
        """Where the kernels really keep it. If they do not, this is the array itself, with a note that says so."""
        shape = self.array.shape
        dtype = self.array.dtype
        own = Placement.strided(shape, dense_strides(shape, dtype.itemsize), dtype, self.letters)
        if self.run is None:
            return Stored(own, "in the file")
        storage = storage_of(self.run)
        if self.is_weight:
            return storage.of_weight(self.name, own, self.reader)
        return storage.of_activation(self.name, own)

    def under(self, photo: Array | None) -> Array | None:
        """The part of the model's input picture that lies under a plane of this tensor, or None if none does."""
        if photo is None or self.ground is None:
            return None
        if self.grid:
            rows, columns = self.ground
        else:
            rows, columns = (
                _snapped(stretch, self.array.shape[self.letters.index(axis)])
                for axis, stretch in zip("HW", self.ground, strict=True)
            )
        height, width = photo.shape[:2]
        top, bottom = sorted(round(height * end) for end in rows)
        left, right = sorted(round(width * end) for end in columns)
        part = np.asarray(PIL.Image.fromarray(photo).crop((left, top, max(right, left + 1), max(bottom, top + 1))))
        return part[:: 1 if rows.start < rows.end else -1, :: 1 if columns.start < columns.end else -1]


def storage_of(run: Run) -> Storage:
    return Storage(run.model, run.axes, run.plan, run.plan_axes)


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
    grid = None if ground else run.tokens.grid(value)
    return Inspected(name, array, letters, value.type.quant, False, grid.ground if grid else ground, run, grid=grid)
