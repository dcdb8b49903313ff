"""Results for the whole picture that have a place in it: a class for each pixel, or one set of keypoints."""

import numpy as np

from workbench.views.prediction.heat import heat_key, heat_layer, photo_of
from workbench.views.prediction.overlays import FAINT_SCORE, SHADOW, WHITE, bones, mask_layer, outline_layer
from workbench.views.prediction.parts import Bar, Look, Photo, bar_list, class_colours, heading, page, percent
from workbench.views.scene import Circle, Group, Scene, column
from workbench.vision.resampling import resize
from workbench.vision.results import Keypoints, Segmentation

MOST_MASKS = 32


def draw_masks(prediction: Segmentation, look: Look) -> Scene:
    photo = photo_of(prediction, look, 400)
    shares = prediction.shares
    width = photo.room_beside(look.width)[2]
    things = [index for index, label, _ in shares if "background" not in label.lower()]
    colours = class_colours(things)
    classes = resize(prediction.classes, photo.resolution, "nearest")
    # The largest classes have a layer each, which the pointer can single out. The rest share one.
    layers = [[index] for index in things[:MOST_MASKS]] + [things[MOST_MASKS:]] * (len(things) > MOST_MASKS)
    overlay = [*heat_layer(prediction, photo, look), *photo.veil(prediction.placement.region)]
    explained = prediction.heat_class
    if explained is not None:
        overlay.append(outline_layer(photo, classes == explained, WHITE))
    for members in layers if prediction.heat is None else ():
        by_colour = {colour: [at for at in members if colours[at] == colour] for colour in map(colours.get, members)}
        masks = {colour: np.isin(classes, indices) for colour, indices in by_colour.items() if colour}
        overlay.append(
            Group([mask_layer(photo, masks, look.opacity)], key=f"class:{members[0]}", role="wb-found wb-inert")
        )
    bars = [
        Bar(label, percent(share), share, colours.get(at, "wire"), f"class:{at}", at == explained)
        for at, label, share in shares
    ]
    side = [heading("Classes", width, "share of the pixels"), bar_list(bars, width), *heat_key(prediction, width)]
    return page(photo, overlay, column(side), look.width)


def draw_keypoints(prediction: Keypoints, look: Look) -> Scene:
    photo = Photo.on_page(prediction.image, look, 400)
    points = prediction.points
    scores = prediction.scores
    width = photo.room_beside(look.width)[2]
    inside = np.asarray(((points >= 0) & (points <= prediction.image.shape[1::-1])).all(1))
    sure = inside if scores is None else inside & (scores >= FAINT_SCORE)
    joint, bone = class_colours([0, 1]).values()
    overlay = photo.veil(prediction.placement.region)
    overlay += bones(photo, points, sure, prediction.edges, bone)
    bars = []
    radius = 4.5 if len(points) <= 40 else 2
    for at, (label, (x, y)) in enumerate(zip(prediction.labels, points.tolist(), strict=True)):
        score = None if scores is None else float(scores[at])
        place = f"({x:.1f}, {y:.1f})"
        bars.append(Bar(label, place if score is None else percent(score), score, joint, f"point:{at}"))
        if inside[at]:
            fill, stroke = (joint, SHADOW) if sure[at] else (None, joint)
            dot = Circle(*photo.at((x, y)), radius, fill=fill, stroke=stroke)
            overlay.append(Group([dot], key=f"point:{at}", tip=f"{label}\nat {place}", role="wb-found"))
    outside = f"{(~inside).sum()} outside the picture" * (not inside.all())
    return page(
        photo, overlay, column([heading(f"{len(points):,} points", width, outside), bar_list(bars, width)]), look.width
    )
