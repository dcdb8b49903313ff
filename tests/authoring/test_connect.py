import numpy as np
import pytest

import workbench as wb
from tests.authoring.running import run
from tests.formats.export.oracle import run_saved


def affine(name, factor, shape=(2,), dtype="float32", **quant):
    """Every name in it is the same from one call to the next."""
    b = wb.Builder(name)
    return b.build((b.op("Mul", *b.alike(b.input("x", shape, dtype, **quant), factor), name="mul") + 1).named("y"))


def names(infos):
    return [info.name for info in infos]


def test_models_with_the_same_names():
    joined = wb.connect(affine("a", 2), affine("b", 3))
    assert (joined.name, names(joined.inputs), names(joined.outputs)) == ("a + b", ["x"], ["y"])
    assert [node.name for node in joined.source.nodes] == ["mul", "y", "b/mul", "b/y"]
    assert run(joined, np.float32([1, 2]))[0].tolist() == [10, 16]
    assert run(wb.connect(joined, joined), np.float32([0, 1]))[0].tolist() == [28, 64]


def test_what_is_not_joined_stays():
    b = wb.Builder("head")
    x = b.input("x", [2])
    head = b.build((x + 1).named("more"), (x - 1).named("less"))
    b = wb.Builder("tail")
    p, q, x = (b.input(name, [2]) for name in "pqx")
    tail = b.build((p * q + x).named("less"), p, labels=["u", "v"])
    joined = wb.connect(head, tail, [("more", "p"), ("more", "q")])
    assert (names(joined.inputs), names(joined.outputs)) == (["x", "tail/x"], ["less", "tail/less", "more"])
    assert np.array(run(joined, np.float32([1, 2]), np.float32([10, 20]))).tolist() == [[0, 1], [14, 29], [2, 3]]
    assert joined.metadata.labels == ("u", "v")


@pytest.mark.parametrize(
    ("links", "message"),
    [
        ({}, "at least one"),
        ({"x": "y"}, r"'a' has outputs \['y'\] and 'b' has inputs \['x'\]"),
        (("y", "x"), "does not pair"),
        ([("y", "x"), ("y", "x")], "joined twice"),
    ],
)
def test_bad_links(links, message):
    with pytest.raises(wb.InputError, match=message):
        wb.connect(affine("a", 1), affine("b", 1), links)


@pytest.mark.parametrize(
    ("tail", "message"),
    [({"shape": [3]}, "resizes"), ({"shape": [1, 2]}, "reshapes"), ({"dtype": "int32"}, "casts")],
)
def test_types_must_fit(tail, message):
    with pytest.raises(wb.ModelError, match=rf"output 'y': float32\[2\] does not fit input 'x'.*{message}"):
        wb.connect(affine("a", 1), affine("b", 1, **tail))


def test_scales_must_agree():
    b = wb.Builder()
    head = b.build(b.quantize(b.input("x", [2]), 0.5))
    assert run(wb.connect(head, affine("b", 2, dtype="int8", scale=0.5)), np.float32([1, 2]))[0].tolist() == [3, 5]
    assert run(wb.connect(head, affine("b", 2, dtype="int8")), np.float32([1, 2]))[0].tolist() == [5, 9]
    with pytest.raises(wb.ModelError, match="quantizes"):
        wb.connect(head, affine("b", 2, dtype="int8", scale=0.25))


def test_plain_pixels_enter_a_quantized_tflite_model(corpus, rng):
    tail = wb.load(corpus / "models/tflite/mobilenet_v1_0.25_224_quant.tflite")
    b = wb.Builder()
    joined = wb.connect(b.build(b.input("frame", [1, 300, 224, 3], "uint8")[:, :224]), tail)
    frame = rng.integers(0, 256, (1, 300, 224, 3), np.uint8)
    np.testing.assert_array_equal(run(joined, frame)[0], run(tail, frame[:, :224])[0], strict=True)


def test_a_tensorflow_model_between_two_of_ours(corpus, rng, tmp_path):
    upscale = wb.load(corpus / "models/tensorflow/upscale2x_fast.pb")
    b = wb.Builder("tone map")
    before = b.build(1 - b.exp(-b.input("hdr", [1, None, None, 3])))
    b = wb.Builder("gamma")
    after = b.build(b.clip(b.input("linear", [1, None, None, 3]), 0, 1) ** 2)
    joined = wb.connect(wb.connect(before, upscale), after)
    hdr = rng.random((1, 12, 16, 3), np.float32) * 4
    expected = run(upscale, 1 - np.exp(-hdr))[0].clip(0, 1) ** 2
    np.testing.assert_allclose(run(joined, hdr)[0], expected, atol=1e-5)
    joined.save(tmp_path / "joined.onnx")
    np.testing.assert_allclose(run_saved(tmp_path / "joined.onnx", {"hdr": hdr})[0], expected, atol=1e-5)
