"""Where a picture of a stream comes from."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeAlias

from workbench.errors import WorkbenchError
from workbench.tensors.types import Array


@dataclass(frozen=True)
class Frame:
    """Which picture of a stream a prediction is of.

    Attributes:
        item: which of the source's files or pictures it is from, counted from 0. Skipped ones count too.
        path: that file, or None for a picture in memory.
        number: which frame or page of that file it is, counted from 0; or None if the file holds one picture.
        time, duration: when it appears in its video or animation and how long it stays, in seconds; or None.
    """

    item: int = 0
    path: Path | None = None
    number: int | None = None
    time: float | None = None
    duration: float | None = None

    def __str__(self) -> str:
        return self.caption()

    def caption(self, folder: Path | None = None) -> str:
        """In words, with the file named as seen from `folder`."""
        words = f"picture {self.item}" if self.path is None else str(self.path)
        if self.path and folder and self.path.is_relative_to(folder):
            words = self.path.relative_to(folder).as_posix()
        if self.number is not None:
            words += f", frame {self.number}"
        return words if self.time is None else f"{words} at {self.time:.3f} s"


@contextmanager
def naming(frame: Frame | None) -> Iterator[None]:
    """Any error in the block says which picture it came from."""
    try:
        yield
    except WorkbenchError as problem:
        raise type(problem)(f"{frame}: {problem}") from problem
    except Exception as problem:
        problem.add_note(f"This happened on {frame}")
        raise


Frames: TypeAlias = Generator[tuple[Frame, Array], None, None]  # each with its upright RGB pixels, in any strides


class Clip(Protocol):
    """One file or picture. It holds nothing open between calls, and whatever is wrong with it is an `InputError`."""

    @property
    def whole(self) -> Frame:
        """Which file or picture it is."""

    def count(self) -> int:
        """How many frames it has. They are not decoded."""

    def frames(self, start: int = 0) -> Frames:
        """Its frames from the one with this number on."""
