"""`prediction.annotated()`. The picture is grey, 400 wide and 200 high, and the input is stretched over it."""

from dataclasses import replace

import numpy as np
import pytest

from tests.vision.made import raw_prediction
from workbench import vision
from workbench.vision.results.masks import Masks

RIGHT_HALF = np.array([[0] * 50 + [1] * 50] * 100)
KINDS = {
    "raw": lambda raw: raw,
    "classes": lambda raw: vision.Classification.of(raw, [0.2, 0.8]),
    "boxes": lambda raw: vision.Detections.of(raw, [[0.25, 0.25, 0.75, 0.75]], [0.9]),
    "turned": lambda raw: vision.Detections.of(raw, [[0.25, 0.25, 0.75, 0.75]], [0.9], angles=[0.5]),
    "segments": lambda raw: vision.Segmentation.of(raw, RIGHT_HALF),
    "points": lambda raw: vision.Keypoints.of(raw, [[0.2, 0.2], [0.6, 0.7]], edges=[(0, 1)]),
    "depth": lambda raw: vision.Depth.of(raw, RIGHT_HALF),
    "embedding": lambda raw: vision.Embedding.of(raw, [1, 2]),
    "patches": lambda raw: vision.Embedding.of(raw, [1, 2], np.arange(32).reshape(2, 2, 8)),
    "picture": lambda raw: vision.Picture.of(raw, np.zeros((200, 200, 3))),
    "text": lambda raw: vision.Text.of(raw, [("$", 1, 0.2), ("語", 1, 0.4), ("$", 1, 0.6)]),
    "custom": lambda raw: vision.Custom.of(raw, "a\nb"),
    "heat": lambda raw: replace(raw, heat=np.ones(raw.image.shape[:2], np.float32)),
}


def raw(image=(200, 400), **settings):
    return raw_prediction([1.0], image=image, labels=("background", "cat"), **{"fit": "stretch"} | settings)


def changed(prediction):
    return (prediction.annotated() != 128).any(2)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_is_drawn_on_a_copy_of_any_size(kind):
    for size, fit in ((200, 400), "stretch"), ((333, 101), "crop"), ((28, 29), "letterbox"), ((1, 1), "stretch"):
        prediction = KINDS[kind](raw(size, fit=fit))
        drawn = prediction.annotated()
        assert (drawn.shape, drawn.dtype, drawn.flags.writeable) == ((*size, 3), np.uint8, True)
        assert (drawn != 128).any() or size == (1, 1)
        assert (prediction.image == 128).all()


def test_a_box_is_drawn_on_its_edges_and_nothing_found_changes_nothing():
    boxes = KINDS["boxes"](raw())
    drawn = changed(boxes)
    assert drawn[50:150, [100, 299]].all() and drawn[149, 100:300].all()
    assert not drawn[55:145, 105:295].any() and not drawn[155:].any() and not drawn[:, :95].any()
    assert not changed(boxes.with_thresholds(0.95)).any()


def test_a_class_keeps_its_colour_from_frame_to_frame():
    def colours(scores):
        found = vision.Detections.of(raw(), [[0.1, 0.5, 0.4, 0.9], [0.6, 0.5, 0.9, 0.9]], scores, [0, 1])
        return found.annotated()[140, [40, 240]].tolist()

    first, second = colours([0.9, 0.8])
    assert first != second
    assert colours([0.8, 0.9]) == [first, second]


def test_masks_tint_their_own_pixels():
    drawn = changed(KINDS["segments"](raw()))
    assert drawn[:, 200:].all() and not drawn[40:, :200].any()
    masks = Masks(RIGHT_HALF[None] - np.float32(0.5), np.array([0]), cut="after")
    drawn = changed(vision.Detections.of(raw(), [[0.25, 0.25, 0.75, 0.75]], [0.9], masks=masks))
    assert drawn[55:145, 202:295].all() and not drawn[55:145, 105:198].any() and not drawn[:, 305:].any()


@pytest.mark.parametrize("kind", ["segments", "depth", "patches", "picture"])
def test_what_was_cropped_away_gets_no_result(kind):
    drawn = changed(KINDS[kind](raw(fit="crop", crop_fraction=1)))
    assert drawn[60:, 210:295].all() and not drawn[60:, 302:].any() and not drawn[60:, :98].any()
