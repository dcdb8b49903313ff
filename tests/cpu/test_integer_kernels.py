"""The integer kernels give the very integers that the operators define."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.cpu.guarded import check
from tests.cpu.test_kernels import added, channels, paddings, pairs, sides, sliced
from tests.graphs import Sketch, meaning
from workbench import ops
from workbench.backends.cpu.isa import BYTE_PAIRS
from workbench.backends.cpu.tiling.layers import WinogradConv
from workbench.backends.cpu.tiling.registers import RegisterTile
from workbench.passes import optimise
from workbench.tensors.types import Quant

dtypes = st.sampled_from([np.dtype("uint8"), np.dtype("int8")])
roundings = st.sampled_from(["onnx", "tflite"])
seeds = st.integers(0, 1000)


def integers(s, dtype, *shape):
    limits = np.iinfo(dtype)
    return s.rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def quant(s, dtype, scale):
    """Now and then the zero point is outside the type's range."""
    return Quant.of(scale * s.rng.uniform(0.5, 2), np.iinfo(dtype).min + s.rng.choice([0, 128, 77, 255, -43]))


def real_input(s, dtype, *shape, last=True):
    if last and len(shape) == 4:
        x = s.add(ops.TO_CHANNELS_FIRST, s.given(integers(s, dtype, shape[0], *shape[2:], shape[1])))
    else:
        x = s.given(integers(s, dtype, *shape))
    return s.add(ops.Dequantize(quant(s, dtype, 0.02)), x)


def real_weights(s, shape, axis, symmetric=True):
    scale = 0.02 * (np.prod(shape) / shape[axis]) ** -0.5
    if symmetric:
        return s.add(
            ops.Dequantize(Quant.of(scale * s.rng.uniform(0.3, 1, shape[axis]), 0, axis)), integers(s, "int8", *shape)
        )
    return s.add(ops.Dequantize(Quant.of(scale, s.rng.integers(256))), integers(s, "uint8", *shape))


def stored(s, y, dtype, rounding, scale=0.03):
    return s.add(ops.Quantize(quant(s, dtype, scale), dtype, rounding), y)


def real(s, y):
    return s.add(ops.Dequantize(y.type.quant), y)


def exactly(s, *outputs, operator, steps=1):
    """cpu equals the integer operators, which are within `steps` of the float arithmetic that they stand for."""
    graph = optimise(s.graph(*outputs))
    assert operator in [node.op.name for node in graph.nodes]
    expected = meaning(graph, s.feed)
    for got, want in zip(expected, meaning(s.graph(*outputs), s.feed), strict=True):
        assert steps is None or np.abs(got.astype(float) - want).max() <= steps
    return check(s, *outputs, expected=expected)


@settings(max_examples=80)
@given(
    seeds,
    dtypes,
    roundings,
    channels,
    channels,
    sides,
    sides,
    pairs(1, 3),
    pairs(1, 2),
    pairs(1, 2),
    paddings,
    st.sampled_from([1, 1, 2, 0]),
    st.booleans(),
    st.booleans(),
)
def test_convolution(
    seed, dtype, rounding, depth, count, h, w, kernel, strides, dilations, padding, groups, symmetric, last
):
    s = Sketch(seed)
    depth, count, groups = (depth, count, groups) if groups else (1, 1, depth)
    weights = real_weights(s, (count * groups, depth, *kernel), 0, symmetric)
    x = real_input(s, dtype, 2, depth * groups, h, w, last=last)
    y = added(s, ops.Conv(strides, dilations, padding, groups), x, weights, s.random(count * groups))
    y = s.add(ops.Clip(0, 2), y) if seed % 2 else y
    exactly(s, stored(s, y, dtype, rounding), operator="IntegerConv")


@settings(max_examples=20)
@given(seeds, dtypes, channels, channels, sides, sides, paddings)
def test_winograd_is_exact(seed, dtype, depth, count, h, w, padding):
    assume(depth * count > 1)
    s = Sketch(seed)
    weights = real_weights(s, (count, depth, 3, 3), 0, symmetric=False)
    y = stored(
        s, added(s, ops.Conv((1, 1), (1, 1), padding), real_input(s, dtype, 1, depth, h, w), weights), dtype, "onnx"
    )

    def forced(x):
        return WinogradConv(x.depth, x.shape, x.window, x.weights, side=2, reads=x.reads)

    with (
        patch("workbench.backends.cpu.operators.integer_layers.choose_algorithm", forced),
        patch("workbench.backends.cpu.operators.integer_layers.VNNI", False),
    ):
        assert "winograd_2x2" in exactly(s, y, operator="IntegerConv")


@settings(max_examples=30)
@given(seeds, dtypes, channels, channels, sides, pairs(1, 3), pairs(1, 2), paddings)
def test_the_byte_layout_that_vnni_uses(seed, dtype, depth, count, side, kernel, dilations, padding):
    """Without VNNI, portable code stands in for its one instruction."""
    s = Sketch(seed)
    weights = real_weights(s, (count, depth, *kernel), 0)
    y = added(
        s, ops.Conv((1, 1), dilations, padding), real_input(s, dtype, 1, depth, side, side), weights, s.random(count)
    )
    with (
        patch("workbench.backends.cpu.operators.integer_layers.VNNI", True),
        patch("workbench.backends.cpu.tiling.layers.choose_register_tile", lambda *_: RegisterTile(6, 2)),
    ):
        exactly(s, stored(s, y, dtype, "onnx"), operator="IntegerConv")


@pytest.mark.skipif(not BYTE_PAIRS, reason="this processor has no pmaddubsw")
@pytest.mark.hardware
@settings(max_examples=30)
@given(seeds, dtypes, channels, channels, sides, pairs(1, 3), pairs(1, 2), paddings, st.integers(1, 2))
def test_byte_pairs_serve_only_weights_that_cannot_saturate(
    seed, dtype, depth, count, side, kernel, dilations, padding, groups
):
    assume(depth * count > 1)
    s = Sketch(seed)
    numbers = s.rng.choice(np.int8([-64, 64, 63, 1]), (count * groups, depth, *kernel))
    is_safe = seed % 2 == 0 or depth == 1
    if not is_safe:
        numbers[-1, :2, 0, 0] = 64, 65
    x = s.add(ops.Dequantize(Quant.of(0.02, 3)), s.given(integers(s, dtype, 1, depth * groups, side, side)))
    weights = s.add(ops.Dequantize(Quant.of(0.02 * numbers[0].size ** -0.5)), numbers)
    y = added(s, ops.Conv((1, 1), dilations, padding, groups), x, weights)
    with (
        patch("workbench.backends.cpu.operators.integer_layers.VNNI", False),
        patch("workbench.backends.cpu.operators.integer_layers.quickest", side_effect=lambda ways: ways[-1]) as offered,
        patch("workbench.backends.cpu.tiling.layers.choose_register_tile", lambda *_: RegisterTile(6, 2)),
    ):
        exactly(s, stored(s, y, dtype, "onnx"), operator="IntegerConv")
    assert offered.called == is_safe


def test_a_quantized_silu_is_one_table():
    s, int8 = Sketch(), np.dtype("int8")
    x = real_input(s, int8, 3, 100)
    gate = real(s, s.add(ops.Quantize(Quant.of(1 / 256, -128), int8, "tflite"), s.add(ops.Sigmoid(), x)))
    assert exactly(s, stored(s, s.add(ops.Mul(), x, gate), int8, "tflite"), operator="Lookup") == ["look_up"]


@pytest.mark.parametrize("relu", [False, True])
def test_rounding_twice_at_its_ties(relu):
    """Powers of two make ties in both roundings, and factors near and above one take other shifts."""
    s, factors = Sketch(), np.float32([2**-9, 2**-3, 2**-2, 0.3, 0.375, 2**-1, 0.75, 1, 1.5, 1e-12])
    x = s.add(ops.Dequantize(Quant.of(1, 128)), s.given(np.arange(256, dtype=np.uint8).reshape(1, 1, 16, 16)))
    weights = s.add(ops.Dequantize(Quant.of(factors, 0, 0)), np.full((len(factors), 1, 1, 1), 3, np.int8))
    y = s.add(ops.Conv((1, 1), (1, 1), "same_upper"), x, weights)
    y = s.add(ops.Quantize(Quant.of(1, -20), np.dtype("int8"), "tflite"), s.add(ops.Relu(), y) if relu else y)
    exactly(s, y, operator="IntegerConv")


@pytest.mark.parametrize("pooled", [False, True])
def test_branches_with_scales_of_their_own(pooled):
    s, uint8 = Sketch(), np.dtype("uint8")
    y = s.add(ops.Concat(1), *(real_input(s, uint8, 1, depth, 6, 6, last=False) for depth in (3, 8, 5)))
    y = s.add(ops.MaxPool((2, 2), (2, 2), (1, 1), "same_upper"), y) if pooled else y
    y = s.add(ops.Conv((1, 1), (1, 1), "same_upper"), y, real_weights(s, (7, 16, 3, 3), 0), s.random(7))
    assert "concat" not in exactly(s, stored(s, y, uint8, "onnx"), operator="IntegerConv")


def test_sums_never_saturate():
    s = Sketch()
    x = s.add(ops.Dequantize(Quant.of(1.0)), s.given(np.full((3, 4096), 255, np.uint8)))
    weights = s.add(ops.Dequantize(Quant.of(1.0)), np.int8([[127, -128]] * 4096))
    session = s.session(s.add(ops.MatMul(), x, weights))
    assert session.run(s.feed)[0].tolist() == [[255 * 127 * 4096, -255 * 128 * 4096]] * 3
    assert {step.precision for step in session.plan.steps} == {"int8"}


@settings(max_examples=25)
@given(seeds, dtypes, roundings, channels, st.integers(6, 50), st.integers(1, 2), st.sampled_from([1 << 15, 1 << 20]))
def test_a_residual_block_in_strips(seed, dtype, rounding, depth, side, stride, cache_bytes):
    s, same = Sketch(seed), ((1, 1), (1, 1), "same_upper")
    y = x = real_input(s, dtype, 1, depth, side, side)
    for shape, groups in (
        ((3 * depth, depth, 1, 1), 1),
        ((3 * depth, 1, 3, 3), 3 * depth),
        ((depth, 3 * depth, 1, 1), 1),
    ):
        y = s.add(ops.Conv(*same, groups), y, real_weights(s, shape, 0), s.random(shape[0]))
        y = real(s, stored(s, y, dtype, rounding))
    y = real(s, stored(s, s.add(ops.Relu(), s.add(ops.Add(), *((x, y) if seed % 2 else (y, x)))), dtype, rounding))
    y = stored(s, s.add(ops.MaxPool((3, 3), (stride, stride), (1, 1), "same_upper"), y), dtype, rounding)
    with patch("workbench.backends.cpu.tiling.strips.L2_BYTES", cache_bytes):
        assert "integer_add" not in exactly(s, y, operator="IntegerAdd", steps=None)
    with sliced():
        exactly(s, y, operator="IntegerAdd", steps=None)


@settings(max_examples=25)
@given(seeds, dtypes, roundings, sides, channels, channels, st.sampled_from([0.03, 1e-4]))
def test_matmul(seed, dtype, rounding, rows, length, count, scale):
    s = Sketch(seed)
    y = s.add(ops.MatMul(), real_input(s, dtype, 2, rows, length), real_weights(s, (length, count), 1))
    exactly(
        s,
        stored(s, s.add(ops.Add(), y, s.random(count)), dtype, rounding, scale),
        operator="IntegerMatMul",
        steps=1 if scale > 0.01 else 4,
    )


@given(seeds, dtypes, roundings, channels, st.sampled_from([ops.Add(), ops.Sub(), ops.Mul()]), st.booleans())
def test_pairs(seed, dtype, rounding, count, op, broadcast):
    s = Sketch(seed)
    y = s.add(
        op,
        real_input(s, dtype, 2, count, 3, 5),
        real_input(s, dtype, 2, count, *((1, 1) if broadcast else (3, 5)), last=False),
    )
    exactly(s, stored(s, y, dtype, rounding), operator="IntegerMul" if op == ops.Mul() else "IntegerAdd")


OTHERS = {
    "Lookup": lambda s, x: s.add(ops.Mul(), x, s.add(ops.Sigmoid(), s.add(ops.Mul(), x, 1.7))),
    "IntegerConv": lambda s, x: s.add(ops.AveragePool((3, 2), (2, 1), (1, 1), "same_upper"), x),
    "ReduceSum": lambda s, x: s.add(ops.ReduceMean(), x, [2, 3]),
    "Resize": lambda s, x: s.add(ops.Resize("linear", axes=(2, 3)), x, [12, 20]),
    "Concat": lambda s, x: s.add(ops.Concat(1), x, real_input(s, np.dtype("int8"), *x.sizes)),
    "Pad": lambda s, x: s.add(ops.Pad("edge"), s.add(ops.Resize("nearest", axes=(2,)), x, [9]), [0, 0, 1, 2] * 2, 0),
}


@pytest.mark.parametrize("operator", OTHERS)
@settings(max_examples=10)
@given(seeds, dtypes, roundings, channels)
def test_other_operators(operator, seed, dtype, rounding, count):
    s = Sketch(seed)
    exactly(s, stored(s, OTHERS[operator](s, real_input(s, dtype, 2, count, 6, 5)), dtype, rounding), operator=operator)


@pytest.mark.parametrize(
    ("rounding", "expected"), [("onnx", [-2, -2, 0, 0, 2, 2, 0]), ("tflite", [-3, -2, -1, 1, 2, 3, 0])]
)
def test_quantize_ties_and_limits(rounding, expected):
    s = Sketch()
    x = s.given(np.float32([-2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 0.49999997, np.inf, -np.inf, np.nan, 1e20]) * 0.25)
    y = s.add(ops.Quantize(Quant.of(0.25, 3), np.dtype("int8"), rounding), x)
    check(s, y, real(s, y))
    assert meaning(s.graph(y), s.feed)[0].tolist() == [*np.add(expected, 3), 127, -128, -128, 127]
