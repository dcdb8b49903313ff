"""The same two objects in each format, on a 400 x 200 picture."""

import numpy as np
import pytest

import workbench as wb
from tests.vision.made import raw_prediction
from workbench.vision import Detections
from workbench.vision.boxes import decode_boxes

CAT, DOG = [0.1, 0.2, 0.5, 0.6], [0.5, 0.5, 1.2, 0.9]
LABELS = ("cat", "dog")


def assert_found_both(raw):
    found = decode_boxes(raw)
    assert [box.label for box in found.boxes] == ["dog", "cat"]
    np.testing.assert_allclose([box.score for box in found.boxes], [0.9, 0.72], atol=1e-6)
    np.testing.assert_allclose(
        [box.corners for box in found.boxes], [[200, 100, 400, 180], [40, 40, 200, 120]], atol=1e-3
    )


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (2, 0, 3, 1)])
def test_tflites_four_tensors(order):
    boxes = np.float32([[CAT, DOG, [9, 9, 0, 0]]])[..., [1, 0, 3, 2]]
    tensors = [boxes, [[0, 1, 7.5]], [[0.72, 0.9, 55]], [2]]
    assert_found_both(raw_prediction(*(tensors[index] for index in order), labels=LABELS))


@pytest.mark.parametrize("labels", [LABELS, ("background", *LABELS)])
def test_detection_output_rows_end_at_minus_one(labels):
    rows = [[0, 1, 0.72, *CAT], [0, 2, 0.9, *DOG], [-1, 0, 0, 0, 0, 0, 0], [0, 1, 0.99, 0, 0, 1, 1]]
    assert_found_both(raw_prediction([[rows]], labels=labels))


def test_scores_and_boxes_in_either_order_and_unit():
    boxes, with_background = np.float32([[CAT, CAT, DOG]]), [[[0.2, 0.72, 0.08], [0.4, 0.6, 0], [0.1, 0, 0.9]]]
    assert_found_both(raw_prediction(with_background, boxes, labels=LABELS))
    assert_found_both(raw_prediction(boxes * 100, [[[0.72, 0.6, 0], [0, 0, 0.9]]], labels=LABELS))
    assert_found_both(raw_prediction(boxes[0, 1:] * 100, np.array([0, 1]), [0.72, 0.9], labels=LABELS))


def test_scores_of_four_classes_are_not_taken_for_the_boxes():
    scores = [[[0.72, 0.1, 0, 0], [0.2, 0.9, 0, 0]]]
    assert_found_both(raw_prediction(scores, [[CAT, DOG]], labels=(*LABELS, "c", "d")))


def test_yolo_versions():
    anchors = np.zeros((1, 30, 7), np.float32)
    anchors[0, :3] = [[30, 40, 40, 40, 0.8, 0.9, 0.1], [31, 40, 40, 40, 0.7, 0.9, 0], [85, 70, 70, 40, 1, 0, 0.9]]
    assert_found_both(raw_prediction(anchors, labels=LABELS))
    eight = np.concatenate([anchors[..., :4], anchors[..., 5:] * anchors[..., 4:5]], -1).transpose(0, 2, 1)
    assert_found_both(raw_prediction(eight, labels=LABELS))
    assert_found_both(raw_prediction([[[10, 20, 50, 60, 0.72, 0], [50, 50, 120, 90, 0.9, 1]]], labels=LABELS))


def test_a_letterbox_is_undone():
    """The picture fills rows 25 to 75 of the input."""
    [box] = Detections.of(raw_prediction(fit="letterbox"), [[0.1, 0.3, 0.5, 0.9]], [1]).boxes
    np.testing.assert_allclose(box.corners, (40, 20, 200, 200))


def test_thresholds_change_without_another_run():
    """The first two overlap by 0.4 / 0.6. The third is the first again, in another class."""
    corners = [[0, 0, 0.5, 1], [0.1, 0, 0.6, 1], [0, 0, 0.5, 1]]
    found = Detections.of(raw_prediction(), corners, [0.875, 0.75, 0.25], [0, 0, 1])

    def scores(**thresholds):
        return [box.score for box in found.with_thresholds(**thresholds).boxes]

    assert scores() == scores(max_overlap=0.66) == [0.875]
    assert scores(max_overlap=0.67) == [0.875, 0.75]
    assert scores(min_score=0.25) == [0.875, 0.25]
    assert str(found) == "class 0  0.875  from (0, 0) to (200, 200)"
    with pytest.raises(wb.InputError, match="min_score"):
        scores(min_score=50)


@pytest.mark.parametrize(
    "values",
    [
        [np.zeros((1, 0, 4)), np.zeros((1, 0, 3))],
        [np.zeros((0, 4)), np.zeros(0), np.zeros(0)],
        [np.zeros((1, 5, 4)), np.zeros((1, 5)), np.zeros((1, 5)), [0]],
        [-np.ones((1, 1, 5, 7))],
        [np.zeros((1, 0, 6))],
    ],
)
def test_finding_nothing_is_ordinary(values):
    assert str(decode_boxes(raw_prediction(*values))).startswith("nothing found")


def test_what_only_looks_like_boxes_is_refused(rng):
    with pytest.raises(wb.InputError, match="offsets from anchors"):
        decode_boxes(raw_prediction(rng.normal(size=(1, 50, 4)), rng.random((1, 50, 2))))
    with pytest.raises(wb.InputError, match="between 0 and 1"):  # a pose model: keypoints follow the score
        decode_boxes(raw_prediction(rng.random((1, 56, 200)) * 100))
