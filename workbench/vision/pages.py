"""Which of a file's frames are pictures in their own right, and which only belong to another."""

import struct
import warnings
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from typing import Any

import numpy as np
from PIL import ExifTags, Image

# Pillow's readers of the rarer formats meet damage with any of these.
DAMAGE = (OSError, ValueError, SyntaxError, EOFError, TypeError, LookupError, RuntimeError, struct.error)

_ONE_PICTURE = ("MPO", "PSD")  # their other frames are previews, gain maps, the second eye's view, or layers
_REDUCED_OR_MASK = 0b101  # bits of a TIFF's NewSubfileType
_PAGE = 0b010
_OLD_REDUCED = 2  # a value of its SubfileType
_PHOTO_BRANDS = (b"avif", b"avis", b"heic", b"heix", b"mif1", b"crx ")  # photos in the boxes of an MP4 file
_COMPARED_SIDE = 128


def pictures_of(image: Image.Image) -> Sequence[int]:
    """Pillow's numbers of the frames that count. There is at least one."""
    if image.format in _ONE_PICTURE or not getattr(image, "is_animated", False):
        return [image.tell()]
    if image.format == "TIFF":
        return _pages_of(image) or [0]
    has_stand_in = getattr(image, "default_image", False)  # an APNG's picture for programs that cannot play it
    return range(1 if has_stand_in else 0, getattr(image, "n_frames", 1))


def starts_like_video(head: bytes) -> bool:
    """Whether a file's first bytes are those of MP4, QuickTime, Matroska, WebM, AVI, FLV, WMV or an MPEG program."""
    if head[4:8] == b"ftyp":
        return head[8:12] not in _PHOTO_BRANDS
    return head[8:12] == b"AVI " or head.startswith((b"\x1aE\xdf\xa3", b"FLV\1", b"0&\xb2u", b"\0\0\1\xba"))


def _pages_of(tiff: Any) -> list[int]:
    """All but thumbnails, the levels of a pyramid, and masks."""
    pages: list[int] = []
    page_size = (0, 0)
    for number in count():
        try:
            with warnings.catch_warnings(action="ignore"):
                tiff.seek(number)
        except EOFError:
            break
        except DAMAGE:  # Pillow has no mode for a mask, but has read its tags
            if tiff.tell() != number or ExifTags.Base.ImageWidth not in tiff.tag_v2:
                # After one page this is a stray pointer. After several the file is cut short, which reading will tell.
                pages += [number] if pages[1:] else []
                break
        kind = tiff.tag_v2.get(ExifTags.Base.NewSubfileType, 0)
        kind = kind if isinstance(kind, int) else 0
        if kind & _REDUCED_OR_MASK or tiff.tag_v2.get(ExifTags.Base.SubfileType) == _OLD_REDUCED:
            continue
        size = tiff.size
        is_smaller = size[0] < page_size[0] and size[1] < page_size[1]
        if kind & _PAGE or not is_smaller or not _is_copy_of(tiff, pages[-1]):
            pages.append(number)
            page_size = size
    tiff.seek(0)
    return pages


def _is_copy_of(tiff: Image.Image, page: int) -> bool:
    """Whether the current frame shows what that page shows. Not every program marks its thumbnails."""
    size = min(tiff.width, _COMPARED_SIDE), min(tiff.height, _COMPARED_SIDE)
    with suppress(*DAMAGE):
        small = np.asarray(tiff.convert("F").resize(size))
        tiff.seek(page)
        large = np.asarray(tiff.convert("F").resize(size))
        return bool(np.abs(small - large).mean() <= 0.25 * large.std() + 2)
    return False
