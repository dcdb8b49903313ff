"""Heat maps: of small models whose evidence is known by construction, and of trained ones."""

from dataclasses import replace

import numpy as np
import pytest

import workbench as wb
from tests.tokens import networks
from tests.vision.made import answering, onnx_model
from workbench.model import Model
from workbench.vision import Classification, Detections
from workbench.vision.heads.scores import sigmoid
from workbench.vision.pipeline import explainer_of

COLOURS = ["red, scarlet", "green", "blue"]
# Left, top, right and bottom in the picture. Each is one cell of a 4 x 4 grid.
RED, SECOND_RED, GREEN = (96, 0, 128, 16), (0, 48, 32, 64), (32, 16, 64, 32)
# Features that are the colours themselves, at half the size; and then in 4 x 4 cells.
FEATURES = [
    ("Conv", "x identity", "mixed", {"name": "first"}),
    ("AveragePool", "mixed", "features", {"kernel_shape": [2, 2], "strides": [2, 2]}),
]
CELLS = [*FEATURES, ("AveragePool", "features", "cells", {"kernel_shape": [8, 8], "strides": [8, 8]})]
WEIGHTS = {
    "identity": np.eye(3, dtype=np.float32).reshape(3, 3, 1, 1),
    "gain": np.float32(2000),
    "shift": np.float32(0.5),
}


def picture(*reds):
    image = np.zeros((64, 128, 3), np.uint8)
    for channel, (left, top, right, bottom) in [(1, GREEN), *((0, place) for place in reds or [RED])]:
        image[top:bottom, left:right, channel] = 255
    return image


def pipeline_of(nodes, outputs=("y",), **options):
    model = onnx_model(nodes, {"x": (1, 3, 64, 64)}, list(outputs), WEIGHTS)
    return wb.Pipeline(model, range=(0, 1), backends=["reference"], **{"labels": COLOURS, "fit": "stretch"} | options)


def classifier(*ending, **options):
    nodes = [*FEATURES, ("ReduceMean", "features", "mean", {"axes": [2, 3], "keepdims": 0})]
    return pipeline_of([*nodes, *(ending or [("Identity", "mean", "y", {})])], **options)


def detector(scores, ending=("Identity", "cells", "y", {})):
    """Each cell is a box. `scores` makes [3, 4, 4] of the output."""

    def decode(raw):
        rows, columns = np.divmod(np.arange(16), 4)
        corners = np.stack([columns, rows, columns + 1, rows + 1], 1) / 4
        table = scores(raw.values[0][0]).reshape(3, 16)
        return Detections.of(raw, corners, table.max(0), table.argmax(0), min_score=0.6)

    return pipeline_of([*CELLS, ending], decode=decode)


def share(prediction, place):
    """Of the heat, in a box and just around it."""
    left, top, right, bottom = np.rint(place).astype(int)
    heat = prediction.heat.clip(0)
    return heat[max(top - 4, 0) : bottom + 4, max(left - 8, 0) : right + 8].sum() / heat.sum()


@pytest.mark.parametrize("fit", ["stretch", "letterbox"])
def test_the_heat_lies_on_the_evidence_for_the_class(fit):
    pipeline = classifier(fit=fit, **({"pad": 0} if fit == "letterbox" else {}))
    for target, index, place in [("scarlet", 0, RED), (1, 1, GREEN), (pipeline(picture()).top(3)[0], None, None)]:
        found = pipeline.explain(picture(), target)
        assert isinstance(found, Classification) and found.heat.shape == (64, 128) and found.heat.max() == 1
        assert found.heat_class == (target.class_index if index is None else index)
        assert found.heat_source.layer == "features" and (place is None or share(found, place) > 0.99)
    assert not pipeline.explain(picture(), "blue").heat.any()


def test_a_softmax_that_is_sure_does_not_hide_the_gradient():
    pipeline = classifier(("Mul", "mean gain", "logits", {}), ("Softmax", "logits", "y", {}))
    image = picture(RED, SECOND_RED)
    assert pipeline(image).scores.tolist() == [1, 0, 0]
    assert share(pipeline.explain(image, "green"), GREEN) > 0.99


def test_a_decode_function_may_reorder_the_classes():
    pipeline = classifier(decode=lambda raw: Classification.of(raw, raw.values[0][0, [1, 0]]), labels=["a", "b"])
    assert share(pipeline.explain(picture(), "a"), GREEN) > 0.99


def test_a_layer_is_a_node_or_a_tensor_that_has_places():
    pipeline = classifier()
    for layer, tensor in {"first": "mixed", "mixed": "mixed", "x": "x"}.items():
        found = pipeline.explain(picture(), 0, layer=layer)
        assert found.heat_source.layer == tensor and share(found, RED) > 0.99
    for options, message in [
        ({"layer": "mean"}, "'mean', whose values are not places in the picture"),
        ({"layer": "mixd"}, "no tensor 'mixd'"),
        ({"layer": 3}, "must be the name of a node"),
        ({"method": "occlusion"}, "call pipeline.occlusion"),
        ({"method": "attention"}, "has no attention"),
        ({"target": "gren"}, "Did you mean 'green'"),
        ({"target": 3}, "no class 3 among these 3"),
        ({"target": -1}, "no class -1"),
        ({"target": (0, 0, 5, 5)}, "not by tuple"),
    ]:
        with pytest.raises(wb.InputError, match=message):
            pipeline.explain(picture(), **options)


@pytest.mark.parametrize(
    "pipeline",
    [
        lambda: detector(lambda scores: scores),
        lambda: detector(lambda logits: sigmoid(logits), ("Sub", "cells shift", "y", {})),
        lambda: detector(lambda scores: scores**0.6 * scores.max(0) ** 0.4 * 0.9),
    ],
    ids=["scores", "logits", "a product"],
)
def test_a_box_has_its_own_heat_even_beside_one_of_the_same_class_and_score(pipeline):
    pipeline = pipeline()
    image = picture(RED, SECOND_RED)
    boxes = pipeline(image).boxes
    assert {box.corners for box in boxes} == {RED, SECOND_RED, GREEN}
    for box in boxes:
        found = pipeline.explain(image, box)
        # Enlarging one cell smoothly leaves 15/16 of it within a quarter of a cell, along each axis.
        assert share(found, box.corners) > 0.87 and found.heat_source.boxes == (box,) and found.boxes == boxes
    both = pipeline.explain(image, "red")
    assert share(both, RED) == pytest.approx(share(both, SECOND_RED)) and share(both, RED) > 0.87 / 2


def test_occlusion_takes_a_box():
    pipeline = detector(lambda scores: scores)
    image = picture(RED, SECOND_RED)
    for box in pipeline(image).boxes:
        row, column = np.unravel_index(pipeline.occlusion(image, box, cells=4).heat.argmax(), (64, 128))
        left, top, right, bottom = box.corners
        assert left <= column < right and top <= row < bottom


def test_a_target_that_is_not_in_the_picture_is_refused():
    pipeline = detector(lambda scores: scores)
    [elsewhere] = [box for box in pipeline(picture(SECOND_RED)).boxes if box.class_index == 0]
    with pytest.raises(wb.InputError, match="is not among the boxes that are found in this picture"):
        pipeline.explain(picture(), elsewhere)
    with pytest.raises(wb.InputError, match=r"no box of 'blue' has a score of 0\.6 or more"):
        pipeline.explain(picture(), "blue")
    with pytest.raises(wb.InputError, match="the target is a box, but this pipeline finds none"):
        classifier().explain(picture(), elsewhere)
    with pytest.raises(wb.InputError, match="about a class, a box or a segment, but the result is a Prediction"):
        wb.Pipeline(answering((1, 3, 8, 8), (1, 5)), "raw", backends=["reference"]).explain(picture())


@pytest.mark.parametrize(
    "ending",
    [
        [("Softmax", "logits", "y", {"axis": 1})],
        [("Transpose", "logits", "y", {"perm": [0, 2, 3, 1]})],
        [("ArgMax", "logits", "best", {"axis": 1}), ("Cast", "best", "y", {"to": 1})],
    ],
    ids=["probabilities", "channels last", "indices"],
)
def test_a_segment_has_the_heat_of_its_pixels(ending):
    pipeline = pipeline_of([*FEATURES, ("Conv", "features identity", "logits", {}), *ending], task="segmentation")
    found = pipeline.explain(picture(), "green")
    assert found.heat_source.layer == "features" and share(found, GREEN) > 0.95
    assert share(pipeline.occlusion(picture(), "green", cells=8), (16, 8, 80, 40)) > 0.9
    with pytest.raises(wb.InputError, match="no pixel is of class 'blue'"):
        pipeline.explain(picture(), "blue")


def test_a_class_token_is_explained_at_what_the_last_attention_reads(rng):
    pipeline = networks.pipeline(networks.vit(), task="classification")
    image = rng.integers(0, 256, (12, 20, 3), np.uint8)
    found = pipeline.explain(image)
    assert found.heat_source.layer == "first/sum" and not found.notes
    at_the_end = pipeline.explain(image, layer=pipeline.model.source.nodes[-2].inputs[0])
    assert not at_the_end.heat.any() and "does not depend on any place of this layer" in at_the_end.notes[-1]
    rolled = pipeline.explain(image, 1, "attention")
    assert rolled.heat_class is None and "the same for every target" in rolled.notes[-1]


def test_the_attention_of_a_box_is_that_of_its_own_query(rng):
    pipeline = networks.detr_pipeline()
    prediction = pipeline(rng.integers(0, 256, (12, 20, 3), np.uint8))
    weights = pipeline.session.trace(prediction.feeds, "last")["last"][0].mean(0)
    for box, query in zip(prediction.boxes, (2, 0), strict=True):
        found = pipeline.explain(prediction.image, box, "attention")
        by_patch = found.heat.reshape(3, 4, 5, 4).mean((1, 3))
        assert found.heat_source.boxes == (box,) and by_patch.argmax() == weights[query].argmax()


def test_a_node_matters_as_far_as_the_target_depends_on_it():
    nodes = [*FEATURES, ("ReduceMean", "features", "y", {"axes": [2, 3], "keepdims": 0}), ("Exp", "mixed", "z", {})]
    pipeline = pipeline_of(nodes, ["y", "z"], head="classes")
    image = np.full((64, 64, 3), 255, np.uint8)
    # Each of n values is 1, and has a gradient of 1 / n.
    expected = {"mixed": 1 / 64, "features": 1 / 32, "y": 1, "z": 0}
    assert explainer_of(pipeline, pipeline.preprocess(image)).relevance("red") == pytest.approx(expected)


@pytest.fixture(scope="module")
def parrot(corpus):
    """The photo, and its bird's pixels as a segmenter labels them."""
    image = wb.read_image(corpus / "images/parrot.jpg")
    segments = wb.Pipeline(wb.load(corpus / "models/tflite/deeplabv3_257.tflite"))(image)
    return image, segments.classes == segments.labels.index("bird")


def contrast(heat, mask):
    return heat[mask].mean() / heat[~mask].mean()


def correlation(a, b):
    return np.corrcoef(a.ravel(), b.ravel())[0, 1]


def test_mobilenet_looks_at_the_bird_as_onnx_and_as_uint8_tflite_but_not_with_shuffled_weights(corpus, parrot, rng):
    image, bird = parrot
    files = ["onnx/mobilenet_v2_1.0_224_float.onnx", "tflite/mobilenet_v2_1.0_224_quant.tflite"]
    model, twin = (wb.load(corpus / "models" / file) for file in files)
    heat, quantized = (wb.Pipeline(each).explain(image).heat for each in (model, twin))
    for each in heat, quantized:
        assert bird.flat[each.argmax()] and contrast(each, bird) > 2
    assert correlation(heat, quantized) > 0.99

    tensors = {
        name: replace(tensor, data=rng.permutation(tensor.data.ravel()).reshape(tensor.data.shape))
        for name, tensor in model.source.tensors.items()
        if tensor.data is not None and tensor.data.ndim == 4
    }
    shuffled = Model(replace(model.source, tensors={**model.source.tensors, **tensors}))
    noise = wb.Pipeline(shuffled, preprocessing=wb.Pipeline(model).preprocessing).explain(image, 89).heat
    assert noise.any() and contrast(noise, bird) < 1.3 and correlation(noise, heat) < 0.5


def test_the_heat_moves_with_the_class(corpus):
    image = np.hstack([wb.read_image(corpus / "images" / name)[:384] for name in ("parrot.jpg", "hot_dog.jpg")])
    pipeline = wb.Pipeline(wb.load(corpus / "models/onnx/mobilenet_v2_1.0_224_float.onnx"))
    macaw, hot_dog = (pipeline.explain(image, target) for target in (89, 935))
    assert share(macaw, (0, 0, 512, 384)) > 0.8 < share(hot_dog, (512, 0, 1024, 384))


def test_a_quantized_detector_with_suppression_inside_looks_at_the_chosen_dog(corpus):
    image = corpus / "images/pets.jpg"
    pipeline = wb.Pipeline(wb.load(corpus / "models/tflite/ssd_mobilenet_v1_coco_quant.tflite"))
    dogs = pipeline(image).boxes
    for dog, other in dogs, dogs[::-1]:
        found = pipeline.explain(image, dog)
        assert share(found, dog.corners) > 0.6 and share(found, other.corners) < 0.02
