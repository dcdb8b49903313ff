"""A classification: the likeliest classes as bars, and a heat map of the evidence for one."""

from workbench.views.prediction.heat import heat_key, heat_layer, photo_of
from workbench.views.prediction.parts import Bar, Look, bar_list, heading, page, percent
from workbench.views.scene import Scene, column
from workbench.vision.results import Classification


def draw_classes(prediction: Classification, look: Look) -> Scene:
    photo = photo_of(prediction, look, 320, list_first=True)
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
    side = [heading("Likeliest classes", width, aside), bar_list(bars, width, len(bars)), *heat_key(prediction, width)]
    overlay = [*heat_layer(prediction, photo, look), *photo.veil(prediction.placement.region)]
    return page(photo, overlay, column(side), look.width)
