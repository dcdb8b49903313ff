"""Quantized operators against LiteRT's reference kernels."""

import numpy as np
import pytest

import workbench as wb
from tests.formats.tflite.cases import RELU6, rng, w, window, x
from tests.formats.tflite.oracle import Case, Tensor, assert_same, litert, ours
from workbench import ops

IN, OUT = (0.05, 7), (0.11, 21)


def q(dtype, *shape, quant=IN, constant=False):
    limits = np.iinfo(dtype)
    return Tensor(rng.integers(max(limits.min, -127), min(limits.max, 255), shape).astype(dtype), quant, constant)


def to(dtype, quant=OUT, count=1):
    return {"results": [Tensor(dtype=dtype, quant=quant)] * count}


def weights(dtype, *shape, axis=0):
    """With their bias: one scale for uint8, and one a channel for int8."""
    filters = shape[axis]
    scale, zero = (0.001, 120) if dtype == "uint8" else (np.linspace(0.0005, 0.002, filters, dtype=np.float32), 0)
    bias = q("int32", filters, quant=(np.float32(IN[0]) * np.float32(scale), 0), constant=True)
    return q(dtype, *shape, quant=(scale, zero, axis), constant=True), bias


def computing(dtype):
    image, strided = (2, 6, 5, 3), window("SAME", 2, 1)
    yield Case(
        "CONV_2D", q(dtype, *image), *weights(dtype, 4, 3, 3, 3), table="Conv2D", **strided, **RELU6, **to(dtype)
    )
    depthwise = weights(dtype, 1, 3, 3, 6, axis=3)
    yield Case("DEPTHWISE_CONV_2D", q(dtype, *image), *depthwise, table="DepthwiseConv2D", **strided, **to(dtype))
    kernel, bias = weights(dtype, 4, 3, 3, 3)
    operands = [2, 12, 5, 4], kernel, q(dtype, *image), bias
    yield Case("TRANSPOSE_CONV", *operands, table="TransposeConv", **strided, **to(dtype))
    yield Case("FULLY_CONNECTED", q(dtype, 2, 9), *weights(dtype, 4, 9), table="FullyConnected", **to(dtype))
    for name in ("MAX_POOL_2D", "AVERAGE_POOL_2D"):
        yield Case(name, q(dtype, *image), table="Pool2D", filter_height=3, filter_width=3, **strided, **to(dtype, IN))
    for name in ("ADD", "SUB", "MUL"):
        yield Case(name, q(dtype, *image), q(dtype, 3, quant=(0.01, 30)), table=name.title(), **to(dtype))
    unit = to(dtype, (1 / 256, np.iinfo(dtype).min))
    yield Case("SOFTMAX", q(dtype, 3, 7), table="Softmax", beta=1.0, **unit)
    yield Case("LOGISTIC", q(dtype, 3, 7), **unit)
    yield Case("HARD_SWISH", q(dtype, 3, 7), **to(dtype))
    yield Case("MEAN", q(dtype, *image), [1, 2], table="Reducer", **to(dtype))
    yield Case("RESIZE_BILINEAR", q(dtype, *image), [9, 8], table="ResizeBilinear", **to(dtype, IN))
    yield Case("QUANTIZE", q(dtype, 3, 7), **to("int8"))


def moving(dtype):
    same = to(dtype, IN)
    yield Case("RESHAPE", q(dtype, 2, 6), [3, 4], **same)
    yield Case("CONCATENATION", q(dtype, 2, 3), q(dtype, 1, 3), table="Concatenation", **same)
    yield Case("PAD", q(dtype, 2, 3), [[1, 0], [0, 2]], **same)
    yield Case("SPACE_TO_BATCH_ND", q(dtype, 1, 3, 3, 2), [2, 2], [[1, 0], [0, 1]], **same)
    yield Case("SPLIT", 1, q(dtype, 2, 6), table="Split", num_splits=2, **to(dtype, IN, 2))
    yield Case("RESIZE_NEAREST_NEIGHBOR", q(dtype, 1, 2, 3, 2), [4, 6], table="ResizeNearestNeighbor", **same)
    yield Case("ARG_MAX", q(dtype, 3, 5), 1, table="ArgMax", output_type="INT32", results=["int32"])


def names(case):
    return [node.op.name for node in wb.load(case.file()).graph.nodes]


@pytest.mark.parametrize("case", [*computing("uint8"), *computing("int8")], ids=repr)
def test_arithmetic_is_exact_or_within_a_step(case):
    want = litert(case.file(), case.inputs)
    assert len(np.unique(want)) > 3  # not saturated
    exact = case.op_type in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "ADD", "AVERAGE_POOL_2D", "MAX_POOL_2D")
    assert_same(ours(case.file(), case.inputs), want, steps=0 if exact else 1)


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_fully_connected_rounds_as_litert_does(dtype):
    """Enough results, at a scale coarse enough, that one rounding and two would differ."""
    case = Case(
        "FULLY_CONNECTED", q(dtype, 300, 2), *weights(dtype, 50, 2), table="FullyConnected", **to(dtype, (0.002, 3))
    )
    assert_same(ours(case.file(), case.inputs), litert(case.file(), case.inputs))


@pytest.mark.parametrize("case", [*moving("uint8"), *moving("int8")], ids=repr)
def test_moving_data_stays_on_the_integers(case):
    assert_same(ours(case.file(), case.inputs), litert(case.file(), case.inputs))
    assert not {"Quantize", "Dequantize"} & set(names(case))


@pytest.mark.parametrize(
    "case",
    [
        Case("CONCATENATION", q("uint8", 2, 3), q("uint8", 1, 3, quant=OUT), table="Concatenation", **to("uint8")),
        Case("RESHAPE", q("uint8", 2, 6), [3, 4], **to("uint8")),
        Case("QUANTIZE", Tensor(np.float32([-1.25, -0.75, 0.25, 0.75, 1e3])), **to("int8", (0.5, 1))),
        Case("DEQUANTIZE", q("int8", 3, 4)),
    ],
    ids=repr,
)
def test_changes_of_scale_are_exact(case):
    assert_same(ours(case.file(), case.inputs), litert(case.file(), case.inputs))
    (result,), (output,) = case.results, wb.load(case.file()).outputs
    assert (output.quant and output.quant.zero_point[0]) == (result.quant and result.quant[1])


def test_nothing_stands_between_an_operator_and_its_integers():
    graph = wb.load(next(computing("int8")).file()).graph
    assert [node.op.name for node in graph.nodes] == [
        *("Transpose", "Dequantize", "Dequantize", "Dequantize"),
        *("Conv", "Clip", "Quantize", "Transpose"),
    ]
    kernel, quantize = graph.nodes[2], graph.nodes[-2]
    assert kernel.inputs[0].data.dtype == np.int8
    assert (kernel.op.quant.axis, len(kernel.op.quant.scale)) == (0, 4)
    assert quantize.op == ops.Quantize(graph.outputs[0].type.quant, np.dtype(np.int8), "tflite")


def dynamic_range():
    def filters(*shape, axis=0):
        return weights("int8", *shape, axis=axis)[0]

    image, bias = x(2, 6, 5, 4), w(8)
    for side, stride, depth in [(3, 1, 4), (1, 1, 4), (1, 2, 4), (3, 1, 2), (1, 1, 2)]:
        yield Case(
            "CONV_2D", image, filters(8, side, side, depth), bias, table="Conv2D", **window("SAME", stride, stride)
        )
    for side in (1, 3):
        options = {"table": "DepthwiseConv2D", "depth_multiplier": 2, **window("SAME")}
        yield Case("DEPTHWISE_CONV_2D", image, filters(1, side, side, 8, axis=3), bias, **options)
    operands = [2, 12, 5, 8], filters(8, 3, 3, 4), image, bias
    yield Case("TRANSPOSE_CONV", *operands, table="TransposeConv", **window("SAME", 2, 1))
    yield Case("FULLY_CONNECTED", image, filters(8, 20), bias, table="FullyConnected")
    yield Case("FULLY_CONNECTED", image, filters(8, 4), bias, table="FullyConnected", keep_num_dims=True)
    yield Case("BATCH_MATMUL", x(2, 4, 5), filters(8, 4), table="BatchMatMul", adj_x=True, adj_y=True)
    pixels = np.stack([np.arange(256) / 127.5 - 1, np.zeros(256)]).astype(np.float32)  # all halves, and all zeros
    yield Case("FULLY_CONNECTED", Tensor(pixels), filters(8, 256), bias, table="FullyConnected")


@pytest.mark.parametrize("case", list(dynamic_range()), ids=repr)
def test_dynamic_range_operators_round_their_input_as_litert_does_by_default(case):
    results = ours(case.file(), case.inputs)
    case.results[0].shape = results[0].shape  # converters record it, and LiteRT chooses a kernel by it
    assert_same(results, litert(case.file(), case.inputs, "AUTO"))
