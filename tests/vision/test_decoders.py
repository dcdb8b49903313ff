import numpy as np
import pytest

import workbench as wb
from tests.vision.made import raw_prediction
from workbench.vision.decoders import (
    DECODERS,
    decode_classes,
    decode_keypoints,
    decode_masks,
    decode_picture,
    decode_text,
)
from workbench.vision.results import UNSEEN


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ([[0.25, 0.75]], [0.25, 0.75]),
        ([[1000, 1000 + np.log(3)]], [0.25, 0.75]),
        ([[0, np.log(1.5)]], [0.4, 0.6]),
        ([[0.9, 0.8, 0, 0, 0]], [0.9, 0.8, 0, 0, 0]),
        ([[np.log(4)]], [0.2, 0.8]),
    ],
)
def test_softmax_only_where_it_is_needed(output, expected):
    np.testing.assert_allclose(decode_classes(raw_prediction(output)).scores, expected, atol=1e-4)


def test_a_classification_prints_its_best_label_first_and_its_doubts_last():
    prediction = decode_classes(raw_prediction([[0.25, 0.625, 0.125]], labels=["ant", "beetle"]))
    assert prediction.best == (1, "beetle", 0.625)
    assert str(prediction).splitlines() == [
        "beetle   0.625",
        "ant      0.250",
        "class 2  0.125",
        "note: the model has 3 classes but there are 2 labels; "
        "they are paired from the first, so the names may be wrong",
    ]


@pytest.mark.parametrize("form", ["NCHW", "NHWC", "indices", "chance", "logit"])
def test_masks_are_in_the_images_own_pixels(form):
    right = np.zeros((1, 20, 20), np.float32)
    right[..., 15:] = 1
    both = np.stack([1 - right, right], 1)
    forms = {
        "NCHW": both,
        "NHWC": both.transpose(0, 2, 3, 1),
        "indices": right.astype(int),
        "chance": right[None],
        "logit": 8 * right - 4,
    }
    mask = decode_masks(raw_prediction(forms[form], labels=["sky", "tree"]))
    np.testing.assert_array_equal(mask.classes, np.broadcast_to(np.arange(400) >= 300, (200, 400)))
    assert mask.shares == ((0, "sky", 0.75), (1, "tree", 0.25))


def test_what_a_crop_hid_has_no_class():
    mask = decode_masks(raw_prediction(np.ones((1, 1, 10, 10), np.float32), fit="crop"))
    assert mask.classes[0].tolist() == [UNSEEN] * 100 + [1] * 200 + [UNSEEN] * 100
    assert str(mask) == "foreground  100.0%"


def test_keypoints_from_coordinates():
    for output in ([[0.25, 0.5, 1, 0]], [[[25, 50], [100, 0]]], [[[0.25, 0.5, 0.9], [1, 0, 0.8]]]):
        np.testing.assert_allclose(decode_keypoints(raw_prediction(output)).points, [[100, 100], [400, 0]])
    body = decode_keypoints(raw_prediction(np.tile(np.float32([0.5, 0.25, 0.75]), (1, 1, 17, 1))))
    assert str(body).splitlines()[5].split() == ["left", "shoulder", "0.750", "at", "(100.0,", "100.0)"]
    assert ("right knee", "right ankle") in [(body.labels[a], body.labels[b]) for a, b in body.edges]


def test_keypoints_from_heat_maps_fall_between_cells():
    y, x = np.indices((25, 25)) + 0.5
    centres = np.array([[5.8, 12.25], [24.5, 0.5]])
    maps = np.float32([[0.8 * np.exp(-((x - cx) ** 2 + (y - cy) ** 2) / 8) for cx, cy in centres]])
    found = decode_keypoints(raw_prediction(maps))
    np.testing.assert_allclose(found.points / (16, 8), centres, atol=0.05)
    np.testing.assert_allclose(found.scores, 0.8, atol=0.02)


@pytest.mark.parametrize(
    "settings", [{"multiple": 32}, {"channels": "BGR", "range": (-1, 1), "layout": "NHWC"}, {"channels": "L"}]
)
def test_a_model_that_changes_nothing_returns_the_picture(rng, settings):
    image = rng.integers(0, 256, (21, 30, 3), np.uint8)
    tensor = raw_prediction(image=image, size=None, **settings).tensor
    picture = decode_picture(raw_prediction(tensor, image=image, size=None, **settings))
    np.testing.assert_array_equal(picture.result, image, strict=True)
    np.testing.assert_array_equal(picture.before, image, strict=True)
    assert picture.notes == ()


def test_a_luma_model_keeps_the_colours_and_the_proportions():
    image = np.full((20, 40, 3), (150, 100, 50), np.uint8)  # luma 109
    picture = decode_picture(raw_prediction(np.full((1, 1, 60, 60), 119 / 255), image=image, size=20, channels="L"))
    np.testing.assert_array_equal(picture.result, np.full((60, 120, 3), (160, 110, 60)))


def test_an_output_on_another_scale_is_noticed():
    picture = decode_picture(raw_prediction(np.full((1, 3, 100, 100), 0.6), range=(0, 255)))
    assert (picture.result == 153).all()
    assert "0..1" in picture.notes[0]


@pytest.mark.parametrize(
    ("path", "labels", "text"),
    [
        ([0, 1, 1, 0, 1, 2, 2, 0, 3, 1], "ab", "aab a"),
        ([0, 1, 1, 0, 1, 2, 2, 0, 3, 1], "abc", "aabca"),
        ([3, 0, 0, 3, 0, 1, 3, 3, 2, 3], "abc", "aabc"),
        ([0, 1, 0, 3], "", "<1><3>"),
    ],
)
def test_ctc_merges_repeats_and_then_drops_blanks(path, labels, text):
    logits = np.log(np.eye(4)[path] * 0.6 + 0.1)[None] + 3
    found = decode_text(raw_prediction(logits, labels=labels))
    assert (found.text, found.score) == (text, pytest.approx(0.7))
    assert found.characters[0].x == pytest.approx(400 * 1.5 / len(path))
    assert bool(found.notes) == (not labels)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("task", DECODERS)
def test_any_outputs_give_a_prediction_or_a_reason(rng, task):
    fills = [rng.random, rng.standard_normal, np.zeros, lambda s: rng.integers(0, 9, s), lambda s: np.full(s, np.nan)]
    decoded = 0
    for _ in range(300):
        shapes = [
            (1, *rng.choice([0, 1, 1, 2, 3, 4, 4, 6, 7, 8, 8, 8], rng.integers(4))) for _ in range(rng.integers(1, 5))
        ]
        values = [fills[rng.integers(5)](shape[rng.random() < 0.2 :]) for shape in shapes]
        try:
            prediction = DECODERS[task](raw_prediction(*map(np.asarray, values), image=(5, 9), size=8))
        except wb.InputError:
            continue
        decoded += bool(str(prediction))
    assert decoded
