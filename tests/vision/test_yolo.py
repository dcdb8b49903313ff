"""YOLO's tables in many shapes, with the library's metadata, with only labels, and with neither."""

import numpy as np
import pytest

import workbench as wb
from tests.vision.made import answering, grey, onnx_model, ultralytics

CORNERS = np.array([0.25, 0.25, 0.75, 0.5])  # of the one object, which is of the last class
CENTRE_AND_SIZE = np.array([0.5, 0.375, 0.5, 0.25])
KINDS = ["detect", "segment", "pose", "obb"]
HELP = ["metadata", "labels", "labels from 1", "nothing"]


def extras(rng, kind, count, unit, point_size=3):
    if kind == "pose":
        points = rng.random((count, 6, point_size))
        points[..., :2] *= unit
        return points.reshape(count, -1)
    if kind == "obb":
        return np.vstack([[0], rng.uniform(-0.7, 2.3, (count - 1, 1))])
    return rng.normal(size=(count, 32 if kind == "segment" else 0))


def anchors(rng, size, classes, unit):
    count = sum(size[0] * size[1] // stride**2 for stride in (8, 16, 32))
    centres, sides = rng.uniform(0.1, 0.9, (count, 2)), rng.uniform(0.03, 0.1, (count, 2))
    table = np.hstack([centres * unit, sides * unit, rng.uniform(0, 1e-3, (count, classes))])
    table[0, :4] = CENTRE_AND_SIZE * np.tile(unit, 2)
    table[0, -1] = 0.9
    return table


def read(table, size, kind, classes, given, point_size=3):
    outputs = [np.float32(table)[None]]
    if kind == "segment":
        outputs.insert(0, (1, 32, size[0] // 4, size[1] // 4))
    recorded = ultralytics(kind, classes, imgsz=str(list(size)), kpt_shape=f"[6, {point_size}]")
    model = answering((1, 3, *size), *outputs, properties=recorded if given == "metadata" else None)
    names = [f"c{index}" for index in range(classes)]
    labels = {"labels": names, "labels from 1": ["", *names]}.get(given)
    [box] = wb.Pipeline(model, labels=labels, backends=["reference"])(grey(*size)).boxes
    assert (box.class_index, box.score) == (classes - 1, pytest.approx(0.9))
    assert box.label == (f"class {classes - 1}" if given == "nothing" else names[-1])
    np.testing.assert_allclose(box.corners, CORNERS * np.tile(size[::-1], 2), atol=1e-3)
    has = {"segment": box.mask, "pose": box.points, "obb": box.angle}
    assert {name for name, value in has.items() if value is not None} == {kind} - {"detect"}
    return box


@pytest.mark.parametrize("given", HELP)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("size", "classes"), [((32, 32), 2), ((64, 64), 80), ((128, 192), 1)])
def test_a_table_of_anchors(rng, size, classes, kind, given):
    for unit in size[::-1], (1, 1):
        table = anchors(rng, size, classes, unit)
        table = np.hstack([table, extras(rng, kind, len(table), unit)])
        read(table.T, size, kind, classes, given)
        if len(table) != table.shape[1]:
            read(table, size, kind, classes, given)


@pytest.mark.parametrize("given", HELP)
def test_twelve_columns_may_be_six_points_with_no_scores(rng, given):
    table = anchors(rng, (64, 64), 2, (64, 64))
    table = np.hstack([table, extras(rng, "pose", len(table), 64, point_size=2)])
    box = read(table.T, (64, 64), "pose", 2, given, point_size=2)
    np.testing.assert_allclose(box.points.ravel(), table[0, 6:], atol=1e-4)


@pytest.mark.parametrize("given", HELP)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("count", [1, 5, 300])
def test_a_table_of_objects(rng, count, kind, given):
    size = (192, 320)  # whose grids of strides 16 and 32 have 300 cells
    rows = np.hstack([np.zeros((count, 6)), extras(rng, kind, count, size[::-1])])
    rows[0, :6] = *(CENTRE_AND_SIZE if kind == "obb" else CORNERS) * np.tile(size[::-1], 2), 0.9, 1
    read(rows, size, kind, 2, given)


def test_one_row_of_yolov7s_is_not_seven_classes():
    model = answering((1, 3, 64, 64), np.float32([[0, 16, 16, 48, 32, 3, 0.9]]))
    assert wb.Pipeline(model).head == "yolov7-rows"


def test_scores_for_each_anchor_beside_their_boxes_are_no_table():
    boxes = np.tile(np.float32([16, 16, 48, 32]), (1, 84, 1))
    assert wb.Pipeline(answering((1, 3, 64, 64), boxes, (1, 84, 20))).head == "scored-boxes"


def test_rtdetr_without_its_metadata_is_known_by_its_attention():
    nodes = [
        ("GridSample", "x grid", "sampled", {}),
        ("Reshape", "sampled flat", "all", {}),
        ("TopK", "all k", "best order", {}),
        ("Reshape", "best rows", "y", {}),
    ]
    weights = {"grid": np.zeros((1, 30, 20, 2), np.float32), "k": np.int64([1800])}
    weights |= {"flat": np.int64([-1]), "rows": np.int64([1, 300, 6])}
    assert wb.Pipeline(onnx_model(nodes, {"x": (1, 3, 64, 64)}, ["y"], weights)).head == "ultralytics-rtdetr"


def test_the_metadata_tells_a_short_table_of_anchors_from_objects():
    table = np.zeros((1, 50, 7), np.float32)
    table[0, 7] = 32, 24, 32, 16, 0.9, 0, 1
    recorded = {"stride": "32", "names": "['a', 'b']"}
    assert wb.Pipeline(answering((1, 3, 64, 64), table, properties=recorded)).head == "yolov5"
    without_objectness = np.delete(table, 4, axis=2).transpose(0, 2, 1)
    model = answering((1, 3, 64, 64), without_objectness, properties=ultralytics("detect", 2))
    assert wb.Pipeline(model).head == "yolo"
