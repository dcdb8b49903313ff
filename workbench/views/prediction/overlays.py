"""What several kinds of result lay over a photo: masks and skeletons."""

from collections.abc import Mapping, Sequence

import numpy as np

from workbench.tensors.types import Array
from workbench.views.prediction.parts import OVERLAY, Photo
from workbench.views.scene import Circle, Image, Line, Mark
from workbench.views.theme import rgb

FAINT_SCORE = 0.3  # a keypoint below this is not taken to be seen
SHADOW, WHITE = "#000000", "#ffffff"


def mask_layer(photo: Photo, masks: Mapping[str, Array], opacity: float) -> Image:
    """Masks of the photo's `resolution`, by colour. Each is tinted, and has a solid edge."""
    pixels = np.zeros((*photo.resolution, 4), np.uint8)
    for colour, mask in masks.items():
        pixels[mask] = *rgb(colour), round(255 * opacity)
        pixels[mask & borders(mask), 3] = 255 * (opacity > 0)
    return photo.layer(pixels, role=OVERLAY)


def outline_layer(photo: Photo, mask: Array, colour: str) -> Image:
    """Only the edge of a mask of the photo's `resolution`."""
    pixels = np.zeros((*photo.resolution, 4), np.uint8)
    pixels[borders(mask)] = *rgb(colour), 255
    return photo.layer(pixels)


def bones(photo: Photo, points: Array, is_seen: Array, edges: Sequence[tuple[int, int]], colour: str) -> list[Mark]:
    marks: list[Mark] = []
    for first, second in edges:
        if is_seen[first] and is_seen[second]:
            ends = [photo.at(points[first]), photo.at(points[second])]
            marks.append(Line(ends, stroke=SHADOW, stroke_width=4.5, opacity=0.35))
            marks.append(Line(ends, stroke=colour, stroke_width=2.5))
    return marks


def skeleton(
    photo: Photo, points: Array, scores: Array | None, edges: Sequence[tuple[int, int]], colour: str
) -> list[Mark]:
    """The points of one object that the model saw, joined by bones of its colour."""
    is_seen = np.ones(len(points), bool) if scores is None else scores >= FAINT_SCORE
    radius = 3 if len(points) <= 40 else 1.5
    joints = [Circle(*photo.at(point), radius, fill=WHITE, stroke=SHADOW) for point in points[is_seen]]
    return [*bones(photo, points, is_seen, edges, colour), *joints]


def borders(mask: Array) -> Array:
    """Where a pixel differs from one of its four neighbours."""
    padded = np.pad(mask, 1, "edge")
    differs = np.zeros(mask.shape, bool)
    for neighbour in padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]:
        differs |= neighbour != mask
    return differs
