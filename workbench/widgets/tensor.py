"""The values of a weight, an activation or any array."""

import math
from typing import Any

import numpy as np
import traitlets

from workbench.errors import InputError
from workbench.graph.source import SourceTensor
from workbench.tensors.types import Array, Quant
from workbench.views.scene import Scene
from workbench.views.svg import to_svg
from workbench.views.tensor.picture import Look, TensorPicture
from workbench.views.tensor.planes import AXES, TOKENS, Planes, axes_for, plain_axes, plane_axes
from workbench.views.tensor.statistics import Statistics
from workbench.vision.images import read_image
from workbench.vision.tokens import Grid
from workbench.widgets.base import Widget
from workbench.widgets.layout import LayoutWidget
from workbench.widgets.pages.saved import Saved
from workbench.widgets.redrawn import Choice, RedrawnWidget
from workbench.widgets.sources import script, style


def show_tensor(
    tensor: Array | SourceTensor,
    *,
    name: str = "",
    axes: str | None = None,
    quant: Quant | None = None,
    image: Any = None,
    channel: int | None = None,
    layout: bool | str = False,
) -> Widget:
    """The values of an array or a model's weight; or, with `layout`, its place in memory.

    Args:
        axes: what its axes are, such as "NCHW", "HWC" or "OIHW"; by default, a filter's own, or else a guess.
        quant: how its integers stand for real numbers.
        image: a picture to lay a channel over, which covers the same ground as the tensor.
        channel: the one to show; by default, all of them.
        layout: True for its own strides, or another layout to try: "NHWC", "NCHW8c", "packed16".
    """
    if isinstance(tensor, SourceTensor):
        if tensor.data is None:
            raise InputError("this tensor is not a weight, so it has no values until a run; see session.trace")
        if axes is None:
            letters = tensor.axes or plain_axes(tensor.data.ndim)
            axes = letters if layout else plane_axes(letters)
        quant = quant or tensor.type.quant
        tensor = tensor.data
    if layout:
        return LayoutWidget(tensor, name=name, axes=axes, layout=None if layout is True else layout)
    return TensorWidget(tensor, name=name, axes=axes, quant=quant, image=image, channel=channel)


class TensorWidget(RedrawnWidget):
    """The traits are those of a `Look`, and `axes`. `selected` is for whoever links this to a graph."""

    _esm = script("tensor.js")
    _css = style("redrawn.css", "tensor.css")
    controls = ("axes", "mode", "item", "channel", "page", "window", "scale_each", "real", "opacity")

    axes = traitlets.Unicode().tag(sync=True)
    mode = Choice(["grid", "channel", "picture"], "grid").tag(sync=True)
    item = traitlets.CInt(0, min=0).tag(sync=True)
    channel = traitlets.CInt(0, min=0).tag(sync=True)
    page = traitlets.CInt(0, min=0).tag(sync=True)
    window = traitlets.Any(None).tag(sync=True)
    scale_each = traitlets.Bool(False).tag(sync=True)
    real = traitlets.Bool(True).tag(sync=True)
    opacity = traitlets.Float(0.5, min=0, max=1).tag(sync=True)
    _svg = traitlets.Unicode().tag(sync=True)
    _slice = traitlets.Dict().tag(sync=True)
    _offers = traitlets.Dict().tag(sync=True)

    def __init__(self, array: Array, **options: Any) -> None:
        """The options are those of `set_array`."""
        super().__init__()
        self._kind: object = None
        self.set_array(array, **options)

    def set_array(
        self,
        array: Array,
        *,
        name: str = "",
        axes: str | None = None,
        quant: Quant | None = None,
        image: Any = None,
        channel: int | None = None,
        grid: Grid | None = None,
    ) -> None:
        """Show another array, which is not copied. The options are as in `show_tensor`; a `grid` lays out its tokens.

        If its shape and `axes` are those of the last one, the same part of it shows, in the same way.
        """
        array = np.asarray(array)
        kind = array.shape, axes, grid is None
        is_alike = self._kind == kind
        planes = Planes.of(
            array, self.axes if is_alike else TOKENS if grid else axes_for(array.shape, axes), quant, grid
        )
        if channel is not None and channel not in range(len(planes.channels)):
            raise InputError(f"there is no channel {channel}: with axes {planes.axes}, it has {len(planes.channels)}")
        under = None if image is None else read_image(image)
        with self.changing():
            self.name = name
            self._image = under
            self._kind = kind
            self._grid = grid
            self._known_axes = TOKENS if grid else axes and axes.upper()
            self._take(planes)
            if not is_alike:
                self._start_afresh()
            if channel is not None:
                self.mode = "channel"
                self.channel = channel

    def _take(self, planes: Planes) -> None:
        self._planes = planes
        self._statistics: dict[bool, Statistics] = {}
        self.axes = planes.axes

    def _start_afresh(self) -> None:
        self.item = self.channel = self.page = 0
        self.window = None
        modes = _modes(self._planes)
        self.mode = "picture" if "picture" in modes and not self._planes.are_filters else modes[0]

    @traitlets.validate("axes")
    def _check_axes(self, proposal: dict[str, Any]) -> str:
        if proposal["value"] == TOKENS and self._grid:
            return TOKENS
        return axes_for(self._planes.array.shape, proposal["value"])

    @traitlets.validate("window")
    def _check_window(self, proposal: dict[str, Any]) -> list[int] | None:
        match proposal["value"]:
            case None:
                return None
            case [int(top), int(bottom), int(left), int(right)] if 0 <= top < bottom and 0 <= left < right:
                return [top, bottom, left, right]
        raise InputError(f"window must be (top, bottom, left, right), or None, not {proposal['value']!r}")

    def redraw(self) -> None:
        if self.axes != self._planes.axes:
            with self.changing():
                self._take(Planes.of(self._planes.array, self.axes, self._planes.quant, self._grid))
                self._start_afresh()
            return
        planes = self._planes
        if self.real not in self._statistics:
            self._statistics[self.real] = Statistics.of(planes.real if self.real else planes.stored)
        look = self._look()
        picture = TensorPicture(planes, self._statistics[self.real], look, self.name, self._width, self._height)
        self._picture = picture
        self._svg, self._slice = to_svg(picture.scene, None), _visible_slice(picture)
        single = look.mode != "grid"
        filters = planes.are_filters
        self._offers = {
            "axes": self._axes_offered(),
            "modes": _modes(planes),
            "filters": filters,
            "matrices": planes.are_matrices,
            "item": len(planes.items) if single or not filters else 1,
            "channel": len(planes.channels) if look.mode == "channel" else 1,
            "page": picture.pages,
            "quantized": planes.quant is not None,
            "overlay": look.image is not None and look.mode == "channel" and len(planes.rows) > 1,
        }

    def _axes_offered(self) -> list[tuple[str, str]]:
        """Each with its title. A vector or a matrix can be read in only one way."""
        rank = min(self._planes.array.ndim, 4)
        plain = plain_axes(rank)
        if self._grid:
            return [(TOKENS, "tokens"), (plain, "matrices")]
        if rank < 3:
            return []
        guess = None if self._known_axes else axes_for(self._planes.array.shape)
        titles = {axes: axes for axes in (*AXES[rank], self._known_axes or self.axes, self.axes)} | {plain: "matrices"}
        return [(axes, f"{title} (a guess)" if axes == guess else title) for axes, title in titles.items()]

    def _look(self) -> Look:
        """The traits, each brought within what this tensor has."""
        planes = self._planes
        window = None
        if self.window is not None:
            top, bottom, left, right = self.window
            rows = range(len(planes.rows))[top:bottom]
            columns = range(len(planes.columns))[left:right]
            window = (rows.start, rows.stop, columns.start, columns.stop) if rows and columns else None
        mode = self.mode if self.mode in _modes(planes) else "channel"
        item = min(self.item, len(planes.items) - 1)
        channel = min(self.channel, len(planes.channels) - 1)
        image = self._image if self._known_axes in (None, self.axes) else None  # by other axes, cells are no places
        return Look(mode, item, channel, self.page, window, self.scale_each, self.real, image, self.opacity)

    def on_open(self, tile: int) -> None:
        item, channel, positions = self._picture.tiles[tile]
        with self.changing():
            self.mode = "picture" if positions.shape[-1] == 3 else "channel"
            self.item = item
            self.channel = channel

    def on_zoom(self, rows: list[float], columns: list[float]) -> None:
        """Each is a stretch of what shows now, in fractions of it."""
        now = self._picture.look.window or (0, len(self._planes.rows), 0, len(self._planes.columns))
        window: list[int] = []
        for (start, end), (low, high) in zip((now[:2], now[2:]), (rows, columns), strict=True):
            first = min(start + math.floor(low * (end - start)), end - 1)
            window += [first, max(start + math.ceil(high * (end - start)), first + 1)]
        self.window = window

    def scene(self) -> Scene:
        return self._picture.scene

    def for_page(self) -> Saved:
        """Only the part on show, with the values that the pointer reads."""
        return Saved.of(self, title=self.name)


def _modes(planes: Planes) -> list[str]:
    count = len(planes.channels) * (len(planes.items) if planes.are_filters else 1)
    modes = ["grid", "channel"] if count > 1 else ["channel"]
    has_colours = len(planes.channels) == 3 and not planes.are_matrices and not planes.grid
    return [*modes, "picture"] if has_colours else modes


def _visible_slice(picture: TensorPicture) -> dict[str, Any]:
    """What the script needs to tell the index and the value under the pointer, as binary."""
    if not picture.tiles:
        return {}
    planes = picture.planes
    positions = np.stack([tile.positions for tile in picture.tiles])
    stored = planes.stored[positions]
    return {
        "shape": planes.array.shape,
        "tile": positions.shape[1:],
        "positions": positions[..., 0].astype("<u4").tobytes(),
        "wide": stored.itemsize == 8,
        "stored": stored.tobytes(),
        "real": planes.quant and planes.real[positions].astype("<f4").tobytes(),
    }
