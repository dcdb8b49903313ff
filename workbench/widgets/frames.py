"""Stepping through the frames of a stream. Each is read and run when it is asked for."""

from io import BytesIO
from numbers import Integral
from pathlib import Path
from typing import Any

import PIL.Image
import traitlets

from workbench.errors import InputError, WorkbenchError
from workbench.tensors.types import Array
from workbench.views.prediction.frames import draw_frame, listed
from workbench.views.scene import Scene
from workbench.vision.frames.frame import naming
from workbench.vision.frames.seeking import Seeker
from workbench.vision.frames.stream import Stream, prepare
from workbench.vision.results import Prediction
from workbench.widgets.base import Widget
from workbench.widgets.sources import script, style
from workbench.wording import without_folder

LARGEST_SENT = (1280, 960)  # pixels
STILL_SECONDS = 0.5  # for which playing stays on a picture that has no duration


def show_stream(stream: Stream, *, position: int = 0) -> "FramesWidget":
    """A player for the stream's source, at the frame with this `position`. The stream itself is not used up."""
    return FramesWidget(stream, position)


class FramesWidget(Widget):
    """`position` counts the frames from 0, and can be set. `prediction` is that frame's, or None if it has none."""

    _esm = script("frames.js")
    _css = style("frames.css")

    position = traitlets.Any(0)
    prediction = traitlets.Instance(Prediction, allow_none=True)

    _count = traitlets.Int().tag(sync=True)
    _shown = traitlets.Dict().tag(sync=True)
    _jpeg = traitlets.Bytes().tag(sync=True)
    _answered = traitlets.Unicode().tag(sync=True)  # the latest request of the script, which makes one at a time

    def __init__(self, stream: Stream, position: int = 0) -> None:
        super().__init__()
        self._pipeline = stream.pipeline
        self._folder = stream.items.folder
        self._pixels: Array | None = None
        self._seeker = Seeker(stream.items)
        self._count = len(self._seeker)
        self.position = position
        self._show()
        self.observe(self._show, "position")

    def on_go(self, position: int, request: str) -> None:
        with self.hold_sync():
            self._answered = request
            self.position = position

    def scene(self) -> Scene:
        shown = self._shown
        lines = [shown["problem"]] if self._pixels is None else shown["lines"]
        return draw_frame(self._pixels, shown["caption"], lines, shown["notes"], shown["position"], self._count)

    def close(self) -> None:
        self._seeker.close()
        super().close()

    @traitlets.validate("position")
    def _check_position(self, proposal: Any) -> int:
        if not isinstance(proposal.value, Integral) or not 0 <= int(proposal.value) < self._count:
            raise InputError(f"position must be a whole number from 0 to {self._count - 1}, not {proposal.value!r}")
        return int(proposal.value)

    def _show(self, _: object = None) -> None:
        """A frame that fails has its message in place of its picture, so that one can step past it."""
        shown = {"position": self.position, "lines": [], "notes": [], "seconds": STILL_SECONDS}
        frame = self._seeker.file_at(self.position)
        folder = self._folder or (frame.path.parent if frame.path else None)
        prediction = None
        try:
            frame, pixels = self._seeker.read(self.position)
            prepared = prepare(self._pipeline, frame, pixels)
            with naming(frame):
                prediction = self._pipeline.decode(prepared, self._pipeline.run(prepared))
            shown["lines"] = listed(prediction.lines())
            shown["notes"] = list(prediction.remarks)
            shown["seconds"] = frame.duration or STILL_SECONDS
        except WorkbenchError as problem:
            shown["problem"] = _without(folder, str(problem))
        shown["caption"] = frame.caption(folder)
        self._pixels = None if prediction is None else prediction.annotated()
        with self.hold_sync():
            self._jpeg = b"" if self._pixels is None else _jpeg_of(self._pixels)
            self._shown = shown
        self.prediction = prediction


def _without(folder: Path | None, message: str) -> str:
    """A saved notebook or page keeps the message, and should not show where the user's files lie."""
    if folder is None or not folder.name:
        return message
    return without_folder(message, str(folder))


def _jpeg_of(pixels: Array) -> bytes:
    picture = PIL.Image.fromarray(pixels)
    picture.thumbnail(LARGEST_SENT, PIL.Image.Resampling.BILINEAR)
    picture.save(file := BytesIO(), "JPEG", quality=88, subsampling=0)
    return file.getvalue()
