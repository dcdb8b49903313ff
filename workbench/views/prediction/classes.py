"""A classification: the likeliest classes as bars, and a heat map of the evidence for one."""

import numpy as np

from workbench.views.prediction.parts import Bar, Look, Photo, bar_list, heading, page, paragraph, percent
from workbench.views.scene import Image, Scene, Text, column
from workbench.views.theme import colour_map
from workbench.vision.resampling import resize
from workbench.vision.results import Classification

HEAT_SIDE = 160  # a heat map is smooth, so that more pixels would show nothing more
LEAST_FALL = 0.05  # in the score, that is drawn at full strength; a smaller one is noise as often as evidence


def draw_classes(prediction: Classification, look: Look) -> Scene:
    photo = Photo.on_page(prediction.image, look, 320, list_first=True)
    width = photo.room_beside(look.width)[2]
    top = prediction.top(look.top)
    explained = prediction.heat_class
    if explained is not None and all(score.class_index != explained for score in top):
        top += [score for score in prediction.top(len(prediction.scores)) if score.class_index == explained]
    strong = top[0].class_index if explained is None else explained
    bars = [
        Bar(label, percent(score), score, "blue" if index == strong else "sky", f"class:{index}", index == strong)
        for index, label, score in top
    ]
    aside = f"of {len(prediction.scores):,}{', each scored alone' * prediction.multi_label}"
    side = [heading("Likeliest classes", width, aside), bar_list(bars, width, len(bars))]
    overlay = photo.veil(prediction.placement.region)
    if prediction.heat is not None and explained is not None:
        heat = np.nan_to_num(prediction.heat)
        side.append(_heat_key(prediction.labels[explained], float(heat.max()), width))
        if heat.max() > 0:
            small = resize(heat, (min(len(heat), HEAT_SIDE), min(heat.shape[1], HEAT_SIDE)), "bilinear")
            full = max(float(heat.max()), LEAST_FALL)
            overlay.insert(0, photo.layer(colour_map(small / full, "magma"), look.opacity * float(heat.max()) / full))
    return page(photo, overlay, column(side), look.width)


def _heat_key(label: str, peak: float, width: float) -> Scene:
    if peak <= 0:
        return column(
            [Scene(width, 8, []), paragraph(f"Hiding any one place does not lower the score of {label}.", width)]
        )
    ramp = Image(0, 14, 100, 8, colour_map(np.linspace(0, 1, 64)[None], "magma"), True)
    scale = Scene(
        width, 28, [ramp, Text(108, 18, f"0 to {100 * max(peak, LEAST_FALL):.3g} points", size=11, fill="muted")]
    )
    words = f"How far the score of {label} falls when that place is hidden."
    if peak < LEAST_FALL:
        words += f" No one place matters much: the most is {100 * peak:.2g} points."
    return column([scale, paragraph(words, width)])
