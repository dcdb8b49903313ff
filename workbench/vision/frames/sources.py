"""What `pipeline.stream` takes, as a series of clips."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from PIL import Image

from workbench.errors import InputError
from workbench.vision.folders import expanded, files_in, is_image, natural_order
from workbench.vision.frames.animation import Animation, Still
from workbench.vision.frames.frame import Clip, Frame, naming
from workbench.vision.frames.video import Video
from workbench.vision.images import ImageSource, read_image
from workbench.vision.pages import starts_like_video

Source: TypeAlias = ImageSource | Iterable[ImageSource]

_VIDEO_ENDINGS = "3g2 3gp 264 265 asf avi dv flv h264 h265 hevc ivf m2t m2ts m2v m4v mjpeg mjpg mkv mov mp4 mpeg mpg"
_VIDEO_ENDINGS += " mts mxf ogv qt ts vob webm wmv y4m"
VIDEO_ENDINGS = frozenset(f".{ending}" for ending in _VIDEO_ENDINGS.split())
_PLAYLIST_ENDINGS = (".m3u", ".m3u8", ".mpd", ".ffconcat")  # counted as videos, so that the refusal says why
_SMALL_FILE = 32 << 20  # bytes


@dataclass(frozen=True, eq=False)
class Items:
    """The files or pictures of a source.

    Attributes:
        each: a sequence, unless the source is an iterable of unknown length.
        is_single: whether the source is one file or picture.
        folder: that from which files are named in captions.
        notes: on subfolders that cannot be read.
    """

    each: Iterable[Any]
    is_single: bool = False
    folder: Path | None = None
    notes: Sequence[str] = ()

    def clips(self) -> Iterator[Clip]:
        """An iterator may reuse its buffer or its file for its next item, so its clips hold copies."""
        for index, item in enumerate(self.each):
            if self.is_single and isinstance(item, Image.Image):
                yield Animation(item, Frame())
            else:
                with naming(Frame(index)):
                    clip = clip_of(item, index, copied=not isinstance(self.each, Sequence | np.ndarray))
                yield clip


def items_of(source: Any) -> Items:
    """A folder is listed at once, and nothing is opened."""
    if isinstance(source, str | os.PathLike):
        path = expanded(source)
        if os.path.isdir(path):  # noqa: PTH112 (does not raise for a name that is too long)
            return _items_in(path)
        if not os.path.exists(path):  # noqa: PTH110
            hint = "; an address is never opened, so download the file" if "://" in str(source) else ""
            raise InputError(f"there is no file or folder {os.fspath(source)!r}{hint}")
        return Items([path], is_single=True, folder=path.parent)
    if hasattr(source, "read"):
        return Items([_content_of(source)], is_single=True)
    if is_one_picture(source):
        if not isinstance(source, np.ndarray | Image.Image | bytes | bytearray | memoryview):
            raise InputError(
                f"a stream runs over a folder, a video, an animation or an iterable of pictures; "
                f"this is of type {type(source).__name__}"
            )
        return Items([source], is_single=True)
    return Items(source)


def is_one_picture(given: Any) -> bool:
    """Whether something in memory is one picture, rather than a stack or a collection of them."""
    if isinstance(given, np.ndarray):
        return not (given.ndim == 4 or (given.ndim == 3 and given.shape[-1] > 4))
    is_file = isinstance(given, bytes | bytearray | memoryview) or hasattr(given, "read")
    return is_file or isinstance(given, Mapping) or not isinstance(given, Iterable)


def clip_of(item: Any, index: int = 0, *, copied: bool = False) -> Clip:
    """With `copied`, it does not notice later changes to an array, a PIL image or a small file."""
    whole = Frame(index)
    if isinstance(item, str | os.PathLike):
        path = expanded(item)
        whole = Frame(index, path)
        if is_video(path):
            return Video(path, whole)
        with suppress(OSError, ValueError):  # reading the clip will tell
            if copied and path.stat().st_size < _SMALL_FILE:
                return Animation(path.read_bytes(), whole)
        return Animation(path, whole)
    if hasattr(item, "read"):
        item = _content_of(item)
    if isinstance(item, bytes | bytearray | memoryview):
        content = bytes(item)
        return Video(content, whole) if starts_like_video(content) else Animation(content, whole)
    if not isinstance(item, np.ndarray | Image.Image):
        raise InputError(f"an image is a path, bytes, a PIL image or an array, not {type(item).__name__}")
    return Still(read_image(item) if copied else item, whole)


def is_video(path: Path) -> bool:
    """By its name, or else by its first bytes."""
    if path.suffix.lower() in (*VIDEO_ENDINGS, *_PLAYLIST_ENDINGS):
        return True
    with suppress(OSError, ValueError):
        if path.is_file():  # what is read from a pipe would be lost
            with path.open("rb") as file:
                return starts_like_video(file.read(16))
    return False


def _items_in(folder: Path) -> Items:
    """Its pictures and videos, at any depth."""
    files, notes = files_in(folder)
    names = [name for name in files if is_image(name) or Path(name).suffix.lower() in VIDEO_ENDINGS]
    if not names:
        raise InputError("; ".join([f"there are no pictures or videos in {str(folder)!r}", *notes]))
    return Items([folder / name for name in sorted(names, key=natural_order)], folder=folder, notes=notes)


def _content_of(file: Any) -> Any:
    """An open file's bytes from its start, as Pillow would read them."""
    with suppress(AttributeError, OSError):
        file.seek(0)
    return file.read()
