"""The saved file in ONNX Runtime and OpenVINO, and from a shell."""

import numpy as np
import pytest
from PIL import Image

import workbench as wb
from tests.formats.openvino.oracle import core
from tests.quantization.networks import error, network, pictures, tokens, transformer
from tests.quantization.test_quantize import in_onnx_runtime, weights_of
from workbench.cli import main


@pytest.mark.parametrize("length", [40, None])
def test_onnx_runtime_multiplies_linear_layers_in_integers(length, tmp_path):
    int8, (x,) = wb.quantize(transformer(60, length), tokens(4)), tokens(1, seed=1)
    (theirs,), ran = in_onnx_runtime(int8, x, tmp_path)
    assert ran["QGemm"] + ran["MatMulIntegerToFloat"] == 4 and not {"Gemm", "MatMul", "FusedMatMul"} & {*ran}
    assert ran["Mul"] <= 4  # the norms' scales are inside the norms
    assert error(theirs, int8.compile().run(x)[0]) < 0.005


def test_a_silu_and_a_pool_between_convolutions_stay_in_integers(rng, tmp_path):
    b = wb.Builder()
    y = b.conv(b.input("x", [1, 3, 16, 16]), rng.normal(size=(8, 3, 1, 1)))
    y = b.global_average_pool(b.conv(y * b.sigmoid(y), rng.normal(size=(8, 8, 1, 1))))
    model = b.build(b.conv(y, rng.normal(size=(8, 8, 1, 1))))
    int8, (x,) = wb.quantize(model, pictures(4), method="minmax"), pictures(1)
    (theirs,), ran = in_onnx_runtime(int8, x, tmp_path)
    assert ran["QLinearSigmoid"] == ran["QLinearMul"] == ran["QLinearGlobalAveragePool"] == ran["DequantizeLinear"] == 1
    session = int8.compile()
    assert max(error(y, model.compile().run(x)[0]) for y in (theirs, session.run(x)[0])) < 0.02
    kinds = [node.op.name for node in session.plan.graph.nodes]
    assert kinds.count("Lookup") == 1 and "IntegerMul" not in kinds  # here it is one table


@pytest.mark.parametrize(("model", "inputs", "count"), [(transformer(60), tokens(4), 4), (network(), pictures(4), 5)])
def test_openvino_multiplies_in_integers(model, inputs, count, tmp_path):
    int8, (x, *_) = wb.quantize(model, inputs), inputs
    int8.save(tmp_path / "int8.onnx")
    compiled = core().compile_model(tmp_path / "int8.onnx", "CPU")
    ran = [op.get_rt_info() for op in compiled.get_runtime_model().get_ops()]
    products = [info for info in ran if info["layerType"].astype(str) in ("Convolution", "FullyConnected", "MatMul")]
    assert [info["runtimePrecision"].astype(str) for info in products] == ["u8"] * count
    assert error(compiled(x)[0], model.compile().run(x)[0]) < 1.5 * error(
        *(m.compile().run(x)[0] for m in (int8, model))
    )


@pytest.mark.parametrize("method", ["auto", "minmax"])
@pytest.mark.parametrize(("depth", "groups"), [(32, 1), (3, 1), (6, 2), (1, 4)])
def test_no_two_products_that_x86_adds_in_16_bits_can_saturate(depth, groups, method, rng):
    """Whether a runtime pairs the channels of each tap, or runs through all the taps' channels in one row."""
    b = wb.Builder()
    filters = rng.uniform(0.5, 1, (8, depth, 3, 3)) * rng.choice([-1, 1], (8, 1, 1, 1))
    model = b.build(b.conv(b.input("x", [1, depth * groups, 8, 8]), filters, groups=groups))
    inputs = [rng.random((1, depth * groups, 8, 8), np.float32)]

    def largest_sum(**options):
        (weights,) = weights_of(wb.quantize(model, inputs, method=method, **options))
        sizes = np.abs(weights.astype(int)).transpose(0, 2, 3, 1)
        rows = [sizes, sizes.reshape(8, -1)]
        return max(255 * np.add.reduceat(row, range(0, row.shape[-1], 2), -1).max() for row in rows)

    assert 0.95 * 2**15 < largest_sum() < 2**15 < largest_sum(weight_bits=8)


def test_nor_can_those_of_a_matrix():
    tensors = wb.quantize(transformer(60), tokens(4)).source.tensors.values()
    matrices = [np.abs(x.data.astype(int)) for x in tensors if x.data is not None and x.data.ndim == 2]
    assert [(sizes[::2] + sizes[1::2]).max() for sizes in matrices] == [128] * 4


def command(*words):
    with pytest.raises(SystemExit) as stop:
        main(["quantize", *map(str, words)])
    return stop.value.code


def test_the_command_takes_pictures_and_a_pipelines_options(tmp_path, capsys):
    images, labels = wb.samples.digits()
    for at, image in enumerate(images[:8]):
        Image.fromarray(image).save(tmp_path / f"{at}.png")
    options = ["--range", "0,0.9", "--keep-float", "block3/*"]
    assert command("sample:digit_classifier", tmp_path, tmp_path / "int8.onnx", *options) == 0
    said = capsys.readouterr().out
    assert "in float: 'block3/conv'" in said and "2 inputs that did not calibrate it" in said
    pipeline = wb.Pipeline(wb.load(tmp_path / "int8.onnx"))
    assert pipeline.preprocessing.range == pytest.approx((0, 0.9))
    assert pipeline(images[20]).best.label == str(labels[20])


def test_the_command_takes_arrays_and_keeps_the_float_file(tmp_path, capsys):
    transformer().save(source := tmp_path / "float.onnx")
    for at, x in enumerate(tokens(3)):
        np.save(tmp_path / f"{at}.npy", x)
    assert command(source, tmp_path, tmp_path / "int8.onnx") == 0
    assert "4 of 4 layers" in capsys.readouterr().out
    assert command(source, tmp_path, source) == command(source, tmp_path, tmp_path / "int8.tflite") == 1
    assert "the float model itself" in capsys.readouterr().err
