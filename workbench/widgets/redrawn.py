"""A widget whose pictures are laid out in Python, for the room that the page gives it. See static/redrawn.js."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, NoReturn

import traitlets

from workbench.errors import InputError
from workbench.widgets.base import Widget


class Choice(traitlets.Enum[Any]):
    """A trait with a few allowed values."""

    def error(self, obj: Any, value: Any, error: Any = None, info: Any = None) -> NoReturn:
        raise InputError(f"{self.name} must be one of {', '.join(map(repr, self.values or ()))}, not {value!r}")


class RedrawnWidget(Widget):
    """Calls `redraw` whenever its size or one of its `controls` changes."""

    controls: ClassVar[tuple[str, ...]] = ()

    _width = traitlets.Int(900).tag(sync=True)
    _height = traitlets.Int(0).tag(sync=True)  # 0 unless it has to fit in a pane

    def __init__(self, **traits: Any) -> None:
        super().__init__(**traits)
        self._changing = False
        self.observe(self._changed, ["_width", "_height", *self.controls])

    def redraw(self) -> None:
        """Bring the traits that the script draws up to date."""
        raise NotImplementedError

    def set_state(self, sync_data: dict[str, Any]) -> None:
        """A new size is no act of the user's, so an error on show stays."""
        with self.hold_sync():
            error = self._error
            super().set_state(sync_data)
            if sync_data.keys() <= {"_width", "_height"}:
                self._error = self._error or error

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Make several changes, for one redrawing and one message. An error on show was about what showed before."""
        with self.hold_sync():
            self._error = ""
            self._changing = True
            try:
                yield
            finally:
                self._changing = False
            self._changed(None)

    def _changed(self, _: object) -> None:
        if not self._changing:
            with self.hold_sync():
                self.redraw()
