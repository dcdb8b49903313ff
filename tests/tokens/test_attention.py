import numpy as np
import openvino
import pytest

import workbench as wb
from tests.tokens.networks import PATCH, detr, detr_pipeline, swin, vit
from workbench.errors import InputError
from workbench.vision.explain.attention import rollout
from workbench.vision.resampling import resize
from workbench.vision.tokens import TokenMap
from workbench.vision.tokens.weights import AttentionRun


def run_of(model, rng):
    """The model's attention on noise, its session and that input."""
    feeds = {"x": rng.standard_normal(model.inputs[0].shape, np.float32)}
    session = model.compile(backends=["reference"])
    return AttentionRun(TokenMap(model.graph, {"x": "NCHW"}), session, feeds), session, feeds


def at_patches(heat, expected):
    """Whether a rollout is this map of patches, enlarged smoothly and scaled to 1."""
    smooth = resize(expected.astype(np.float32), heat.shape, "bilinear")
    np.testing.assert_allclose(heat, smooth / smooth.max(), atol=1e-5)


def test_a_classifiers_softmax_is_no_attention():
    model = wb.samples.digit_classifier()
    assert TokenMap(model.graph, {model.inputs[0].name: "NCHW"}).attentions == []


def test_onnxs_attention_operator_gives_the_weights_of_its_spelt_out_form(rng):
    fused, _, feeds = run_of(vit(fused=True), rng)
    expected = vit().compile(backends=["reference"]).trace(feeds, ["first", "second"])
    assert [each.node for each in fused.tokens.attentions] == list(expected)
    for layer, weights in enumerate(expected.values()):
        np.testing.assert_allclose(fused.weights(layer), weights, atol=1e-5)
        assert (fused.gaze(layer).key_grid.rows, fused.gaze(layer).query_grid.columns) == (3, 5)


def test_a_shifted_window_at_the_corner_wraps_round_the_picture(rng):
    gaze = run_of(swin(4, 6), rng)[0].gaze(0)
    [[window, query]] = np.argwhere(gaze.query_cells == 0)
    planes = gaze.planes(window, query)
    assert planes.shape == (2, 4, 6)
    assert np.argwhere(planes[1]).tolist() == [[0, 0], [0, 5], [3, 0], [3, 5]]
    np.testing.assert_allclose(planes.sum((1, 2)), 1, atol=1e-6)


def test_a_detrs_queries_have_no_places_but_its_keys_have(rng):
    run, _, _ = run_of(detr(), rng)
    sides = {each.node: [grid is not None for grid in run.tokens.sides(each)] for each in run.tokens.attentions}
    assert sides == {"encoder": [True, True], "cross": [False, True], "among": [False, False], "last": [False, True]}
    assert [(box.label, box.query) for box in detr_pipeline()(wb.samples.photo()).boxes] == [("dog", 2), ("cat", 0)]


def mixing(weights):
    """A layer as Abnar and Zuidema take it: the mean of the heads, and the skip connection."""
    return (weights[0].mean(0) + np.eye(weights.shape[-1])) / 2


@pytest.mark.parametrize("others", [1, 3])
def test_rollout_is_the_class_tokens_row_of_the_product_of_the_layers(rng, others):
    model = vit(others=others)
    _, session, feeds = run_of(model, rng)
    first, second = session.trace(feeds, ["first", "second"]).values()
    heat = rollout(model, session, feeds, "NCHW")
    assert heat.shape == (3 * PATCH, 5 * PATCH)
    at_patches(heat, (mixing(second) @ mixing(first))[0, others:].reshape(3, 5))


def test_the_map_of_a_detrs_box_is_its_querys_last_attention(rng):
    model = detr()
    _, session, feeds = run_of(model, rng)
    last = session.trace(feeds, ["last"])["last"]
    at_patches(rollout(model, session, feeds, "NCHW", 2), last[0].mean(0)[2].reshape(3, 5))


def test_rollout_with_no_class_token_starts_at_every_patch_and_follows_the_windows(rng):
    model = swin(4, 6)
    _, session, feeds = run_of(model, rng)
    received = session.trace(feeds, ["shifted"])["shifted"].mean(1).sum(1)
    unwindowed = received.reshape(2, 3, 2, 2).transpose(0, 2, 1, 3).reshape(4, 6)
    at_patches(rollout(model, session, feeds, "NCHW"), 1 + np.roll(unwindowed, (1, 1), (0, 1)))


def test_rollout_says_when_there_is_nothing_to_roll_out(rng):
    model = wb.samples.digit_classifier()
    feeds = {model.inputs[0].name: np.zeros((1, 1, 28, 28), np.float32)}
    with pytest.raises(InputError, match="no attention over the picture"):
        rollout(model, model.compile(backends=["reference"]), feeds, "NCHW")
    _, session, feeds = run_of(vit(), rng)
    with pytest.raises(InputError, match="boxes do not come from queries"):
        rollout(vit(), session, feeds, "NCHW", query=0)


def test_other_formats_and_integers_give_the_same_attention(rng, tmp_path):
    original, _, feeds = run_of(vit(), rng)
    vit(fused=True).save(tmp_path / "vit.onnx")
    openvino.save_model(openvino.Core().read_model(tmp_path / "vit.onnx"), tmp_path / "vit.xml", compress_to_fp16=False)
    for model, tolerance in [(wb.load(tmp_path / "vit.xml"), 1e-5), (wb.quantize(vit(), [feeds]), 0.05)]:
        run = AttentionRun(TokenMap(model.graph, {"x": "NCHW"}), model.compile(backends=["reference"]), feeds)
        np.testing.assert_array_equal(run.gaze(0).key_cells, original.gaze(0).key_cells)
        np.testing.assert_allclose(run.gaze(0).weights, original.gaze(0).weights, atol=tolerance)
