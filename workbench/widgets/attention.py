"""A transformer's attention: point at a patch, or at a detector's box, and see where it looks."""

import re
from numbers import Real
from typing import Any

import numpy as np
import traitlets
from anywidget import WidgetTrait

from workbench.analysis.inspect.run import Run
from workbench.errors import InputError
from workbench.views.attention import AttentionPicture, found_boxes, heat_colours, levels_of, token_names
from workbench.views.scene import Scene
from workbench.views.svg import to_svg
from workbench.views.tensor.planes import plain_axes
from workbench.vision.results import Prediction
from workbench.vision.tokens import Grid
from workbench.vision.tokens.weights import AttentionRun, Gaze
from workbench.widgets.pages.saved import Answers, Saved
from workbench.widgets.redrawn import RedrawnWidget
from workbench.widgets.sources import script, style
from workbench.widgets.tensor import TensorWidget

MOST_SENT = 16_000_000  # weights, a byte each. Of a larger layer, the browser gets only the chosen query's.


class AttentionWidget(RedrawnWidget):
    """`layer` counts the layers of attention from 0. `head` is one of its heads, or None for their mean.

    The query is the patch at `point`, which is (x, y) in fractions of the model's input; or else the `token` with that
    index, such as 0 for a class token or a box's `query`. `matrix` shows a layer whose keys are no places.
    """

    _esm = script("attention.js")
    _css = style("redrawn.css", "attention.css")
    controls = ("layer", "head", "point", "token")

    layer = traitlets.CInt(0).tag(sync=True)
    head = traitlets.CInt(None, allow_none=True).tag(sync=True)
    point = traitlets.Any(None).tag(sync=True)
    token = traitlets.CInt(None, allow_none=True).tag(sync=True)
    matrix = WidgetTrait().tag(sync=True)

    _layers = traitlets.List(traitlets.Unicode()).tag(sync=True)
    _gaze = traitlets.Dict().tag(sync=True)  # the layer's weights and grids, or nothing while `matrix` shows
    _layout = traitlets.Dict().tag(sync=True)
    _ground = traitlets.Unicode().tag(sync=True)
    _overlay = traitlets.Unicode().tag(sync=True)

    def __init__(self, run: Run) -> None:
        super().__init__()
        self._run: Run | None = None
        self.set_run(run, None)

    def set_run(self, run: Run, prediction: Prediction | None) -> None:
        """Take another run of the model. Nothing is traced until the next `refresh`."""
        self._prediction = prediction
        if run is self._run:
            return
        is_first = self._run is None
        self._run = run
        self._attention = AttentionRun(run.tokens, run.session, run.feeds)
        self._loaded: tuple[int, Gaze | None] | None = None
        self._sent: object = None  # what `_gaze` was made for
        self._framed: object = None  # and what `_ground` was
        nodes = {node.name: node for node in run.model.source.nodes}
        attentions = run.tokens.attentions
        self._layers = _shortened([nodes[each.node].module or each.node for each in attentions])
        if is_first:
            placed = [at for at, each in enumerate(attentions) if run.tokens.sides(each)[1]]
            self._go_quietly(placed[-1] if placed else 0)

    def follow(self, node: str | None) -> None:
        """Go to the layer that is nearest to a source node, if it is not the one that was last followed."""
        assert self._run
        if node is not None and node != self.selected:
            order = {each.name: at for at, each in enumerate(self._run.model.source.nodes)}
            distances = [abs(order[each.node] - order[node]) for each in self._run.tokens.attentions]
            self._go_quietly(distances.index(min(distances)))
        self.selected = node

    def refresh(self) -> None:
        """Trace the layer if need be, and redraw."""
        with self.working("Tracing the attention"):
            self._load()
        self._changed(None)

    def redraw(self) -> None:
        gaze = self._load()
        if gaze is None:
            self._gaze = {}
            self._sent = None
            return
        picture = self._picture(gaze)
        names = token_names(gaze, picture.boxes)
        window, query = self._query(gaze, list(names))
        only = None if gaze.weights.size <= MOST_SENT else (window, query)
        if self._sent != (self.layer, only):
            self._gaze = _for_browser(gaze, only)
            self._sent = self.layer, only
        self._layout = {"frames": picture.frames, "tokens": list(names.items())}
        if self._framed != (picture.frames, self._width):
            self._ground = to_svg(picture.ground(), None)
            self._framed = picture.frames, self._width
        self._overlay = to_svg(picture.overlay(self._head(gaze)), None)

    def scene(self) -> Scene:
        gaze = self._load()
        if gaze is None:
            matrix: TensorWidget = self.matrix
            return matrix.scene()
        picture = self._picture(gaze)
        return picture.scene(self._head(gaze), *self._query(gaze, list(token_names(gaze, picture.boxes))))

    def for_page(self) -> Saved:
        """The layer on show, with all its heads and queries."""
        gaze = self._load()
        if gaze is None or gaze.weights.size > MOST_SENT:
            return super().for_page()
        self.redraw()
        picture = self._picture(gaze)
        heads = [None, *range(len(gaze.weights))]
        overlays = {(head,): {"_overlay": to_svg(picture.overlay(head), None)} for head in heads}
        return Saved.of(self, Answers(("head",), overlays), title="Attention")

    @traitlets.validate("layer")
    def _check_layer(self, proposal: Any) -> Any:
        if proposal.value not in range(len(self._layers)):
            raise InputError(f"layer must be from 0 to {len(self._layers) - 1}, not {proposal.value}")
        return proposal.value

    @traitlets.validate("head", "token")
    def _check_index(self, proposal: Any) -> Any:
        if proposal.value is not None and proposal.value < 0:
            raise InputError(f"{proposal.trait.name} must be None or an index from 0, not {proposal.value}")
        return proposal.value

    @traitlets.validate("point")
    def _check_point(self, proposal: Any) -> Any:
        match proposal.value:
            case None:
                return None
            case [Real() as x, Real() as y] if 0 <= float(x) <= 1 and 0 <= float(y) <= 1:
                return [float(x), float(y)]
        raise InputError(f"point must be (x, y), each between 0 and 1, or None; not {proposal.value!r}")

    @traitlets.observe("token")
    def _leave_the_patch(self, change: Any) -> None:
        if change.new is not None:
            self.point = None

    @traitlets.observe("point")
    def _leave_the_token(self, change: Any) -> None:
        if change.new is not None:
            self.token = None

    def _go_quietly(self, layer: int) -> None:
        """With no redrawing, which would trace the model for a tab that nobody is looking at."""
        self._changing = True
        self.layer = layer
        self._changing = False

    def _load(self) -> Gaze | None:
        if self._loaded is None or self._loaded[0] != self.layer:
            self._loaded = self.layer, self._attention.gaze(self.layer)
            if self._loaded[1] is None:
                self._show_matrix()
        return self._loaded[1]

    def _show_matrix(self) -> None:
        weights = self._attention.weights(self.layer)
        options: dict[str, Any] = {"name": self._layers[self.layer], "axes": plain_axes(min(weights.ndim, 4))}
        if self.matrix is None:
            self.matrix = TensorWidget(weights, **options)
        else:
            self.matrix.set_array(weights, **options)

    def _picture(self, gaze: Gaze) -> AttentionPicture:
        photo = None if self._prediction is None else self._prediction.received
        return AttentionPicture(gaze, photo, found_boxes(self._prediction, gaze), self._width, self._height)

    def _head(self, gaze: Gaze) -> int | None:
        """A layer that has no such head shows the mean."""
        return self.head if self.head in range(len(gaze.weights)) else None

    def _query(self, gaze: Gaze, tokens: list[int]) -> tuple[int, int]:
        """Its window and its index there. `chosenQuery` in static/attention.js does the same."""
        if gaze.query_grid is None or (self.point is None and tokens):
            return 0, self.token if self.token in tokens else tokens[0]
        x, y = self.point or (0.5, 0.5)
        window, query = np.argwhere(gaze.query_cells == gaze.query_grid.cell_at(y, x))[0].tolist()
        return window, query


def _for_browser(gaze: Gaze, only: tuple[int, int] | None) -> dict[str, Any]:
    """Each row as bytes, with its peak and the share that lies on no patch; of all queries or `only` one."""
    heads, _, queries, keys = gaze.weights.shape
    weights = gaze.weights
    is_patch = (gaze.key_cells >= 0)[:, None]
    first = 0
    if only is not None:
        window, query = only
        weights = weights[:, window : window + 1, query : query + 1]
        is_patch = is_patch[window : window + 1]
        first = window * queries + query
    peaks = weights.max(-1, keepdims=True, where=is_patch, initial=0)
    return {
        "heads": heads,
        "queries": queries,
        "keys": keys,
        "first": first,
        "queryGrid": gaze.query_grid and _outline(gaze.query_grid),
        "keyGrid": _outline(gaze.key_grid),
        "queryCells": gaze.query_cells.astype("<i4").tobytes(),
        "keyCells": gaze.key_cells.astype("<i4").tobytes(),
        "levels": b"".join(levels_of(*head).tobytes() for head in zip(weights, peaks, strict=True)),
        "peaks": peaks.astype("<f4").tobytes(),
        "elsewhere": weights.sum(-1, where=~is_patch).astype("<f4").tobytes(),
        "colours": heat_colours().tobytes(),
    }


def _shortened(paths: list[str]) -> list[str]:
    """Without the start that they all share, but for the word before a layer's number."""
    parts = [re.split("(?<=[./])", path) for path in paths]
    last = min(map(len, parts)) - 1
    shared = next((at for at in range(last) if len({each[at] for each in parts}) > 1), last)
    return ["".join(each[max(shared - each[shared][:1].isdigit(), 0) :]) for each in parts]


def _outline(grid: Grid) -> dict[str, Any]:
    (top, bottom), (left, right) = grid.ground
    return {"rows": grid.rows, "columns": grid.columns, "top": top, "bottom": bottom, "left": left, "right": right}
