"""What every widget has: a selection, a static picture, and a place for progress and errors.

A subclass sets `_esm = script("name.js")` and `_css = style("name.css")`, from files in `static/`, and defines `scene`.
Its script is an ES module (see `sources.py`) that ends with `export default widget((view) => ...)`;
see `static/base.js`. When the script calls `view.send("pick", {row: 3})`, the method `on_pick(row=3)` runs.

One widget holds another in an `anywidget.WidgetTrait().tag(sync=True)`, which its script draws with `view.embed`.
A widget that can do something without Python also defines `for_page`; see `pages/`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from traceback import format_exception
from typing import TYPE_CHECKING, Any

import traitlets

from workbench.errors import WorkbenchError
from workbench.graph.collector import collector_paused
from workbench.views.files import save
from workbench.views.scene import Scene
from workbench.views.svg import to_svg
from workbench.widgets.connection import Connected
from workbench.widgets.notebook import notebook, picture_bundle
from workbench.widgets.pages.html import ENDINGS, to_html
from workbench.widgets.pages.privacy import public_scene
from workbench.widgets.pages.saved import Saved
from workbench.widgets.sources import script, style
from workbench.writing import write_file

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Widget(Connected):
    """A live view. `selected` is a source node's name, a module's path, or None; read it, set it, or `observe` it."""

    _css = style()

    selected = traitlets.Unicode(None, allow_none=True).tag(sync=True)
    _error = traitlets.Unicode().tag(sync=True)
    _progress = traitlets.Dict().tag(sync=True)
    _changes = 0

    def __init__(self, **traits: Any) -> None:
        super().__init__(**traits)
        self.on_msg(self._dispatch)

    def scene(self) -> Scene:
        """What the widget shows now, as a static picture."""
        raise NotImplementedError

    def preview(self) -> Scene:
        """The picture that a saved notebook keeps, which should be no larger than a screen."""
        return self.scene()

    def save(self, path: str | PathLike[str], *, theme: str = "light") -> None:
        """Write the picture as `.svg` or `.png`, in the `"light"` or `"dark"` theme. This needs no browser.

        Or write the widget as `.html`: one page that works with no Python and no network. It also turns dark with the
        reader's system.
        """
        if Path(path).suffix.lower() in ENDINGS:
            with collector_paused():
                write_file(path, to_html(self.for_page(), theme))
        else:
            save(self.scene(), path, theme)

    def for_page(self) -> Saved:
        """What a saved page holds of the widget, which does not change. By default, its picture."""
        scene = public_scene(self.scene())
        return Saved.of(SceneWidget(scene), _width=round(scene.width))

    def draw(self, ax: "Axes", *, theme: str = "light") -> "Axes":
        """Draw the picture on matplotlib axes."""
        from workbench.views.painter import draw

        return draw(self.scene(), ax, theme)

    def parts(self) -> list["Widget"]:
        """The widgets that this one shows within itself."""
        return [value for value in self._trait_values.values() if isinstance(value, Widget)]

    def revision(self) -> object:
        """A value that differs after any change to the widget or its parts."""
        return self._id, self._changes, [part.revision() for part in self.parts()]

    def close(self) -> None:
        """Take the widget and its parts off the page."""
        for part in self.parts():
            part.close()
        super().close()

    def __del__(self) -> None:
        Connected.close(self)  # not its parts, which may still be in use

    @contextmanager
    def working(self, label: str) -> Iterator[None]:
        """Show `label` for as long as the block runs."""
        before = self._progress
        self._progress = {"label": label}
        try:
            yield
        finally:
            self._progress = before

    def advance(self, done: float, total: float) -> None:
        """Inside `working`, say how far the work has come."""
        self._progress = {**self._progress, "fraction": round(done / total, 2) if total else 1}

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Show in the widget any error that the block raises. Jupyter would put it in a log that nobody reads."""
        self._error = ""
        try:
            yield
        except WorkbenchError as problem:
            self._error = str(problem)
        except Exception as problem:
            self._error = f"{type(problem).__name__}: {problem}\n\n{''.join(format_exception(problem, limit=-4))}"

    def set_state(self, sync_data: dict[str, Any]) -> None:
        """Take changes from the browser, which runs their observers."""
        with self.reporting():
            super().set_state(sync_data)

    def notify_change(self, change: Any) -> None:
        if change["name"] not in ("_progress", "_error", "_property_lock"):
            self._changes += 1
        super().notify_change(change)

    def _dispatch(self, _: object, message: dict[str, Any], buffers: list[memoryview]) -> None:
        if message["event"] == "settled":  # no act of the user's, so an error on show stays
            if cells := notebook():
                cells.repaint_soon()
            return
        with self.reporting():
            getattr(self, f"on_{message['event']}")(**message["details"], **({"buffers": buffers} if buffers else {}))

    def _ipython_display_(self) -> None:
        data, _ = super()._repr_mimebundle_() or ({}, {})
        if self._is_closed:
            print(f"{self!r} has been closed")
        elif cells := notebook():
            cells.show(self, data)

    def _repr_mimebundle_(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """The widget and its picture as one output, for whatever cannot display two."""
        data, metadata = super()._repr_mimebundle_(**options) or ({}, {})
        picture, size = picture_bundle(self.preview())
        if cells := notebook():
            cells.hold(self)
        return data | picture, metadata | size

    def __repr__(self) -> str:
        return f"<{type(self).__name__}{'' if self.selected is None else f' at {self.selected!r}'}>"


class SceneWidget(Widget):
    """A scene as live SVG, with no script to write: marks show their `tip`, and a click selects a mark's `key`."""

    _esm = script("scene.js")

    _svg = traitlets.Unicode().tag(sync=True)

    def __init__(self, scene: Scene) -> None:
        super().__init__()
        self.set_scene(scene)

    def set_scene(self, scene: Scene) -> None:
        self._scene, self._svg = scene, to_svg(scene, None)

    def scene(self) -> Scene:
        return self._scene
