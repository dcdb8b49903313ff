"""A tensor as the views of its values and of its memory need it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import PIL.Image

from workbench.analysis.inspect.run import Run, bodies_around, not_computed
from workbench.formats.filters import filter_axes
from workbench.graph.source import SourceNode
from workbench.model import Model
from workbench.tensors.layout import dense_strides
from workbench.tensors.types import Array, Quant
from workbench.views.layout.placement import Placement
from workbench.views.layout.storage import Storage, Stored
from workbench.views.tensor.planes import plain_axes, plane_axes
from workbench.vision.tokens import Grid, Stretch
from workbench.wording import brief, plural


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
    remark: str = ""  # on how the array differs from the tensor as the file has it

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
    value = model.graph.all_tensors.get(name)
    if value is None:  # it is in a branch that the model's constants or sizes rule out
        raise not_computed(model.source, name)
    if (data := value.data) is not None:
        letters = filter_axes(model.source).get(name, "")
        letters = letters if len(letters) == data.ndim else plain_axes(data.ndim)
        reader = node.name if node and name in node.inputs else None
        return Inspected(name, data, letters, value.type.quant, True, run=run, reader=reader)
    if run is None:
        return None
    array = run.activation(name)
    if loops := [node for node, body in bodies_around(model.source, name) if body.repeats]:
        return _stacked(name, array, value.type.quant, loops, run)
    letters, ground = run.axes.meaning(value) or (plain_axes(np.ndim(array)), None)
    grid = None if ground else run.tokens.grid(value)
    return Inspected(name, array, letters, value.type.quant, False, grid.ground if grid else ground, run, grid=grid)


def _stacked(
    name: str, array: Array | list[Array], quant: Quant | None, loops: list[SourceNode], run: Run
) -> Inspected:
    """A tensor of which each turn of these loops, the innermost first, makes one."""
    turns = f"{plural(len(array), 'turn')} of {' within '.join(repr(brief(loop.name)) for loop in loops)}"
    if not len(array):
        raise not_computed(run.model.source, name)
    if isinstance(array, list):
        remark = f"The last of {turns}. Its shape changes from turn to turn, so the turns cannot be stacked."
        array = array[-1]
    else:
        remark = f"Stacked over {turns}: the first axis has one item for each turn that computed it."
    return Inspected(name, array, plain_axes(array.ndim), quant, False, run=run, remark=remark)
