"""A tensor beside its bytes in memory."""

from string import ascii_uppercase
from typing import Any

import numpy as np
import traitlets

from workbench.backends.memory import View
from workbench.errors import InputError
from workbench.tensors.layout import Sizes, address_of
from workbench.tensors.types import Array, describe
from workbench.views.chart import note_scene
from workbench.views.inspection import Inspected
from workbench.views.layout.picture import address_line, layout_scene
from workbench.views.layout.placement import Placement, layouts_for
from workbench.views.layout.storage import Stored
from workbench.views.scene import Scene, column
from workbench.views.svg import to_svg
from workbench.views.tensor.planes import axes_for, plain_axes
from workbench.widgets.pages.saved import Saved
from workbench.widgets.redrawn import RedrawnWidget
from workbench.widgets.sources import script, style


class LayoutWidget(RedrawnWidget):
    """`index` is the element in focus. `layout_name` is a layout to try in place of the tensor's own, which is None.

    `selected` is for whoever links this to a graph.
    """

    _esm = script("layout.js")
    _css = style("redrawn.css", "layout.css")
    controls = ("layout_name", "index")

    layout_name = traitlets.Unicode(None, allow_none=True).tag(sync=True)
    index = traitlets.List(traitlets.CInt()).tag(sync=True)
    _svg = traitlets.Unicode().tag(sync=True)
    _offers = traitlets.Dict().tag(sync=True)
    _address = traitlets.Unicode().tag(sync=True)

    def __init__(
        self,
        tensor: Array | View | Placement | Inspected,
        *,
        name: str = "",
        axes: str | None = None,
        layout: str | None = None,
        filters: Sizes | None = None,
    ) -> None:
        """If `tensor` is a step's packed weights, `filters` is the shape that they had before, with `axes` or OIHW."""
        super().__init__()
        self._kind: object = None
        if filters is not None:
            packed = Placement.among([tensor], tuple(filters), axes or "OIHW") if isinstance(tensor, View) else None
            if packed is None:
                given = describe(tensor.dtype, tensor.shape) if isinstance(tensor, View) else "this"
                raise InputError(f"{given} is not the packed form of filters {filters}")
            tensor = packed
        self.set_tensor(tensor, name=name, axes=axes, layout=layout)

    def set_tensor(
        self,
        tensor: Array | View | Placement | Inspected,
        *,
        name: str = "",
        axes: str | None = None,
        layout: str | None = None,
    ) -> None:
        """Show another: an array, or one of a step's `reads` or `writes`.

        If its shape and axes are those of the last one, the same element stays in focus, in the same layout.
        """
        array = None
        if isinstance(tensor, Inspected):
            stored = tensor.stored
            name = name or tensor.name
            is_packed = bool(stored.placement.bias_row)  # which may have had a normalisation folded into them
            array = None if is_packed else tensor.array
        elif isinstance(tensor, Placement):
            stored = Stored(tensor)
        elif isinstance(tensor, View):
            stored = Stored(_placement_of(tensor, axes))
            name = name or tensor.buffer.name
        else:
            array = np.asarray(tensor)
            stored = Stored(_placement_of(array, axes))
        own = stored.placement
        is_alike = self._kind == (own.shape, own.axes)
        layout = layout or (self.layout_name if is_alike else None)
        _tried(own, layout)
        with self.changing():
            self.name = name
            self._own = own
            self._note = stored.note
            self._array = array
            self._kind = own.shape, own.axes
            self.layout_name = layout
            self.index = self.index if is_alike else [0] * len(own.shape)
            self._offers = {
                "own": f"{stored.where}: {own.title}",
                "note": stored.note,
                "layouts": list(dict.fromkeys([*layouts_for(own.axes), *filter(None, [layout])])),
                "axes": own.axes,
                "shape": own.shape,
            }

    @property
    def placement(self) -> Placement:
        return _tried(self._own, self.layout_name)

    @traitlets.validate("layout_name")
    def _check_layout(self, proposal: dict[str, Any]) -> Any:
        _tried(self._own, proposal["value"])
        return proposal["value"]

    @traitlets.validate("index")
    def _check_index(self, proposal: dict[str, Any]) -> Any:
        if not self._own.holds(proposal["value"]) and 0 not in self._own.shape:
            raise InputError(f"there is no element {proposal['value']} in a tensor of shape {self._own.shape}")
        return proposal["value"]

    def on_focus(self, address: int) -> None:
        self.index = list(self.placement.index_at(address) or self.index)

    def redraw(self) -> None:
        self._svg = to_svg(self._picture(), None)
        is_empty = 0 in self._own.shape
        self._address = "" if is_empty else address_line(self.placement, tuple(self.index), self._array)

    def scene(self) -> Scene:
        return column([note_scene([self._address, self._note], self._width), self._picture()])

    def for_page(self) -> Saved:
        return Saved.of(self, title=self.name)

    def _picture(self) -> Scene:
        return layout_scene(self.placement, tuple(self.index), self._width, self._height, self.name, self._array)


def _tried(own: Placement, layout: str | None) -> Placement:
    return own if layout is None else Placement.named(layout, own.shape, own.dtype, own.axes)


def _placement_of(tensor: Array | View, axes: str | None) -> Placement:
    rank = len(tensor.shape)
    if axes is not None:
        if len(set(axes.upper()) & set(ascii_uppercase)) != rank or len(axes) != rank:
            raise InputError(f"axes must have a different letter for each of the {rank} axes, unlike {axes!r}")
    elif rank == 3 and isinstance(tensor, View) and tensor.buffer.name == "packed weights":
        axes = "PKO"  # the panel, the bias or a step of the dot product, and the filter in the panel
    elif rank == 4 and isinstance(tensor, View) and tensor.buffer.role != "input":
        axes = "OIHW" if tensor.buffer.role == "constant" else "NCHW"  # as the graph's operators are defined
    else:
        axes = axes_for(tensor.shape) if rank <= 4 else plain_axes(rank)
    if isinstance(tensor, View):
        return Placement.of_view(tensor, axes.upper())
    return Placement.strided(tensor.shape, tensor.strides, tensor.dtype, axes.upper(), address_of(tensor))
