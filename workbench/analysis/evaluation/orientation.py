"""Boxes and masks that were drawn on an image as it is stored, before its EXIF orientation turned it upright."""

from pathlib import Path
from typing import NamedTuple

from PIL import ExifTags

from workbench.analysis.evaluation.data.types import Corners, Size, ordered_corners
from workbench.tensors.types import Array
from workbench.vision.images import exif_orientation, open_image

ORIENTATIONS = ("upright", "stored")
NO_TURN = 1
# Each EXIF orientation is these steps, in this order: exchange the axes, mirror left and right, mirror up and down.
_TRANSPOSING = (5, 6, 7, 8)
_MIRRORING_X = (2, 3, 6, 7)
_MIRRORING_Y = (3, 4, 7, 8)


class Frame(NamedTuple):
    """`size` is the upright image's. `turn` is the EXIF orientation that has yet to be applied to the truth."""

    size: Size
    turn: int = NO_TURN

    @property
    def drawn_size(self) -> Size:
        """Of the image before the turn."""
        width, height = self.size
        return (height, width) if self.turn in _TRANSPOSING else (width, height)

    def turn_corners(self, corners: Corners) -> Corners:
        x1, y1, x2, y2 = corners
        width, height = self.size
        if self.turn in _TRANSPOSING:
            x1, y1, x2, y2 = y1, x1, y2, x2
        if self.turn in _MIRRORING_X:
            x1, x2 = width - x1, width - x2
        if self.turn in _MIRRORING_Y:
            y1, y2 = height - y1, height - y2
        return ordered_corners(x1, y1, x2, y2)

    def turn_mask(self, mask: Array) -> Array:
        if self.turn in _TRANSPOSING:
            mask = mask.T
        if self.turn in _MIRRORING_X:
            mask = mask[:, ::-1]
        if self.turn in _MIRRORING_Y:
            mask = mask[::-1]
        return mask


def stored_frame(path: Path) -> Frame:
    """The frame of a truth that was drawn on the stored pixels. It reads only the file's header."""
    with open_image(path) as image:
        if image.format == "PNG" and not {"exif", "xmp", "Raw profile type exif"} & image.info.keys():
            return Frame(image.size)  # Pillow would decode it all in search of EXIF, which belongs before the pixels
        turn = exif_orientation(image)
        size = image.size
        if tags := getattr(image, "tag_v2", None):  # the size that Pillow gives for a TIFF is already turned
            size = tags[ExifTags.Base.ImageWidth], tags[ExifTags.Base.ImageLength]
    return Frame(Frame(size, turn).drawn_size, turn)  # exchanging the sides is its own inverse
