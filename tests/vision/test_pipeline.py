import pickle
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import workbench as wb
from tests.vision.made import answering, ending_in, onnx_model
from workbench.graph.metadata import ImageHints, Metadata
from workbench.vision import Custom, Detections, Prediction, Preprocessing

GREY = np.full((30, 50, 3), 100, np.uint8)


def colour_classifier(**options):
    """Its logits are the mean red, green and blue, times ten."""
    nodes = [("ReduceMean", "x", "mean", {"axes": [2, 3], "keepdims": 0}), ("Mul", "mean ten", "y", {})]
    return onnx_model(nodes, {"x": ["n", 3, 32, 32]}, ["y"], {"ten": np.float32(10)}, **options)


@pytest.mark.parametrize(
    ("input_shape", "outputs", "task"),
    [
        ((1, 3, 224, 224), [(1, 1000, 1, 1)], "classification"),
        ((1, 300, 300, 3), [(1, 10, 4), (1, 10), (1, 10), (1,)], "detection"),
        ((1, 3, 300, 300), [(1, 1, 200, 7)], "detection"),
        ((1, 3, 240, 320), [(1, 4420, 2), (1, 4420, 4)], "detection"),
        ((1, 3, 320, 320), [(1, 6300, 85), (1, 3, 40, 40, 85)], "detection"),
        ((1, 3, 640, 640), [(1, 84, 8400)], "detection"),
        ((1, 257, 257, 3), [(1, 257, 257, 21)], "segmentation"),
        ((1, 3, 256, 192), [(1, 17, 64, 48)], "keypoints"),
        ((1, 192, 192, 3), [(1, 1, 17, 3)], "keypoints"),
        ((1, 32, 32, 1), [(1, 1, 96, 96)], "image"),
        ((1, 3, 48, 320), [(1, 40, 97)], "text"),
        ((1, 3, 48, 320), [(1, 40, 315)], "text"),
        ((1, 3, 352, 352), [(1, 85, 22, 22)], "raw"),
        ((1, 3, 224, 224), [(1, 197, 768)], "embedding"),
        ((1, 3, 320, 320), [(1, 255, 40, 40), (1, 255, 20, 20), (1, 255, 10, 10)], "raw"),
        ((1, 128, 128, 3), [(1, 896, 16), (1, 896, 1)], "raw"),
    ],
)
def test_the_task_is_guessed_from_the_outputs(input_shape, outputs, task):
    pipeline = wb.Pipeline(answering(input_shape, *outputs))
    assert (pipeline.task, pipeline.choice.is_guess) == (task, True)
    assert pipeline.preprocess(GREY).feeds["x"].shape == input_shape
    assert (type(pipeline(GREY)) is Prediction) == (task == "raw")


def test_the_user_outranks_the_metadata_which_outranks_a_guess():
    hints = ImageHints(fit="crop", channels="BGR", mean=(10, 20, 30), std=(2,))
    pipeline = wb.Pipeline(colour_classifier(metadata=Metadata(("b", "g", "r"), hints)), fit="letterbox")
    assert (pipeline.preprocessing.fit, pipeline.preprocessing.guessed) == ("letterbox", {"interpolation"})
    prediction = pipeline(np.full((8, 8, 3), (90, 40, 20), np.uint8))
    np.testing.assert_allclose(prediction.tensor[0, :, 0, 0], (5, 10, 30), rtol=1e-6)
    assert prediction.best.label == "r"
    assert str(prediction).endswith("note: guessed preprocessing: interpolation bilinear")


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({"range": (0, 255)}, 100), ({"mean": 0.5, "std": 0.5}, 100 / 127.5 - 1), ({"mean": 128, "std": 4}, -7)],
)
def test_the_users_scaling_is_not_mixed_with_a_guessed_one(settings, expected):
    np.testing.assert_allclose(wb.Pipeline(colour_classifier(), **settings)(GREY).tensor, expected, rtol=1e-6)


@pytest.mark.parametrize(("dtype", "expected"), [(np.uint8, 100), (np.int8, -28), (np.int32, 100)])
def test_integer_inputs_get_the_pixels_as_they_are(dtype, expected):
    tensor = wb.Pipeline(answering((1, 8, 8, 3), (1, 5), dtype=dtype))(GREY).tensor
    np.testing.assert_array_equal(tensor, np.full((1, 8, 8, 3), expected, dtype), strict=True)


def test_the_multiple_that_a_model_needs_is_worked_out():
    nodes = [
        ("MaxPool", "x", "small", {"kernel_shape": [16, 16], "strides": [16, 16]}),
        ("DepthToSpace", "wide", "large", {"blocksize": 16}),
        ("Conv", "small w", "wide", {}),
        ("Add", "large x", "y", {}),
    ]
    model = onnx_model(nodes, {"x": ["n", "c", "h", "w"]}, ["y"], {"w": np.zeros((256, 1, 1, 1), np.float32)})
    prediction = wb.Pipeline(model)(GREY)
    assert (prediction.preprocessing.multiple, prediction.tensor.shape) == (16, (1, 1, 32, 64))
    np.testing.assert_array_equal(prediction.result, GREY)


def test_a_line_reader_gets_the_height_it_implies_and_its_own_alphabet():
    """Each column is a step, whose 48 pixels are the scores of the classes."""
    nodes = [("Mul", "x rows", "checked", {}), ("Squeeze", "checked one", "table", {})]
    nodes.append(("Transpose", "table", "y", {"perm": [0, 2, 1]}))
    weights = {"rows": np.ones((48, 1), np.float32), "one": np.int64([1])}
    alphabet = Metadata(properties={"character": "\n".join(map(chr, range(65, 65 + 46)))})
    pipeline = wb.Pipeline(onnx_model(nodes, {"x": [1, 1, "h", "w"]}, ["y"], weights, alphabet))
    assert (pipeline.task, pipeline.preprocessing.size) == ("text", (48, None))
    assert pipeline(np.eye(48)[:, [0, 8, 8, 0, 9, 47, 1, 0]]).text == "HI A"


def test_other_inputs_are_given_or_get_the_picture_too():
    nodes = [("Mul", "large gain", "y", {})]
    model = onnx_model(nodes, {"gain": [1], "large": [1, 3, 30, 50], "small": [1, 3, 6, 10]}, ["y"])
    with pytest.raises(wb.InputError, match=r"inputs=\{'gain'"):
        wb.Pipeline(model)
    prediction = wb.Pipeline(model, inputs={"gain": np.float32([1.25])})(GREY)
    assert prediction.tensor.shape == (1, 3, 6, 10)
    np.testing.assert_array_equal(prediction.result, GREY + 25)


def test_a_decode_function_gives_a_prediction_or_any_value():
    model = answering((1, 3, 8, 8), np.float32([[0.2, 0.5, 1, 1, 0.4]]))

    def decode(raw):
        return Detections.of(raw, raw.values[0][:, :4], raw.values[0][:, 4])

    [box] = wb.Pipeline(model, decode=decode, labels=["thing"], min_score=0.3)(GREY).boxes
    assert (box.label, box.corners) == ("thing", pytest.approx((10, 15, 50, 30)))
    count = wb.Pipeline(model, decode=lambda raw: raw.values[0].size)(GREY)
    assert (type(count), count.value, list(count.outputs)) == (Custom, 5, ["ya0"])


def test_a_nan_fails_and_names_the_first_node_that_made_one():
    nodes = [
        ("Relu", "x", "a", {}),
        ("Neg", "a", "b", {}),
        ("Sqrt", "b", "c", {"name": "root"}),
        ("Relu", "c", "d", {}),
    ]
    nodes.append(("ReduceMean", "d", "y", {"axes": [2, 3], "keepdims": 0}))
    pipeline = wb.Pipeline(onnx_model(nodes, {"x": (1, 3, 8, 8)}, ["y"]), range=(0, 1))
    with pytest.raises(wb.ModelError, match=r"'y' holds NaN: the first node to make one is 'root' \(Sqrt\)"):
        pipeline(GREY)


def test_the_stages_name_what_they_take(tmp_path):
    pipeline = wb.Pipeline(colour_classifier())
    with pytest.raises(wb.InputError, match=r"pipeline\(picture\)"):
        pipeline.run(GREY)
    Image.fromarray(GREY).save(tmp_path / "a.png")
    np.testing.assert_array_equal(pipeline.preprocessing(tmp_path / "a.png"), pipeline(GREY).tensor)


def test_a_saved_pipeline_needs_no_options(tmp_path):
    rows = np.zeros((1, 2100, 6), np.float32)
    rows[0, 0] = 160, 100, 100, 80, 0.4, 0.9
    options = {"head": "yolov5", "labels": ["", "cat"], "min_score": 0.3, "channels": "BGR", "mean": (0.1, 0.2, 0.3)}
    pipeline = wb.Pipeline(answering((1, 3, 320, 320), rows), **options).edit(pad=7, align="corner")
    pipeline.save(tmp_path / "saved.onnx")
    (tmp_path / "config.json").write_text('{"id2label": {"0": "another model\'s"}}')
    again = wb.Pipeline(wb.load(tmp_path / "saved.onnx"))
    assert (again.head, again.labels, again.preprocessing) == (
        "yolov5",
        ("cat",),
        replace(pipeline.preprocessing, guessed=frozenset()),
    )
    assert again(GREY).boxes == pipeline(GREY).boxes != ()


def test_a_saved_integer_input_gets_the_same_tensor(tmp_path):
    nodes = [
        ("DequantizeLinear", "x scale zero", "real", {}),
        ("ReduceMean", "real", "y", {"axes": [1, 2], "keepdims": 0}),
    ]
    model = onnx_model(
        nodes, {"x": (1, 8, 8, 3)}, ["y"], {"scale": np.float32(0.02), "zero": np.int8(-9)}, dtype=np.int8
    )
    pipeline = wb.Pipeline(model, range=(-1, 1))
    pipeline.save(tmp_path / "saved.onnx")
    assert set(wb.Pipeline(wb.load(tmp_path / "saved.onnx"))(GREY).tensor.ravel()) == {
        round((100 / 127.5 - 1) / 0.02) - 9
    }


def test_another_head_brings_its_own_guesses_but_keeps_the_users_settings():
    pipeline = wb.Pipeline(answering((1, 3, 320, 320), (1, 2100, 85)), pad=3).edit(head="yolox")
    known = pipeline.preprocessing
    assert (known.channels, known.range, known.align, known.pad) == ("BGR", (0, 255), "corner", 3)


def test_occlusion_finds_the_evidence():
    image = np.zeros((64, 128, 3), np.uint8)
    image[8:24, 96:112, 0] = image[40:56, 16:32, 1] = 255
    pipeline, heard = wb.Pipeline(colour_classifier(), labels=["red, scarlet", "green", "blue"], range=(0, 1)), []
    for target, index, (top, left) in [("scarlet", 0, (8, 96)), (1, 1, (40, 16))]:
        prediction = pipeline.occlusion(image, target, progress=lambda *step: heard.append(step))
        row, column = np.unravel_index(prediction.heat.argmax(), (64, 128))
        assert (prediction.heat_class, top <= row < top + 16, left <= column < left + 16) == (index, True, True)
    assert heard[-1] == (81, 81)


def test_an_edit_shares_the_session_and_leaves_the_original():
    pipeline = wb.Pipeline(colour_classifier(), range=(0, 1))
    swapped, red = pipeline.edit(channels="BGR"), np.full((4, 4, 3), (255, 0, 0), np.uint8)
    assert swapped.session is pipeline.session
    assert (pipeline(red).best.class_index, swapped(red).best.class_index) == (0, 2)


def test_an_edit_takes_a_task_and_labels(tmp_path):
    pipeline, red = wb.Pipeline(colour_classifier(), range=(0, 1)), np.full((4, 4, 3), (255, 0, 0), np.uint8)
    (tmp_path / "labels.txt").write_text("rot\ngrün\nblau\n", encoding="utf-8")
    assert pipeline.edit(labels=tmp_path / "labels.txt")(red).best.label == "rot"
    raw = pipeline.edit(task="raw")
    assert (raw.task, raw.choice.is_guess, hasattr(raw(red), "best")) == ("raw", False, False)
    assert (pipeline.task, pipeline.choice.is_guess) == ("classification", True)
    with pytest.raises(wb.InputError, match="there is no task 'boxes'"):
        pipeline.edit(task="boxes")


def test_pipelines_and_predictions_pickle_without_a_session():
    pipeline = wb.Pipeline(colour_classifier(), labels=list("rgb"), backends=["reference"])
    prediction = pipeline(GREY)
    copy = pickle.loads(pickle.dumps(pipeline))
    prepared = copy.preprocess(GREY)
    assert str(copy.decode(prepared, prediction.outputs)) == str(pickle.loads(pickle.dumps(prediction)))
    assert "session" not in vars(copy)
    np.testing.assert_array_equal(copy.run(prepared)["y"], prediction.outputs["y"])
    assert {step.backend for step in copy.session.plan.steps} == {"reference"}


def from_first_release(model, labels):
    """A pipeline as unpickling makes it from what that release stored, with a task that it had guessed."""
    state = wb.Pipeline(model, backends=["reference"]).__getstate__()
    del state["asked"], state["settled"]
    pipeline = object.__new__(wb.Pipeline)
    pipeline.__setstate__(state | {"labels": labels, "task": "classification", "task_is_guessed": True})
    return pipeline


def test_a_stored_pipeline_keeps_its_task_where_two_heads_fit():
    assert from_first_release(ending_in([], 512), ())(GREY).head == "classes"


def test_a_stored_pipeline_opens_though_its_labels_do_not_fit():
    pipeline = from_first_release(colour_classifier(), ("red", "green"))
    with pytest.raises(wb.InputError, match="stored labels do not fit"):
        pipeline(GREY)
    assert pipeline.edit(labels=list("rgb"))(GREY).labels == tuple("rgb")


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((1, 3, 8, 8), {"task": "boxes"}, "choose from classification"),
        ((1, 3, 8, 8), {"head": "yolo_pose"}, "Did you mean 'yolo-pose'"),
        ((1, 3, 8, 8), {"head": "detr"}, "cannot be read by head 'detr'.*head='classes'"),
        ((1, 3, 8, 8), {"head": "classes", "task": "depth"}, "leave task= out"),
        ((1, 3, 8, 8), {"fit": "within"}, "cannot follow the picture"),
        ((1, 3, 8, 8), {"chanels": "RGB"}, "no option 'chanels'"),
        ((1, 3, 8, 8), {"size": 16}, "fixed size"),
        ((1, 3, 8, 8), {"preprocessing": Preprocessing(8, channels="L")}, "3 channel"),
        ((1, 3, 8, 8), {"layout": "NHWC"}, "as NHWC"),
        ((1, 3, 8, 8), {"inputs": {"z": 0}}, "no input 'z'"),
        ((1, 3, 8, 8), {"labels": {0: "a"}}, "not a dict"),
        ((4, 3, 8, 8), {}, "fixed batch"),
        ((1, 128), {}, "does not take a picture"),
    ],
)
def test_mistakes_are_named(shape, options, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        wb.Pipeline(answering(shape, (1, 5)), **options)


def test_an_open_input_that_fits_one_unusual_size_takes_it_from_the_user():
    b = wb.Builder()
    model = b.build(b.reshape(b.conv(b.input("x", (1, 3, None, None)), np.ones((1, 3, 1, 1))), [1, 7 * 11]))
    with pytest.raises(wb.InputError, match="pass the size that the model was made for"):
        wb.Pipeline(model)
    pipeline = pickle.loads(pickle.dumps(wb.Pipeline(model, size=(7, 11))))
    assert pipeline(GREY).feeds["x"].shape == (1, 3, 7, 11)
