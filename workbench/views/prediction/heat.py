"""A heat map over a photo, and the key that says what it means."""

from dataclasses import replace

import numpy as np

from workbench.views.prediction.parts import OVERLAY, Look, Photo, heading, page, paragraph
from workbench.views.scene import Image, Scene, Text, column
from workbench.views.text import shorten
from workbench.views.theme import colour_map
from workbench.vision.class_names import label_of
from workbench.vision.resampling import resize
from workbench.vision.results import Prediction, Segmentation
from workbench.wording import brief

HEAT_SIDE = 200  # a heat map is smooth, so that more pixels would show nothing more
LEAST_FALL = 0.05  # in the score, that is drawn at full strength; a smaller one is noise as often as evidence
TITLES = {"gradcam": "Grad-CAM", "attention": "Attention rollout", "occlusion": "Occlusion"}


def draw_heat(prediction: Prediction, look: Look) -> Scene:
    """For a kind of result whose own colours would hide the heat."""
    photo = photo_of(prediction, look, 400)
    width = photo.room_beside(look.width)[2]
    overlay = [*heat_layer(prediction, photo, look), *photo.veil(prediction.placement.region)]
    return page(photo, overlay, column(heat_key(prediction, width)[1:]), look.width)


def photo_of(prediction: Prediction, look: Look, height: float, *, list_first: bool = False) -> Photo:
    """It is grey under a heat map, so that its own colours are not taken for heat."""
    photo = Photo.on_page(prediction.image, look, height, list_first=list_first)
    return replace(photo, is_grey=look.opacity > 0 and _peak(prediction) > 0)


def heat_layer(prediction: Prediction, photo: Photo, look: Look) -> list[Image]:
    """Nothing, if the prediction has no heat."""
    peak = _peak(prediction)
    if prediction.heat is None or peak <= 0:
        return []
    heat = np.nan_to_num(prediction.heat)
    small = resize(heat, (min(len(heat), HEAT_SIDE), min(heat.shape[1], HEAT_SIDE)), "bilinear")
    full = max(peak, LEAST_FALL)
    return [photo.layer(colour_map(small / full, "magma"), look.opacity * peak / full, OVERLAY)]


def heat_key(prediction: Prediction, width: float) -> list[Scene]:
    """Nothing, if the prediction has no heat."""
    if prediction.heat is None:
        return []
    method, layer, _ = prediction.heat_source
    peak = _peak(prediction)
    parts = [Scene(width, 10, []), heading(TITLES[method], width)]
    if peak > 0:
        reach = f"0 to {100 * max(peak, LEAST_FALL):.3g} points" if method == "occlusion" else "none to most"
        ramp = Image(0, 2, 100, 8, colour_map(np.linspace(0, 1, 64)[None], "magma"), True)
        parts.append(Scene(width, 18, [ramp, Text(108, 6, reach, size=11, fill="muted")]))
    parts.append(paragraph(_meaning(prediction, peak), width))
    return (
        [*parts, paragraph(f"Layer: {shorten(brief(layer), width - 40, 11, keep_end=True)}", width)] if layer else parts
    )


def _peak(prediction: Prediction) -> float:
    return 0 if prediction.heat is None else float(np.fmax.reduce(prediction.heat, axis=None, initial=0))


def _meaning(prediction: Prediction, peak: float) -> str:
    method, _, boxes = prediction.heat_source
    if prediction.heat_class is None:
        return "How much of each place reaches the result through the layers of attention, whatever the class."
    label = label_of(prediction.labels, prediction.heat_class).partition(", ")[0]
    target = f"this {label if prediction.labels else 'box'}" if len(boxes) == 1 else label
    if method == "attention":
        return f"Where the query that found {target} looks."
    if method == "gradcam":
        return f"The places that speak for {target}." if peak > 0 else f"No place of this layer speaks for {target}."
    score = f"share of its pixels that stay {label}" if isinstance(prediction, Segmentation) else f"score of {target}"
    if peak <= 0:
        return f"Hiding any one place does not lower the {score}."
    words = f"How far the {score} falls when that place is hidden."
    return f"{words} No one place matters much: the most is {100 * peak:.2g} points." if peak < LEAST_FALL else words
