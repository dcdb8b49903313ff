"""What a cell shows of a widget, and for how long.

A saved notebook cannot bring a widget back, and JupyterLab then shows an error in its place, even if the same output
has a picture. So the picture is a second output, which follows the widget's changes. Style rules show one of the two:
the picture's own hide a widget that failed to load, and a live widget's hide the picture (see static/kernel.js).
"""

import gc
import threading
from base64 import b64decode, b64encode
from contextvars import copy_context
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from typing import TYPE_CHECKING, Any

import PIL.Image
from IPython.core.getipython import get_ipython
from IPython.display import DisplayHandle, display

from workbench.graph.collector import collector_paused
from workbench.views.scene import Scene
from workbench.widgets.reach import is_public_page

if TYPE_CHECKING:
    from workbench.widgets.base import Widget

SCALE = 1.5
HIDE_FAILED_WIDGET = ".jp-OutputArea-child:has(+ * > * > .wb-picture):not(:has(.wb)) { display: none; }"


def picture_bundle(scene: Scene) -> tuple[dict[str, Any], dict[str, Any]]:
    """A scene as the data and the metadata of an output."""
    from workbench.views.painter import to_png

    return {"image/png": b64encode(to_png(scene, scale=SCALE)).decode()}, {"image/png": {"width": round(scene.width)}}


@dataclass
class _Shown:
    widget: "Widget"
    cell: str | None  # None if no cell was running, as in a button's callback
    picture: Any = None  # the display handle of its second output
    revision: object = None  # of the widget, when it was last painted

    def scene(self) -> Scene:
        """The scene to paint next."""
        self.revision = self.widget.revision()
        return self.widget.preview()


class Notebook:
    """The widgets that the cells of this kernel show. Each is held until its cell is run again or deleted."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._shown: list[_Shown] = []
        self._has_let_go = False
        # JupyterLab's messages to widgets are handled in a thread of their own, while cells run. Painting then would
        # disturb the cell's timings and its use of matplotlib, so it waits for the cell's end.
        self._painting = threading.Lock()
        self._cell: str | None = None
        shell.events.register("pre_run_cell", self._before_cell)
        shell.events.register("post_run_cell", self._after_cell)
        # The cell that first shows a widget began before anything was listening.
        request = self._request()
        self._cell = request.get("metadata", {}).get("cellId") or request.get("content", {}).get("code")

    def hold(self, widget: "Widget") -> _Shown:
        """Keep alive a widget that the running cell shows."""
        self._shown.append(shown := _Shown(widget, self._cell))
        return shown

    def show(self, widget: "Widget", bundle: dict[str, Any]) -> None:
        """Display the widget's `bundle`, and then its picture."""
        display(bundle, raw=True)  # type: ignore[no-untyped-call]
        with self._painting, collector_paused():  # a collection now would compete with the browser's first frame
            shown = self.hold(widget)
            if not is_public_page():  # which is never saved
                self._paint(shown, shown.scene())

    def repaint_soon(self) -> None:
        """Bring the pictures up to date in another thread, so that a click need not wait for it."""
        self._painting.acquire()  # the thread releases it
        try:
            due = self._outdated()
        except BaseException:
            self._painting.release()
            raise

        def paint_all() -> None:
            try:
                for shown, scene in due:
                    self._paint(shown, scene)
            finally:
                self._painting.release()

        threading.Thread(target=copy_context().run, args=[paint_all], name="workbench-pictures").start()

    def _outdated(self) -> list[tuple[_Shown, Scene]]:
        """The pictures to paint again, each with its scene; but none while a cell runs."""
        painted = [shown for shown in self._shown if shown.picture and not shown.widget._is_closed]
        changed = [shown for shown in painted if shown.revision != shown.widget.revision()]
        return [(shown, shown.scene()) for shown in changed] if self._cell is None else []

    def _paint(self, shown: _Shown, scene: Scene) -> None:
        widget = shown.widget
        data, metadata = picture_bundle(scene)
        data["text/plain"] = repr(widget)
        data["text/html"] = _page(widget.model_id, data["image/png"], metadata["image/png"]["width"])
        if shown.picture is None:
            shown.picture = DisplayHandle()  # type: ignore[no-untyped-call]
            shown.picture.display(data, metadata=metadata, raw=True)
        else:
            shown.picture.update(data, metadata=metadata, raw=True)

    def _request(self) -> Any:
        """The message from the front end that is being answered."""
        return self._shell.get_parent() if hasattr(self._shell, "kernel") else {}

    def _before_cell(self, info: Any) -> None:
        with self._painting:
            self._cell = info.cell_id or info.raw_cell  # not every front end names its cells
            gone = {self._cell, *self._request().get("metadata", {}).get("deletedCells", ())}
            for shown in self._shown:
                if shown.cell in gone:
                    self._forget_result(shown.widget)
                    self._has_let_go = True
            self._shown = [shown for shown in self._shown if shown.cell not in gone]

    def _after_cell(self, _: object) -> None:
        with self._painting:
            self._cell = None
            for shown, scene in self._outdated():
                self._paint(shown, scene)
        if self._has_let_go:
            self._has_let_go = False
            gc.collect()  # a widget and its observers refer to each other, so nothing else would free it soon

    def _forget_result(self, widget: "Widget") -> None:
        """IPython keeps each cell's result in `Out[n]` and `_n`, and the last three in `_`, `__` and `___`."""
        shell = self._shell
        results = shell.user_ns.get("_oh", {})
        numbers = [number for number, result in results.items() if result is widget]
        for number in numbers:
            del results[number]
        for name in ["_", "__", "___", *(f"_{number}" for number in numbers)]:
            for names in (shell.user_ns, shell.user_ns_hidden, vars(shell.displayhook)):
                if names.get(name) is widget:
                    names[name] = None


@cache
def _notebook_of(shell: Any) -> Notebook:
    return Notebook(shell)


def notebook() -> Notebook | None:
    """That of the running IPython, if there is one."""
    shell = get_ipython()
    return None if shell is None else _notebook_of(shell)


def _page(widget_id: str, png: str, width: int) -> str:
    """The picture as HTML, which can carry a class and a style. WebP keeps this second copy small."""
    PIL.Image.open(BytesIO(b64decode(png))).save(file := BytesIO(), "WEBP", quality=85, method=1)
    source = f"data:image/webp;base64,{b64encode(file.getvalue()).decode()}"
    return (
        f'<div class="wb-picture wb-picture-{widget_id}"><style>{HIDE_FAILED_WIDGET}</style>'
        f'<img src="{source}" width="{width}" alt="A saved picture of a view" style="max-width:100%;height:auto">'
        "<br><small>A saved picture. Run the cell to use the view.</small></div>"
    )
