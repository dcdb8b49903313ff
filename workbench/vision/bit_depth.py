"""Which sample value is white in a 16-bit picture.

Industrial, medical and microscope cameras store 10, 12 or 14 bits in 16 without scaling them, and most do not say so.
Taken for 16 bits, their pictures are nearly black.
"""

import sys

import numpy as np
from PIL import ExifTags, Image

from workbench.tensors.types import Array

FULL_SCALE = 2**16 - 1
_USUAL_WHITES = tuple(2**bits - 1 for bits in (8, 10, 12, 14, 16))
_OTHER_BYTE_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
_DEEP_COLOUR = ("RGB;16", "RGBA;16", "RGBX;16")


def white_level(samples: Array, stated: int | None = None) -> int:
    """The level that the file states, if the samples agree; or else that of the least usual depth that holds them."""
    peak = int(samples.max())
    if stated is not None and peak <= stated:
        return stated
    if peak % 257 == 0 and not (samples % np.uint16(257)).any():  # 8-bit samples, widened by repeating the byte
        return FULL_SCALE
    return next(white for white in _USUAL_WHITES if peak <= white)


def stated_white(image: Image.Image) -> int | None:
    """What the file says of the samples that Pillow gives for it. Ask before the pixels are loaded."""
    tags = getattr(image, "tag_v2", {})
    if tags.get(ExifTags.Base.BitsPerSample) == (12,):
        return 2**12 - 1
    for tag in (ExifTags.Base.MaxSampleValue, ExifTags.Base.SMaxSampleValue):
        largest = [value for value in np.ravel(tags.get(tag, ())).tolist() if isinstance(value, int | float)]
        if largest and 0 < max(largest) < FULL_SCALE:  # writers put 65535 whatever the camera was
            return next(white for white in _USUAL_WHITES if max(largest) <= white)
    if any(image.info.get(key) is not None for key in ("icc_profile", "srgb", "gamma")):
        return FULL_SCALE  # a picture that is ready for a screen
    if any(tile[0] in ("ppm", "ppm_plain", "jpeg2k") for tile in getattr(image, "tile", ())):
        return FULL_SCALE  # these decoders scale by the depth in the file's header
    return None


def is_deep_colour(image: Image.Image) -> bool:
    """Whether it is a file with 16-bit colour samples that is not loaded yet. Pillow would keep only the high bytes."""
    tiles = getattr(image, "tile", ())
    return bool(tiles) and all(str(_arguments(tile[3])[0]).startswith(_DEEP_COLOUR) for tile in tiles)


def select_low_bytes(image: Image.Image) -> None:
    """Make such a file load the low byte of each sample, by telling the decoder the wrong byte order."""
    tiles = image.tile  # type: ignore[attr-defined]
    for position, tile in enumerate(tiles):
        raw_mode, *rest = _arguments(tile.args)
        swapped = str(raw_mode)[:-1] + _OTHER_BYTE_ORDER[str(raw_mode)[-1]]
        tiles[position] = tile._replace(args=(swapped, *rest))


def _arguments(arguments: object) -> tuple[object, ...]:
    """A decoder's arguments, the first of which is the layout of a pixel in the file."""
    return arguments if isinstance(arguments, tuple) and arguments else (arguments,)
