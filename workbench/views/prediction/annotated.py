"""The picture alone with the result drawn on it, at its own size.

It is made for the frames of a video: a class has the same colour in every picture, and whatever covers many pixels is
blended by Pillow rather than painted as a mark.
"""

from collections.abc import Sequence
from colorsys import hsv_to_rgb
from functools import cache
from math import sqrt

import numpy as np
import PIL.Image
from matplotlib.colors import to_hex

from workbench.tensors.types import Array
from workbench.views.painter import paint_over
from workbench.views.prediction.boxes import MOST_MASKS, TAG_HEIGHT, box_marks
from workbench.views.prediction.fields import depth_colours, over_photo, principal_colours
from workbench.views.prediction.heat import TITLES, heat_layer
from workbench.views.prediction.overlays import borders, skeleton
from workbench.views.prediction.parts import Look, Photo, class_colours, percent, tag, tag_width
from workbench.views.scene import Mark
from workbench.views.text import shorten
from workbench.views.theme import rgb
from workbench.vision import results
from workbench.vision.class_names import label_of
from workbench.vision.resampling import Region

USUAL_SIDE = 480  # on a square picture of this size, lines and words are as large as in a widget
LEAST_SCALE = 0.8
MOST_CAPTIONS = 8
MASK_OPACITY = 0.5
CAPTION = "#1d2330"


def annotate(prediction: results.Prediction) -> Array:
    """A new H x W x 3 uint8 array."""
    height, width = prediction.image.shape[:2]
    scale = max(sqrt(height * width) / USUAL_SIDE, LEAST_SCALE)
    photo = Photo(prediction.image, 0, 0, 1 / scale)
    canvas = PIL.Image.fromarray(prediction.image)
    if prediction.heat is None:
        _blend_result(canvas, prediction, photo)
    for heat in heat_layer(prediction, photo, Look()):
        canvas = canvas.convert("L").convert("RGB")  # so that the photo's own colours are not taken for heat
        _blend(canvas, heat.pixels, (0, 0, width, height), heat.opacity)
    marks = [*_shapes(prediction, photo), *_caption_marks(_captions(prediction), photo)]
    return paint_over(canvas.convert("RGBA"), marks, scale) if marks else np.array(canvas)


def class_colour(index: int) -> str:
    """The same in every picture. The colours come round again after 24 classes."""
    colours = _colours()
    return colours[index % len(colours)]


@cache
def _colours() -> list[str]:
    """The widgets' eight, and then bright hues, in steps that take neighbours far apart."""
    hues = (hsv_to_rgb(7 * step / 16 % 1, 0.7, 1) for step in range(16))
    return [*class_colours(range(8)).values(), *map(to_hex, hues)]


def _blend_result(canvas: PIL.Image.Image, prediction: results.Prediction, photo: Photo) -> None:
    """The part of the result that has a value for each pixel."""
    whole = (0, 0, *canvas.size)
    match prediction:
        case results.Detections():
            for box in reversed(prediction.boxes[:MOST_MASKS]):  # the best lies on top
                if (mask := box.mask_at(prediction.image.shape[:2])) is not None:
                    _blend_mask(canvas, mask, class_colour(box.class_index))
        case results.Segmentation():
            _blend_classes(canvas, prediction)
        case results.Depth():
            _blend(canvas, depth_colours(prediction, photo.resolution)[0], whole, over_photo(Look()))
        case results.Embedding() if prediction.patches is not None:
            colours, _ = principal_colours(prediction.patches)
            _blend(canvas, colours, prediction.placement.extent, over_photo(Look()), is_smooth=False)
        case results.Picture():
            _blend(canvas, prediction.result, prediction.placement.region, 1)


def _blend(canvas: PIL.Image.Image, pixels: Array, region: Region, opacity: float, *, is_smooth: bool = True) -> None:
    """RGB or RGBA pixels, stretched over a region that may overhang the canvas."""
    left, top, right, bottom = map(round, region)
    layer = PIL.Image.fromarray(pixels)
    alpha = layer.getchannel("A") if layer.mode == "RGBA" else PIL.Image.new("L", layer.size, 255)
    size = max(right - left, 1), max(bottom - top, 1)
    method = PIL.Image.Resampling.BILINEAR if is_smooth else PIL.Image.Resampling.NEAREST
    alpha = alpha.point([round(level * opacity) for level in range(256)]).resize(size, PIL.Image.Resampling.NEAREST)
    canvas.paste(layer.convert("RGB").resize(size, method), (left, top), alpha)


def _blend_mask(canvas: PIL.Image.Image, mask: Array, colour: str) -> None:
    """Tinted, with a solid edge. Only the rows and columns around the mask are touched."""
    rows = np.flatnonzero(mask.any(1))
    columns = np.flatnonzero(mask.any(0))
    if not len(rows):
        return
    top = max(int(rows[0]) - 1, 0)
    left = max(int(columns[0]) - 1, 0)
    part = mask[top : rows[-1] + 2, left : columns[-1] + 2]
    alpha = part * np.where(borders(part), np.uint8(255), np.uint8(255 * MASK_OPACITY))
    canvas.paste(colour, (left, top), PIL.Image.fromarray(alpha))


def _blend_classes(canvas: PIL.Image.Image, prediction: results.Segmentation) -> None:
    things = _things(prediction)
    # A row of RGBA for each class. The last stays clear, and is that of the pixels that were cropped away.
    table = np.zeros((max(int(prediction.classes.max()), 0) + 2, 4), np.uint8)
    for index, _, _ in things:
        table[index] = *rgb(class_colour(index)), round(255 * MASK_OPACITY)
    pixels = table.take(prediction.classes, axis=0, mode="wrap")
    alpha = pixels[..., 3]
    alpha[borders(prediction.classes) & (alpha > 0)] = 255
    layer = PIL.Image.fromarray(pixels)
    canvas.paste(layer, (0, 0), layer)


def _things(prediction: results.Segmentation) -> list[results.Score]:
    return [share for share in prediction.shares if "background" not in share.label.lower()]


def _shapes(prediction: results.Prediction, photo: Photo) -> list[Mark]:
    match prediction:
        case results.Detections():
            return box_marks(prediction, photo, [class_colour(box.class_index) for box in prediction.boxes])
        case results.Keypoints():
            return skeleton(photo, prediction.points, prediction.scores, prediction.edges, class_colour(1))
    return []


def _captions(prediction: results.Prediction) -> list[tuple[str, str, str]]:
    """What the corner says: for each line its words, a figure that may be "", and its colour."""
    lines: list[tuple[str, str, str]] = []
    match prediction:
        case results.Classification():
            best, *rest = prediction.top(MOST_CAPTIONS if prediction.multi_label else 3)
            likely = [best, *(each for each in rest if each.score >= (0.5 if prediction.multi_label else 0.05))]
            lines = [(label, percent(score), CAPTION) for _, label, score in likely]
        case results.Segmentation():
            lines = [(label, percent(share), class_colour(index)) for index, label, share in _things(prediction)]
        case results.Text():
            lines = [(prediction.lines()[0], "", CAPTION)]
        case results.Detections() | results.Keypoints() | results.Depth() | results.Picture():
            pass
        case _:
            lines = [(line, "", CAPTION) for line in prediction.lines() if line.strip()]
    if prediction.heat is not None:
        about = "" if prediction.heat_class is None else f": {label_of(prediction.labels, prediction.heat_class)}"
        lines.insert(0, (TITLES[prediction.heat_source.method] + about, "", CAPTION))
    return lines


def _caption_marks(lines: Sequence[tuple[str, str, str]], photo: Photo) -> list[Mark]:
    """As many as fit in the upper half, and at least one."""
    margin = 6 if min(photo.width, photo.height) > 120 else 0
    count = int(np.clip(photo.height / 2 // (TAG_HEIGHT + 2), 1, MOST_CAPTIONS))
    marks: list[Mark] = []
    for at, (words, figure, colour) in enumerate(lines[:count]):
        room = photo.width - 2 * margin
        ending = f" · {figure}" if figure and room > 120 else ""
        text = shorten(words, min(room - tag_width(ending), 260 if figure else room), 11, bold=True) + ending
        marks.append(tag(margin, margin + at * (TAG_HEIGHT + 2), text, colour))
    return marks
