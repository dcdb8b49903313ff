"""Any frame of a source by its position, with only that frame in memory."""

from bisect import bisect_right
from collections.abc import Sized
from itertools import accumulate

from workbench.errors import InputError, UnsupportedError
from workbench.tensors.types import Array
from workbench.vision.frames.frame import Clip, Frame, Frames
from workbench.vision.frames.sources import Items

_READ_THROUGH = 12  # frames; for a step of up to this many, reading on costs less than seeking


class Seeker:
    """It keeps the latest file open, so that the next frame comes at once. An unreadable file has one position."""

    def __init__(self, items: Items) -> None:
        if not isinstance(items.each, Sized):
            raise InputError("an iterator cannot go back to a frame; make the stream from list(...) of it")
        self._clips = list(items.clips())
        counts = [clip.count() if items.is_single else _positions_of(clip) for clip in self._clips]
        self._starts = [0, *accumulate(counts)]
        if not len(self):
            raise InputError("there is no picture to show")
        self._open: Frames | None = None
        self._open_clip = -1
        self._next_number = 0

    def __len__(self) -> int:
        return self._starts[-1]

    def file_at(self, position: int) -> Frame:
        """Which file or picture a position is in, even if it cannot be read."""
        return self._clips[bisect_right(self._starts, position) - 1].whole

    def read(self, position: int) -> tuple[Frame, Array]:
        at = bisect_right(self._starts, position) - 1
        number = position - self._starts[at]
        if self._open is None or at != self._open_clip or not 0 <= number - self._next_number < _READ_THROUGH:
            self.close()
            self._open = self._clips[at].frames(number)
            self._open_clip = at
            self._next_number = number
        try:
            for found in self._open:
                self._next_number += 1
                if self._next_number > number:
                    return found
            raise InputError(f"frame {number} cannot be decoded")
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        if self._open is not None:
            self._open.close()
        self._open = None


def _positions_of(clip: Clip) -> int:
    try:
        return clip.count()
    except (InputError, UnsupportedError):
        return 1
