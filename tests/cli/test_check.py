import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import workbench as wb
from tests.quantization.networks import coarse, error, network, pictures
from workbench.graph.source import SourceTensor

DIGITS = "sample:digit_classifier"


def results(done):
    return {each["check"]: each for each in json.loads(done.out)["checks"]}


def scaled(model, node, factor):
    (name,) = [each.inputs[1] for each in model.source.nodes if each.name == node]
    weights = SourceTensor.weight(model.source.tensors[name].data * np.float32(factor))
    return wb.Model(replace(model.source, tensors={**model.source.tensors, name: weights}))


def test_with_no_limit_any_difference_fails_and_is_named(command):
    network().save("old.onnx")
    scaled(network(), "project", 1.001).save("new.onnx")
    same = command("check", "old.onnx", "old.onnx", "--shape", "1x3x16x16")
    assert (same.status, same.lines) == (0, ["ok outputs off by 0; no layer differs by more than rounding"])
    assert "the input is random" in same.err
    changed = command("check", "new.onnx", "old.onnx", "--shape", "1x3x16x16")
    assert changed.status == 1 and "The first difference is in node 'project'" in changed.out
    assert "breaks the limit on outputs" in changed.err
    runtimes = ["--runtime", "onnxruntime", "--baseline-runtime", "workbench"]
    elsewhere = command("check", "old.onnx", "old.onnx", "--shape", "1x3x16x16", "--json", *runtimes)
    assert elsewhere.status == 0 and 0 < results(elsewhere)["outputs"]["value"] < 1e-5


def test_the_error_of_an_int8_model_is_held_to_a_percentage(command):
    model, (x,) = network(), pictures(1)
    spoilt = coarse(wb.quantize(model, pictures(8), method="mse"), "project")
    model.save("float.onnx")
    spoilt.save("int8.onnx")
    np.save("x.npy", x)
    expected = error(spoilt.compile().run(x)[0], model.compile().run(x)[0])
    for data, limit, status, layer in [("x.npy", f"{110 * expected}%", 0, None), (".", 90 * expected, 1, "project")]:
        done = command("check", "int8.onnx", "float.onnx", data, "--max-error", limit, "--json")
        found = results(done)["outputs"]
        assert (done.status, found["layer"], found["value"]) == (status, layer, pytest.approx(expected, rel=1e-3))


def test_size_and_time_name_the_layer_that_grew(command, rng):
    for name, side in [("old.onnx", 1), ("new.onnx", 15)]:
        b = wb.Builder()
        x = b.input("x", [1, 16, 32, 32])
        for node, size in [("first", 1), ("middle", side), ("last", 1)]:
            weights = np.zeros((16, 16, size, size), "f4")
            weights[..., size // 2, size // 2] = np.eye(16)
            x = b.relu(b.conv(x, weights, pads=size // 2, name=node))
        b.build(x).save(name)
    done = command(
        "check", "new.onnx", "old.onnx", "--max-size", "110%", "--max-time", "1.1", "--max-error", 0, "--json"
    )
    found = results(done)
    assert done.status == 1 and found["outputs"]["passed"]
    assert (found["size"]["value"], found["size"]["layer"]) == (pytest.approx((2 + 15**2) / 3), "middle")
    assert (found["time"]["passed"], found["time"]["layer"]) == (False, "middle")
    assert command("check", "old.onnx", "new.onnx", "--max-size", "0.02", "--max-time", "1").status == 0


def test_accuracy_may_fall_by_some_points(command, tmp_path):
    model, digits = wb.samples.digit_classifier(), wb.samples.digits()
    images, labels = digits.images[:20], digits.labels[:20]
    for at, (image, label) in enumerate(zip(images, labels, strict=True)):
        (tmp_path / f"data/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"data/{label}/{at}.png")
    node = [each.name for each in model.source.nodes if each.op_type == "Conv"][-1]
    broken = scaled(model, node, -1)
    broken.save("broken.onnx")
    right = [
        sum(wb.Pipeline(m)(x).best.class_index == y for x, y in zip(images, labels, strict=True))
        for m in (model, broken)
    ]
    done = command("check", "broken.onnx", DIGITS, "data", "--max-drop", 1, "--json")
    found = results(done)["accuracy"]
    assert (done.status, found["value"]) == (1, pytest.approx(5 * (right[0] - right[1]))) and node in found["why"]
    assert command("check", DIGITS, DIGITS, "data", "--max-drop", 0).status == 0
    (tmp_path / "data/0/damaged.png").write_bytes(b"no picture")
    assert "damaged.png" in command("check", DIGITS, DIGITS, "data", "--max-drop", 0).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--max-error", "nan"], "takes a number"),
        (["--max-time", "1,1"], "takes a number"),
        (["--max-drop", "1"], "needs pictures"),
        (["data", "truth.csv"], "add --max-drop"),
        (["--size", "28"], "--size would be for pictures"),
        (["absent"], "there is no folder"),
    ],
)
def test_a_mistake_is_never_a_pass(command, arguments, message):
    done = command("check", DIGITS, DIGITS, *arguments)
    assert done.status == 1 and message in done.err
