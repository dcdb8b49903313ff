"""How each head but the detectors' is recognised, and what it reads."""

import numpy as np
import pytest

import workbench as wb
from tests.vision.made import answering, ending_in, grey, onnx_model, predict
from workbench.vision.heads import HEADS
from workbench.vision.results import UNSEEN


def classify(model, **options):
    return wb.Pipeline(model, backends=["reference"], **options)(grey())


@pytest.mark.parametrize(
    ("steps", "biases", "head", "expected"),
    [
        ([], [0.25, 0.75], "classes", [0.3775, 0.6225]),  # logits, though they could pass for probabilities
        ([], [1000, 1000 + np.log(3)], "classes", [0.25, 0.75]),
        ([], [np.inf, 0], "classes", [1, 0]),
        (["Softmax"], [0, np.log(1.5)], "classes", [0.4, 0.6]),
        (["LogSoftmax"], [0, np.log(1.5)], "classes", [0.4, 0.6]),
        (["Sigmoid"], [np.log(9), np.log(4), -30], "multi-label", [0.9, 0.8, 0]),
        (["Sigmoid"], [np.log(4)], "single-score", [0.2, 0.8]),
    ],
)
def test_the_last_operator_says_what_the_scores_are(steps, biases, head, expected):
    prediction = classify(ending_in(steps, len(biases), biases))
    assert prediction.head == head
    np.testing.assert_allclose(prediction.scores, expected, atol=1e-4)


def test_one_number_is_a_score_only_with_a_label_or_when_asked():
    model = ending_in([], 1, [0.5])
    assert "head='single-score'" in classify(model).notes[0]
    assert classify(model, labels=["dog"]).top() == [
        (1, "dog", pytest.approx(0.62246, 1e-4)),
        (0, "not dog", pytest.approx(0.37754, 1e-4)),
    ]
    assert classify(model, task="classification").best.class_index == 1


def test_a_prediction_prints_its_best_label_first_then_its_head_and_why():
    prediction = classify(
        ending_in(["Softmax"], 2, np.log([1, 3])),
        labels=["ant", "bee\x1b[31m"],
        preprocessing=wb.vision.Preprocessing(32),
    )
    first, *rest = str(prediction).splitlines()
    assert first.startswith("bee") and first.endswith("0.750") and "\x1b" not in str(prediction) + repr(prediction)
    assert rest[1:] == ["read by head 'classes': 'y' is made by a Softmax"]


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (lambda: ending_in([], 512), "head='classes' or head='embedding'"),
        (lambda: ending_in([], 196), "head='classes' or head='landmarks'"),
        (lambda: answering((1, 3, 64, 96), np.full((1, 1, 64, 96), 0.5, np.float32)), "head='mask' or head='depth'"),
    ],
)
def test_where_two_heads_fit_it_stops_and_names_them(model, options, tmp_path):
    pipeline = wb.Pipeline(model(), backends=["reference"])
    prepared = pipeline.preprocess(grey())  # quantizing and profiling need no head
    for stage in (
        lambda: pipeline(grey()),
        lambda: pipeline.decode(prepared, pipeline.run(prepared)),
        lambda: pipeline.save(tmp_path / "m.onnx"),
    ):
        with pytest.raises(wb.InputError, match=options):
            stage()
    for name in options.replace("head=", "").replace("'", "").split(" or "):
        assert pipeline.edit(head=name)(grey()).head == name


def test_numbers_that_look_like_coordinates_are_not_silently_classes():
    assert "task='keypoints'" in classify(ending_in([], 4, [120, 80, 140, 30])).notes[0]
    assert classify(ending_in([], 4, [12, -8, 4, 0])).notes == ()


def test_labels_or_a_name_settle_a_doubt():
    assert classify(ending_in([], 512), labels=list(map(str, range(512)))).head == "classes"
    assert classify(ending_in([], 512, name="logits")).head == "classes"
    assert classify(ending_in([], 100, name="landmark_logits")).head == "classes"
    assert classify(ending_in([], 512, name="embedding")).head == "embedding"
    assert classify(ending_in([], 196, np.linspace(0.2, 0.9, 196))).head == "landmarks"


def test_a_pooled_or_normalised_vector_is_an_embedding():
    convolve = ("Conv", "x w", "maps", {"strides": [16, 16]})
    weights = {"w": np.ones((64, 3, 16, 16), np.float32)}
    pooled = onnx_model(
        [convolve, ("GlobalAveragePool", "maps", "y", {})], {"x": (1, 3, 64, 128)}, ["y", "maps"], weights
    )
    found = classify(pooled, range=(0, 255))
    assert (found.vector.tolist(), found.patches.shape) == ([128 * 768] * 64, (4, 8, 64))
    unit = classify(ending_in(["LpNormalization"], 50, np.arange(50)))
    assert (unit.patches, np.linalg.norm(unit.vector)) == (None, pytest.approx(1))


@pytest.mark.parametrize("special", [0, 1, 5])
def test_tokens_lie_on_a_grid_that_is_not_square(special):
    tokens = np.arange(special + 2 * 3, dtype=np.float32)[None, :, None].repeat(64, 2)
    found = predict({"last_hidden_state": tokens}, size=(32, 48))
    np.testing.assert_array_equal(found.patches[..., 0], special + np.arange(6).reshape(2, 3))
    assert found.vector[0] == (0 if special else 2.5)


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
    mask = predict(forms[form], labels=["sky", "tree"])
    np.testing.assert_array_equal(mask.classes, np.broadcast_to(np.arange(400) >= 300, (200, 400)))
    assert mask.shares == ((0, "sky", 0.75), (1, "tree", 0.25))


def test_what_a_crop_hid_has_no_class_and_no_depth():
    mask = predict(np.ones((1, 1, 20, 20), np.float32), fit="crop", head="mask")
    assert mask.classes[0].tolist() == [UNSEEN] * 100 + [1] * 200 + [UNSEEN] * 100
    assert mask.lines() == ["foreground  100.0%"]
    depth = predict(np.full((1, 1, 20, 20), 7, np.float32), fit="crop")
    np.testing.assert_allclose(depth.map[0], [np.nan] * 100 + [7] * 200 + [np.nan] * 100, rtol=1e-6)


@pytest.mark.parametrize(
    ("last", "bias", "name", "head"),
    [
        ("Relu", 0.5, "y", "depth"),
        ("Identity", 30, "y", "depth"),
        ("Identity", -3, "y", "mask"),
        ("Sigmoid", 3, "y", "mask"),
        ("Sigmoid", 3, "disparity", "depth"),
    ],
)
def test_one_map_is_a_mask_or_depths(last, bias, name, head):
    weights = {"w": np.zeros((1, 3, 1, 1), np.float32), "b": np.float32([bias])}
    model = onnx_model([("Conv", "x w b", "t", {}), (last, "t", name, {})], {"x": (1, 3, 16, 24)}, [name], weights)
    assert classify(model).head == head


def test_keypoints_from_coordinates():
    for output in ([[0.25, 0.5, 1, 0]], [[[25, 50], [100, 0]]], [[[0.25, 0.5, 0.9], [1, 0, 0.8]]], [[-0.5, 0, 1, -1]]):
        np.testing.assert_allclose(predict(output, task="keypoints").points, [[100, 100], [400, 0]])
    body = predict(np.tile(np.float32([0.5, 0.25, 0.75]), (1, 1, 17, 1)))
    assert str(body).splitlines()[5].split() == ["left", "shoulder", "0.750", "at", "(100.0,", "100.0)"]
    assert ("right knee", "right ankle") in [(body.labels[a], body.labels[b]) for a, b in body.edges]


def test_a_face_mesh_has_three_numbers_for_each_point():
    mesh = np.tile(np.float32([25, 50, -3]), 468).reshape(1, 1, 1, -1)
    np.testing.assert_allclose(predict(mesh, [[9]]).points, [[100, 100]] * 468)


def test_keypoints_from_heat_maps_fall_between_cells():
    y, x = np.indices((25, 25)) + 0.5
    centres = np.array([[5.8, 12.25], [24.5, 0.5]] * 7)
    found = predict(np.float32([[0.8 * np.exp(-((x - cx) ** 2 + (y - cy) ** 2) / 8) for cx, cy in centres]]))
    np.testing.assert_allclose(found.points / (16, 8), centres, atol=0.05)
    np.testing.assert_allclose(found.scores, 0.8, atol=0.02)


def test_keypoints_from_scores_along_each_axis():
    across, down = np.zeros((1, 17, 200), np.float32), np.zeros((1, 17, 100), np.float32)
    across[..., 50], down[..., 75] = 0.9, 0.8
    found = predict(across, down, size=(50, 100))
    np.testing.assert_allclose([*found.points[3], found.scores[3]], [100, 150, 0.8])


@pytest.mark.parametrize("settings", [{"multiple": 32}, {"channels": "BGR", "range": (-1, 1)}, {"channels": "L"}])
def test_a_model_that_changes_nothing_returns_the_picture(rng, settings):
    image = rng.integers(0, 256, (21, 30, 3), np.uint8)
    model = onnx_model([("Identity", "x", "y", {})], {"x": (1, len(settings.get("channels", "RGB")), "h", "w")}, ["y"])
    picture = wb.Pipeline(model, **settings)(image)
    np.testing.assert_array_equal(picture.result, image, strict=True)
    np.testing.assert_array_equal(picture.before, image, strict=True)
    assert picture.notes == ()


def test_an_enlargement_is_compared_with_the_original_and_not_a_shrunken_copy(rng):
    image = rng.integers(0, 256, (60, 60, 3), np.uint8)
    np.testing.assert_array_equal(predict((1, 3, 60, 60), size=(20, 20), image=image).before, image)


def test_a_luma_model_keeps_the_colours_and_the_proportions():
    image = np.full((20, 40, 3), (150, 100, 50), np.uint8)  # luma 109
    picture = wb.Pipeline(answering((1, 1, 20, 20), np.full((1, 1, 60, 60), 119 / 255, np.float32)))(image)
    np.testing.assert_array_equal(picture.result, np.full((60, 120, 3), (160, 110, 60)))


def test_an_output_on_another_scale_is_noticed():
    picture = predict(np.full((1, 3, 100, 100), 0.6, np.float32), range=(0, 255))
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
    found = predict(np.float32(logits), size=(32, 64), labels=list(labels))
    assert (found.text, found.score) == (text, pytest.approx(0.7))
    assert found.characters[0].x == pytest.approx(400 * 1.5 / len(path))
    assert bool(found.notes) == (not labels)


def test_another_models_alphabet_is_refused():
    with pytest.raises(wb.InputError, match="9 classes but there are 3 labels"):
        predict((1, 10, 9), size=(32, 64), labels=list("abc"))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_any_outputs_give_a_prediction_or_a_reason(rng):
    """Each head that offers to read some outputs is made to, and most heads must get their turn."""
    fills = [rng.random, rng.standard_normal, np.zeros, lambda shape: rng.integers(0, 9, shape)]
    sides, read = [0, 1, 1, 2, 3, 4, 4, 5, 6, 7, 8, 8, 8, 8, 84], set()
    for _ in range(400):
        rows = rng.choice(sides)
        shapes = [
            (1, rows, *rng.choice(sides, rng.integers(3)))[rng.random() < 0.2 :] for _ in range(rng.integers(1, 5))
        ]
        values = [np.asarray(fills[rng.integers(4)](shape)) for shape in shapes]
        values = [value.astype(np.float32) if value.dtype.kind == "f" else value for value in values]
        side = int(rng.choice([8, 64]))
        pipeline = wb.Pipeline(answering((1, 3, side, side), *values), backends=["reference"])
        for head in pipeline.choice.fitting:
            try:
                assert str(pipeline.edit(head=head.name)(grey(5, 9)))
            except wb.InputError:
                continue
            read.add(head.name)
    assert len(read) > 0.5 * len(HEADS)


def test_a_backbones_stages_are_an_embedding_and_a_detectors_levels_are_not():
    stages = predict((1, 16, 32, 32), (1, 24, 16, 16), np.ones((1, 40, 8, 8), np.float32), size=(64, 64))
    assert (stages.vector.tolist(), stages.patches.shape) == ([1] * 40, (8, 8, 40))
    assert predict((1, 255, 8, 8), (1, 255, 4, 4), (1, 255, 16, 16), size=(128, 128)).head == ""


def test_a_vector_from_a_hidden_layers_activation_is_an_embedding():
    assert classify(ending_in(["HardSwish"], 1024)).head == "embedding"


@pytest.mark.parametrize(
    ("last", "biases", "label"),
    [("Identity", [0, 2, 1], "class 1"), ("Sigmoid", [0, 2, 1], "class 1"), ("Sigmoid", [-3, -2, -4], "background")],
)
def test_three_enlarged_maps_are_classes_and_not_colours(last, biases, label):
    nodes = [
        ("Conv", "x w b", "small", {"strides": [4, 4]}),
        ("Shape", "x", "sizes", {}),
        ("Resize", "small none none sizes", "large", {"mode": "linear"}),
        (last, "large", "y", {}),
    ]
    weights = {"w": np.zeros((3, 3, 4, 4), np.float32), "b": np.float32(biases), "none": np.float32([])}
    assert classify(onnx_model(nodes, {"x": (1, 3, 32, 48)}, ["y"], weights)).shares[0][1:] == (label, 1)


def test_a_probability_for_each_pixel_is_a_mask_though_it_is_flat():
    logits = np.full((20, 40), -9)
    logits[:, 30:] = 9
    mask = classify(ending_in(["Sigmoid"], logits.size, logits.ravel(), size=logits.shape))
    np.testing.assert_array_equal(mask.classes, np.broadcast_to(np.arange(400) >= 300, (200, 400)))


def test_keypoints_come_from_the_first_output_that_can_hold_them():
    maps, table = np.zeros((1, 2, 25, 25), np.float32), np.full((1, 1200, 2), 0.5, np.float32)
    assert len(predict(maps, table, task="keypoints").points) == 2
    assert len(predict(table, maps, task="keypoints").points) == 1200


def test_maps_named_logits_are_classes_though_a_network_may_be_so_wide():
    assert predict({"logits": (1, 128, 25, 25)}).head == "class-maps"
    assert predict({"y": (1, 128, 25, 25)}).head == "embedding"


def test_open_sides_get_the_size_that_the_graph_was_traced_at():
    model = onnx_model([("Add", "x grid", "y", {})], {"x": (1, 3, "h", "w")}, ["y"], {"grid": np.ones((320, 320), "f")})
    assert wb.Pipeline(model).preprocessing.size == (320, 320)


def test_a_list_of_many_softmaxes_is_no_classification():
    b = wb.Builder()
    scores = b.conv(b.input("x", (1, 3, 6, 6)), np.ones((2, 3, 1, 1)))
    by_anchor = b.softmax(b.reshape(scores, [1, 36, 2]), axis=-1)
    assert wb.Pipeline(b.build(b.reshape(by_anchor, [1, 72]))).task == "raw"
