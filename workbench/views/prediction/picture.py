"""The picture of any prediction, and of the input that led to it."""

from collections.abc import Callable, Sequence
from typing import Any

from workbench.tensors.types import describe
from workbench.views.chart import MARGIN
from workbench.views.prediction.boxes import draw_boxes
from workbench.views.prediction.classes import draw_classes
from workbench.views.prediction.comparison import draw_comparison
from workbench.views.prediction.fields import draw_depth, draw_embedding
from workbench.views.prediction.heat import draw_heat
from workbench.views.prediction.parts import Look, Photo, heading, paragraph
from workbench.views.prediction.regions import draw_keypoints, draw_masks
from workbench.views.prediction.words import draw_outputs, draw_text, draw_value
from workbench.views.scene import Group, Mark, Rect, Scene, Text
from workbench.views.text import shorten, text_width
from workbench.vision import results
from workbench.vision.explain.targets import can_explain
from workbench.vision.preprocessing import dequantized
from workbench.vision.results import Prediction

RECEIVED_SIDE = 160
_PICTURES: dict[type, Callable[[Any, Look], Scene]] = {
    results.Classification: draw_classes,
    results.Detections: draw_boxes,
    results.Segmentation: draw_masks,
    results.Keypoints: draw_keypoints,
    results.Depth: draw_depth,
    results.Embedding: draw_embedding,
    results.Picture: draw_comparison,
    results.Text: draw_text,
    results.Custom: draw_value,
    Prediction: draw_outputs,
}


def draw_prediction(prediction: Prediction, look: Look, remarks: Sequence[str] = ()) -> Scene:
    """The result, with `remarks` under it. Its first mark is the photo."""
    draw = next(_PICTURES[kind] for kind in type(prediction).__mro__ if kind in _PICTURES)
    scene = (draw if prediction.heat is None or can_explain(prediction) else draw_heat)(prediction, look)
    marks = list(scene.marks)
    y = scene.height
    if reading := prediction.reading:
        lines = paragraph(f"R{reading[1:]}.", look.width - 2 * MARGIN)
        marks.append(Group(lines.marks, MARGIN, y - 6))
        y += lines.height
    for remark in remarks:
        lines = paragraph(remark[:1].upper() + remark[1:], look.width - 2 * MARGIN - 10)
        marks += [Rect(MARGIN, y, 3, lines.height, fill="orange"), Group(lines.marks, MARGIN + 10, y)]
        y += lines.height + 6
    return Scene(look.width, y + 6 * bool(remarks), marks)


def draw_received(prediction: Prediction) -> Scene:
    """The input tensor turned back into a picture, over its type and range."""
    photo = Photo.within(prediction.received, 0, 0, RECEIVED_SIDE, RECEIVED_SIDE)
    tensor = prediction.tensor
    quant = prediction.preprocessing.quant
    lines = [describe(tensor.dtype, tensor.shape), f"from {tensor.min():.4g} to {tensor.max():.4g}"]
    if quant:
        real = dequantized(tensor, quant)
        lines.append(f"meaning {real.min():.3g} to {real.max():.3g}")
    marks: list[Mark] = [photo.image(), Rect(0, 0, photo.width, photo.height, stroke="border")]
    marks += [Text(0, photo.height + 13 + 15 * at, line, size=11, fill="muted") for at, line in enumerate(lines)]
    return Scene(RECEIVED_SIDE, photo.height + 8 + 15 * len(lines), marks)


def draw_preprocessing(prediction: Prediction, width: float) -> Scene:
    """What the model received, beside the settings that made it."""
    received = draw_received(prediction)
    left = RECEIVED_SIDE + 2 * MARGIN + 10
    marks: list[Mark] = [
        Rect(0, 0, width, 1, fill="border"),
        Group(heading("What the model received", width).marks, MARGIN, 12),
        Group(received.marks, MARGIN, 38),
    ]
    rows = prediction.preprocessing.rows()
    for at, (name, value, guessed) in enumerate(rows):
        y = 46 + 20 * at
        words = shorten(value, width - left - 160)
        marks += [Text(left, y, name.replace("_", " "), fill="muted"), Text(left + 96, y, words)]
        if guessed:
            marks.append(Text(left + 104 + text_width(words), y, "guess", size=11, fill="danger"))
    return Scene(width, 38 + max(received.height, 20 * len(rows)) + MARGIN, marks)
