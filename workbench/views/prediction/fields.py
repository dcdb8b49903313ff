"""Results that give each place a number or a vector: a depth map, and the patches of an embedding."""

import numpy as np

from workbench.tensors.types import Array
from workbench.views.prediction.parts import OVERLAY, Look, Photo, heading, page, paragraph
from workbench.views.scene import Group, Image, Line, Mark, Rect, Scene, Text, column
from workbench.views.theme import colour_map
from workbench.vision.resampling import resize
from workbench.vision.results import Depth, Embedding

_OUTLIERS = 0.01  # the share at each end that a colour scale leaves out, so that a few values do not flatten the rest
_MOST_SAMPLES = 2000  # patches from which the principal components are found
_MEANINGS = {
    "metres": "Distance in metres. Near is bright.",
    "nearness": "Relative depth, on no scale: a larger value is nearer. Near is bright.",
    "": "In the model's own units; its file does not say whether a larger value is nearer or farther.",
}


def draw_depth(prediction: Depth, look: Look) -> Scene:
    photo = Photo.on_page(prediction.image, look, 400)
    width = photo.room_beside(look.width)[2]
    pixels, fractions, low, high = depth_colours(prediction, photo.resolution)
    side = [
        heading("Depth", width, f"median {np.nanmedian(prediction.map):.3g}"),
        _scale(fractions, low, high, prediction.meaning == "metres", min(width, 360)),
        paragraph(_MEANINGS[prediction.meaning], width),
    ]
    overlay = [photo.layer(pixels, over_photo(look), OVERLAY), *photo.veil(prediction.placement.region)]
    return page(photo, overlay, column(side), look.width)


def depth_colours(prediction: Depth, size: tuple[int, int]) -> tuple[Array, Array, float, float]:
    """The map as RGBA of this size, where its known depths lie on the colour scale, and the ends of that scale."""
    depths = resize(prediction.map, size, "nearest")
    is_known = np.isfinite(depths)
    low, high = np.quantile(depths[is_known], [_OUTLIERS, 1 - _OUTLIERS]).tolist() if is_known.any() else (0, 0)
    fractions = np.where(is_known, (depths - low) / ((high - low) or 1), 0).clip(0, 1)
    colours = colour_map(1 - fractions if prediction.meaning == "metres" else fractions, "magma")
    return np.dstack([colours, is_known * np.uint8(255)]), fractions[is_known], low, high


def draw_embedding(prediction: Embedding, look: Look) -> Scene:
    photo = Photo.on_page(prediction.image, look, 400, list_first=prediction.patches is None)
    width = photo.room_beside(look.width)[2]
    vector = prediction.vector
    side = [
        heading("Embedding", width, f"{len(vector):,} numbers, of length {np.linalg.norm(vector):.3g}"),
        _bars(vector, width),
    ]
    overlay = photo.veil(prediction.placement.region)
    if prediction.patches is not None:
        rows, columns, _ = prediction.patches.shape
        colours, share = principal_colours(prediction.patches)
        left, top, right, bottom = np.multiply(prediction.placement.extent, photo.zoom).tolist()
        grid = Image(left, top, right - left, bottom - top, colours, opacity=over_photo(look), role=OVERLAY)
        overlay.append(Group([grid], photo.x, photo.y, clip=(photo.width, photo.height)))
        words = (
            "Red, green and blue are their first three principal components, which hold "
            f"{share:.0%} of their variance. Patches of one colour are alike to the model."
        )
        side += [heading("Patches", width, f"{rows} by {columns}"), paragraph(words, width)]
    return page(photo, overlay, column(side), look.width)


def principal_colours(patches: Array) -> tuple[Array, float]:
    """The first three principal components of [rows, columns, features] as RGB, and their share of the variance."""
    features = np.nan_to_num(patches.reshape(-1, patches.shape[2]).astype(np.float64), posinf=0, neginf=0)
    features -= features.mean(0)
    _, strengths, directions = np.linalg.svd(features[:: len(features) // _MOST_SAMPLES + 1], full_matrices=False)
    components = np.zeros((len(features), 3))
    components[:, : len(directions[:3])] = features @ directions[:3].T
    components *= np.where((components**3).sum(0) < 0, -1, 1)  # a direction has no sign, so the rarer side is bright
    low, high = np.quantile(components, [_OUTLIERS, 1 - _OUTLIERS], axis=0)
    levels = ((components - low) / np.maximum(high - low, 1e-12)).clip(0, 1) * 255
    share = (strengths[:3] ** 2).sum() / max((strengths**2).sum(), 1e-30)
    return np.rint(levels).astype(np.uint8).reshape(*patches.shape[:2], 3), float(share)


def over_photo(look: Look) -> float:
    """These colours are the result itself, so they hide more of the photo than a mask does at the same setting."""
    return float(1 - (1 - look.opacity) ** 2.5)


def _scale(fractions: Array, low: float, high: float, is_reversed: bool, width: float) -> Scene:
    """A colour bar with its values, under a histogram of the map."""
    counts = np.histogram(fractions, 48, (0, 1))[0]
    step = width / len(counts)
    heights = (40 * counts / max(counts.max(), 1)).tolist()
    marks: list[Mark] = [
        Rect(at * step, 44 - high, step - 1, high, fill="wire") for at, high in enumerate(heights) if high
    ]
    ramp = np.linspace(1, 0, 128) if is_reversed else np.linspace(0, 1, 128)
    marks.append(Image(0, 46, width, 12, colour_map(ramp[None], "magma"), True))
    for share in (0, 0.25, 0.5, 0.75, 1) if width > 260 else (0, 0.5, 1):
        value = f"{low + share * (high - low):.3g}"
        marks.append(Line([(share * width, 58), (share * width, 62)], stroke="wire"))
        marks.append(
            Text(share * width, 71, value, size=11, anchor="start" if share == 0 else "end" if share == 1 else "middle")
        )
    return Scene(width, 88, marks)


def _bars(vector: Array, width: float) -> Scene:
    """Each number as a bar about a line. Where they are too many, a bar spans the least to the greatest of several."""
    groups = np.array_split(np.nan_to_num(vector, posinf=0, neginf=0), min(len(vector), max(int(width / 2), 1)))
    scale = 28 / max(max(np.abs(group).max() for group in groups), 1e-30)
    step = width / len(groups)
    marks: list[Mark] = [Rect(0, 30, width, 1, fill="grid")]
    for at, group in enumerate(groups):
        up = max(float(group.max()), 0) * scale
        down = min(float(group.min()), 0) * scale
        marks.append(Rect(at * step, 30.5 - up, max(step * 0.7, 1), up - down, fill="blue"))
    return Scene(width, 72, marks)
