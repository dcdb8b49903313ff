"""The same two objects in each layout, on a 400 x 200 picture; and how the layouts are told apart."""

import pickle

import numpy as np
import pytest

import workbench as wb
from tests.vision.made import answering, grey, onnx_model, predict, raw_prediction, ultralytics
from workbench.vision import Detections

CAT, DOG = [0.1, 0.2, 0.5, 0.6], [0.5, 0.5, 1.2, 0.9]
LABELS = ("cat", "dog")
SIDE, CELLS = 320, 2100


def assert_found_both(found, head):
    assert (found.head, [box.label for box in found.boxes]) == (head, ["dog", "cat"])
    np.testing.assert_allclose([box.score for box in found.boxes], [0.9, 0.72], atol=1e-6)
    np.testing.assert_allclose(
        [box.corners for box in found.boxes], [[200, 100, 400, 180], [40, 40, 200, 120]], atol=1e-3
    )


def centres(*boxes):
    corners = np.float32(boxes)
    return np.hstack([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]])


def anchors(count=CELLS, unit=SIDE, objectness=False):
    """A table with a row for each anchor. The cat is found twice."""
    scores = [[0.8, 0.9, 0.1], [0.7, 0.9, 0], [1, 0, 0.9]] if objectness else [[0.72, 0], [0.63, 0], [0, 0.9]]
    table = np.zeros((1, count, 4 + len(scores[0])), np.float32)
    table[0, :3] = np.hstack([centres(CAT, CAT, DOG) * unit, scores])
    return table


def detect(*outputs, **options):
    return predict(*outputs, **{"size": (SIDE, SIDE), "labels": LABELS, "fit": "stretch"} | options)


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (2, 0, 3, 1)])
def test_tflites_four_tensors(order):
    boxes = np.float32([[CAT, DOG, [9, 9, 0, 0]]])[..., [1, 0, 3, 2]]
    tensors = [boxes, [[0, 1, 7.5]], [[0.72, 0.9, 55]], [2]]
    assert_found_both(detect(*(tensors[index] for index in order)), "tflite-detection")


@pytest.mark.parametrize("labels", [LABELS, ("", *LABELS), ("background", *LABELS)])
def test_labels_line_up_whether_a_head_counts_from_0_or_from_1(labels):
    rows = [[0, 1, 0.72, *CAT], [0, 2, 0.9, *DOG], [-1, 0, 0, 0, 0, 0, 0], [0, 1, 0.99, 0, 0, 1, 1]]
    assert_found_both(detect([[rows]], labels=labels), "detection-output")
    boxes = np.float32([[CAT, DOG]])[..., [1, 0, 3, 2]]
    assert_found_both(detect(boxes, [[0, 1]], [[0.72, 0.9]], [2], labels=labels), "tflite-detection")
    named = {
        "detection_scores": [[0.72, 0.9]],
        "detection_boxes": boxes,
        "num_detections": [2],
        "detection_classes": [[1, 2]],
    }
    assert_found_both(detect(named, labels=labels), "tensorflow-detection")


def test_a_class_beyond_the_labels_is_an_error():
    with pytest.raises(wb.InputError, match="found class 5, but the labels end at class 1"):
        detect([[[*CAT, 0.9, 5]] * 2])


def test_scores_and_boxes_in_either_order_and_unit():
    boxes, with_background = np.float32([[CAT, CAT, DOG]]), [[[0.2, 0.72, 0.08], [0.4, 0.6, 0], [0.1, 0, 0.9]]]
    assert_found_both(detect(with_background, boxes), "scored-boxes")
    assert_found_both(detect(boxes * SIDE, [[[0.72, 0.6, 0], [0, 0, 0.9]]]), "scored-boxes")
    assert_found_both(detect(boxes[0, 1:] * SIDE, np.array([0, 1]), [0.72, 0.9]), "box-lists")


@pytest.mark.parametrize("shape", [(2,), (1, 2), (1, 2, 1)])
def test_lists_of_scores_and_classes_may_have_axes_of_one(shape):
    scores, classes = np.float32([0.72, 0.9]).reshape(shape), np.arange(2).reshape(shape)
    assert_found_both(detect([[CAT, DOG]], scores, classes), "box-lists")
    assert len(detect([[CAT, DOG]], scores, labels=None).boxes) == 2


def test_an_objectness_is_high_wherever_a_class_is():
    assert detect(anchors(objectness=True), labels=None).head == "yolov5"
    assert detect(anchors(), labels=None).head == "yolo"


def test_scores_of_four_classes_are_not_taken_for_the_boxes():
    scores = [[[0.72, 0.1, 0, 0], [0.2, 0.9, 0, 0]]]
    assert_found_both(detect(scores, [[CAT, DOG]], labels=(*LABELS, "c", "d")), "scored-boxes")


@pytest.mark.parametrize("unit", [SIDE, 1])
@pytest.mark.parametrize("axes", [(0, 1, 2), (0, 2, 1)])
def test_yolo_in_either_orientation_and_unit(axes, unit):
    assert_found_both(detect(anchors(unit=unit).transpose(axes)), "yolo")
    assert_found_both(detect(anchors(unit=unit).transpose(axes), properties=ultralytics("detect", 2)), "yolo")
    assert_found_both(detect(anchors(3 * CELLS, unit, objectness=True).transpose(axes)), "yolov5")


@pytest.mark.parametrize("count", [2, 3, 300])
def test_zero_rows_after_the_objects_say_nothing_of_the_unit(count):
    rows = np.zeros((1, count, 6), np.float32)
    rows[0, :2] = [[*np.multiply(CAT, SIDE), 0.72, 0], [*np.multiply(DOG, SIDE), 0.9, 1]]
    assert_found_both(detect(rows), "yolo-rows")


def joined(*parts):
    """A table whose parts are joined along the second axis, each after the operator named with it."""
    nodes = [(op, f"w{at}x", f"p{at}", {}) for at, (op, _) in enumerate(parts)]
    nodes[:0] = [("Add", f"w{at} nothing", f"w{at}x", {}) for at in range(len(parts))]
    nodes[:0] = [("ReduceMean", "x", "mean", {"keepdims": 0}), ("Mul", "mean zero", "nothing", {})]
    nodes.append(("Concat", " ".join(f"p{at}" for at in range(len(parts))), "y", {"axis": 1}))
    weights = {f"w{at}": np.full((1, width, CELLS), -9, np.float32) for at, (_, width) in enumerate(parts)}
    return onnx_model(nodes, {"x": (1, 3, SIDE, SIDE)}, ["y"], weights | {"zero": np.float32(0)})


@pytest.mark.parametrize(
    ("parts", "head"),
    [
        ([("Abs", 4), ("Sigmoid", 52)], "yolo"),
        ([("Abs", 4), ("Sigmoid", 1), ("Abs", 51)], "yolo-pose"),
        ([("Abs", 4), ("Sigmoid", 15), ("Abs", 1)], "yolo-obb"),
        ([("Abs", 4), ("Sigmoid", 1), ("Sigmoid", 51)], "yolov5"),
        ([("Abs", 2), ("Exp", 2), ("Sigmoid", 1), ("Sigmoid", 51)], "yolox"),
    ],
)
def test_without_metadata_the_graph_shows_which_columns_are_scores(parts, head):
    assert wb.Pipeline(joined(*parts)).head == head


def after_suppression(table):
    """A model that gives the first row of `table`, by way of a NonMaxSuppression."""
    nodes = [
        ("ReduceMean", "x", "mean", {"keepdims": 0}),
        ("Mul", "mean zero", "nothing", {}),
        ("Add", "stored nothing", "scores", {}),
        ("NonMaxSuppression", "boxes scores most", "kept", {}),
        ("Gather", "kept two", "index", {"axis": 1}),
        ("Gather", "table index", "y", {}),
    ]
    weights = {"zero": np.float32(0), "stored": np.float32([[[0.9]]]), "boxes": np.float32([[CAT]])}
    weights |= {"most": np.int64([9]), "two": np.int64(2), "table": np.float32(table)}
    return wb.Pipeline(
        onnx_model(nodes, {"x": (1, 3, SIDE, SIDE)}, ["y"], weights), fit="stretch", backends=["reference"]
    )


@pytest.mark.parametrize(("row", "head"), [([0, *CAT, 16, 0.9], "yolov7-rows"), ([*CAT, 0.9, 16], "yolo-rows")])
def test_a_row_after_suppression_is_a_box_and_never_class_scores(row, head):
    found = after_suppression([row])(grey())
    assert (found.head, found.boxes) == (
        head,
        ((16, "class 16", pytest.approx(0.9), pytest.approx((40, 40, 200, 120))),),
    )
    assert "NonMaxSuppression" in found.evidence


def test_older_rtdetr_has_a_score_for_each_class_and_is_stretched():
    rows = np.full((1, 300, 6), 0.01, np.float32)
    rows[0, :2] = np.hstack([centres(CAT, DOG), [[0.72, 0.02], [0.02, 0.9]]])
    assert_found_both(
        predict(rows, size=(SIDE, SIDE), labels=LABELS, properties=ultralytics("detect", 2)), "ultralytics-rtdetr"
    )


def test_detrs_values_show_whether_it_has_a_softmax():
    boxes = np.tile(centres(CAT, DOG), (1, 10, 1))
    sigmoids, softmaxes = np.full((1, 20, 2), -6, np.float32), np.tile(np.float32([-9, -9, 5]), (1, 20, 1))
    sigmoids[0, 0, 0], sigmoids[0, 1, 1] = np.log(72 / 28), np.log(9)
    softmaxes[0, :2] = np.log([[0.72, 0.08, 0.2], [0.05, 0.9, 0.05]])
    assert_found_both(detect(boxes, sigmoids), "detr-sigmoid")
    assert_found_both(detect(softmaxes, boxes), "detr")
    with pytest.raises(wb.InputError, match="head='detr' or head='detr-sigmoid'"):
        detect(boxes, np.tile(np.float32([5, -9, -9]), (1, 20, 1)))


@pytest.mark.parametrize("given", [{}, {"orig_target_sizes": np.int64([[640, 640]])}])
def test_the_input_of_picture_sizes_is_filled_in(given):
    nodes = [
        ("Cast", "orig_target_sizes", "size", {"to": 1}),
        ("Concat", "size size", "scale", {"axis": 1}),
        ("Mul", "fractions scale", "boxes", {}),
        ("Identity", "l", "labels", {}),
        ("Identity", "s", "scores", {}),
    ]
    inputs = {"orig_target_sizes": (np.int64, ("n", 2)), "images": ("n", 3, SIDE, SIDE)}
    weights = {"fractions": np.float32([[CAT, DOG]]), "l": np.int64([[0, 1]]), "s": np.float32([[0.72, 0.9]])}
    found = wb.Pipeline(onnx_model(nodes, inputs, ["labels", "boxes", "scores"], weights), labels=LABELS, inputs=given)(
        grey()
    )
    assert_found_both(found, "rtdetr")
    assert found.feeds["orig_target_sizes"].tolist() == ([[640, 640]] if given else [[400, 200]])


def test_paddles_rows_are_in_the_pictures_pixels():
    rows = np.float32([[0, 0.72, 40, 40, 200, 120], [1, 0.9, 200, 100, 480, 180], [-1, 0, 0, 0, 0, 0]])
    model = answering({"im_shape": (1, 2), "image": (1, 3, SIDE, SIDE), "scale_factor": (1, 2)}, rows, np.int32([2]))
    found = wb.Pipeline(model, labels=LABELS)(grey())
    assert_found_both(found, "paddle-detection")
    np.testing.assert_allclose([found.feeds["im_shape"], found.feeds["scale_factor"]], [[[320, 320]], [[1.6, 0.8]]])


def test_a_small_mask_covers_its_own_box():
    masks = np.zeros((1, 2, 28, 28), np.float32)
    masks[0, 0, :, :14] = 1
    dets = np.float32([[[*np.multiply(CAT, SIDE), 0.72], [*np.multiply(DOG, SIDE), 0.9]]])
    found = detect({"dets": dets, "labels": np.int64([[0, 1]]), "masks": masks})
    assert_found_both(found, "mmdeploy")
    expected = np.zeros((200, 400), bool)
    expected[41:120, 41:120] = True
    cat = pickle.loads(pickle.dumps(found)).boxes[1].mask
    assert cat[expected].all() and cat.sum() <= 81 * 81


def test_a_letterbox_is_undone():
    """The picture fills rows 25 to 75 of the input."""
    [box] = Detections.of(raw_prediction(fit="letterbox"), [[0.1, 0.3, 0.5, 0.9]], [1]).boxes
    _, _, _, corners = box
    np.testing.assert_allclose(corners, (40, 20, 200, 200))
    assert (box.mask, box.points, box.angle) == (None, None, None)


def test_a_turned_box_follows_a_stretch():
    """A side of 20 by 20 in the input, along the diagonal, is 80 by 40 in the picture."""
    half = np.sqrt(2) / 10
    [box] = Detections.of(raw_prediction(), [[0.5 - half, 0.49, 0.5 + half, 0.51]], [1], angles=[np.pi / 4]).boxes
    assert box.angle == pytest.approx(np.arctan(0.5))
    np.testing.assert_allclose(box.outline[1] - box.outline[0], (80, 40))


def test_turned_boxes_that_only_cross_both_stay():
    corners = [[0.1, 0.48, 0.9, 0.52]] * 3
    found = Detections.of(raw_prediction(image=(100, 100)), corners, [0.9, 0.8, 0.7], angles=[0.5, 0.51, -0.5])
    assert [box.angle for box in found.boxes] == [0.5, -0.5]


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
        [(1, 0, 4), (1, 0, 3)],
        [(0, 4), (0,), (0,)],
        [(1, 5, 4), (1, 5), (1, 5), (1,)],
        [-np.ones((1, 1, 5, 7), np.float32)],
        [(1, 0, 6)],
        [(1, 84, CELLS)],
    ],
)
def test_finding_nothing_is_ordinary(values):
    assert str(detect(*values, labels=None)).startswith("nothing found")


def test_what_only_looks_like_boxes_is_left_raw_or_refused(rng):
    offsets = rng.normal(size=(1, 50, 4)).astype(np.float32), rng.random((1, 50, 2), np.float32)
    assert "offsets from anchors" in detect(*offsets).notes[-1]
    with pytest.raises(wb.InputError, match=r"(?s)offsets from anchors.*float32\[1,50,4\]"):
        detect(*offsets, task="detection")
