"""The frames of what Pillow reads: a picture, an animation, or the pages of a TIFF."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from PIL import Image

from workbench.errors import InputError
from workbench.vision.frames.frame import Frame, Frames, naming
from workbench.vision.images import ImageFile, ImageSource, go_to, open_frames, read_image
from workbench.vision.pages import pictures_of

# Browsers show a frame that asks for this many milliseconds or fewer for the default time, and files rely on that.
_TOO_SHORT_MS = 10
_DEFAULT_MS = 100


@dataclass(frozen=True, eq=False)
class Still:
    """An array, or the frame that a PIL image is at."""

    picture: ImageSource
    whole: Frame

    def count(self) -> int:
        return 1

    def frames(self, start: int = 0) -> Frames:
        if not start:
            with naming(self.whole):
                pixels = read_image(self.picture)
            yield self.whole, pixels


@dataclass(frozen=True, eq=False)
class Animation:
    """A file of one frame or more."""

    file: ImageFile
    whole: Frame

    def count(self) -> int:
        with self._opened() as image:
            return len(pictures_of(image))

    def frames(self, start: int = 0) -> Frames:
        with self._opened() as image:
            places = pictures_of(image)
            elapsed_ms = 0.0
            for number, place in enumerate(places):
                go_to(image, place)
                frame = replace(self.whole, number=number) if places[1:] else self.whole
                if places[1:] and image.format != "TIFF":
                    duration_ms = _duration_ms(image)
                    frame = replace(frame, time=elapsed_ms / 1000, duration=duration_ms / 1000)
                    elapsed_ms += duration_ms
                if number >= start:
                    yield frame, read_image(image)

    @contextmanager
    def _opened(self) -> Iterator[Image.Image]:
        """Messages name the file once, at their start."""
        with naming(self.whole), ExitStack() as files:
            try:
                file = files.enter_context(self.file.open("rb")) if isinstance(self.file, Path) else self.file
            except (OSError, ValueError) as problem:
                raise InputError(f"cannot read the image: {getattr(problem, 'strerror', problem)}") from problem
            yield files.enter_context(open_frames(file))


def _duration_ms(image: Image.Image) -> float:
    image.load()  # a WebP or an AVIF says it only then
    stated = float(image.info.get("duration", 0))
    return stated if stated > _TOO_SHORT_MS else _DEFAULT_MS
