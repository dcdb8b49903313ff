"""Each pass fires, declines when it must, and leaves the outputs as they were."""

import math

import numpy as np
import pytest

import workbench as wb
from tests.graphs import Sketch, assert_close, meaning
from workbench import ops
from workbench.passes import optimise, shrink

POINTWISE = ops.Conv((1, 1), (1, 1), ((0, 0), (0, 0)))


def optimised(sketch, *outputs, tolerance=1e-5):
    graph = sketch.graph(*outputs)
    before = [repr(node) for node in graph.nodes]
    result = optimise(graph)
    assert [repr(node) for node in graph.nodes] == before
    for got, want in zip(meaning(result, sketch.feed), meaning(graph, sketch.feed), strict=True):
        assert_close(got, want, tolerance)
    return result


def names(sketch, *outputs):
    return [node.op.name for node in optimised(sketch, *outputs).nodes]


def conv(s, x=None, op=POINTWISE):
    return s.add(op, x or s.input(1, 4, 4, 4), s.random(4, 4, 1, 1))


def batch_norm(s, x):
    channels = x.sizes[1]
    return s.add(ops.BatchNorm(1e-3), x, *(s.random(channels) for _ in range(3)), s.random(channels) ** 2)


def test_batch_norm_folds_and_leaves_its_origin():
    s = Sketch()
    (node,) = optimised(s, batch_norm(s, conv(s))).nodes
    assert (node.op.name, node.origin) == ("Conv", ("n0", "n1"))


def test_a_graph_with_open_sizes_is_folded_once_for_all_of_them():
    b, s = wb.Builder(), Sketch()
    numbers = [s.random(4), s.random(4), s.random(4), s.random(4) ** 2]
    y = b.conv(b.input("x", (None, 4, None, None)), s.random(4, 4, 1, 1), name="conv")
    model = b.build(b.op("BatchNormalization", y, *numbers, name="norm"))
    assert [node.origin for node in shrink(model.graph).nodes] == [("conv", "norm")]
    session = model.compile(backends=["reference"])
    for x in (s.random(1, 4, 1, 1), s.random(2, 4, 3, 4)):
        assert_close(session.run(x)[0], meaning(model.graph, {"x": x})[0])
        assert session.plan.fates == {"conv": "step", "norm": "step"}


def test_batch_norm_folds_into_large_weights_without_storing_them():
    s = Sketch()
    (node,) = optimised(s, batch_norm(s, s.add(POINTWISE, s.input(1, 80, 2, 2), s.random(80, 80, 1, 1)))).nodes
    assert node.inputs[1].data is not node.inputs[1].data


def test_batch_norm_folds_into_a_grouped_transposed_convolution():
    s = Sketch()
    y = s.add(ops.ConvTranspose((2, 2), (1, 1), "same_upper", 2), s.input(1, 4, 3, 3), s.random(4, 3, 2, 2))
    assert names(s, batch_norm(s, y)) == ["ConvTranspose"]


def test_batch_norm_stays_when_the_result_is_needed_elsewhere():
    s = Sketch()
    y = conv(s)
    graph = optimised(s, y, batch_norm(s, y))
    assert [node.op.name for node in graph.nodes] == ["Conv", "Mul", "Add"]
    assert "needed elsewhere" in graph.nodes[1].notes[0]


def test_batch_norm_does_not_cross_an_activation():
    s = Sketch()
    assert names(s, batch_norm(s, s.add(ops.Relu(), conv(s)))) == ["Conv", "Relu", "Mul", "Add"]


def test_a_constant_along_the_width_is_no_bias():
    s = Sketch()
    assert names(s, s.add(ops.Add(), conv(s), s.random(4))) == ["Conv", "Add"]


@pytest.mark.parametrize(
    ("fill", "pads", "left"), [(0, [0, 0, 1, 0, 0, 0, 2, 1], 1), (1, [0, 0, 1, 0] * 2, 2), (0, [1, 0, 0, 0] * 2, 2)]
)
def test_only_zero_padding_of_the_picture_folds(fill, pads, left):
    s = Sketch()
    assert len(names(s, conv(s, s.add(ops.Pad(), s.input(1, 4, 4, 4), pads, fill)))) == left


@pytest.mark.parametrize(("pad", "folds"), [(0, True), (1, False)])
@pytest.mark.parametrize("at", [0, 1, 2])
def test_a_pooled_vector_is_multiplied_once(at, pad, folds):
    s = Sketch()
    parts = [s.input(2, 2, 4, 5), s.input(2, 1, 4, 5)]
    parts.insert(at, s.add(ops.Resize("linear"), s.input(2, 3, 1, 1), [2, 3, 4, 5]))
    op = ops.Conv((1, 1), (1, 1), ((pad, 0), (0, 0)))
    graph = optimised(s, s.add(op, s.add(ops.Concat(1), *parts), s.random(4, 6, 1, 1), s.random(4)))
    assert ("Resize" not in [node.op.name for node in graph.nodes]) == folds
    assert {name for node in graph.nodes for name in node.origin} == {"n0", "n1", "n2"}


@pytest.mark.parametrize(
    ("split", "perm", "left"),
    [
        ((1, 3, 2, 2, 4, 5), (0, 1, 4, 2, 5, 3), [ops.DepthToSpace(2)]),
        ((1, 2, 2, 3, 4, 5), (0, 3, 4, 1, 5, 2), [ops.DepthToSpace(2)]),
        ((1, 3, 2, 2, 4, 5), (0, 1, 4, 3, 5, 2), [ops.Reshape(), ops.Transpose((0, 1, 4, 3, 5, 2)), ops.Reshape()]),
    ],
)
def test_a_pixel_shuffle_moves_runs_of_channels(split, perm, left):
    s = Sketch()
    y = s.add(ops.Reshape(), s.add(POINTWISE, s.input(1, 2, 4, 5), s.random(12, 2, 1, 1), s.random(12)), list(split))
    y = s.add(ops.Reshape(), s.add(ops.Transpose(perm), y), [1, 3, 8, 10])
    assert [node.op for node in optimised(s, y).nodes] == [POINTWISE, *left]


def test_transposes_cancel_without_spreading_their_origins():
    s = Sketch()
    y = s.add(ops.TO_CHANNELS_LAST, conv(s, s.add(ops.TO_CHANNELS_FIRST, s.input(1, 3, 5, 4))))
    y = s.add(ops.Concat(-2), y, s.add(ops.Relu(), s.add(ops.Add(), y, s.random(4))))
    y = conv(s, s.add(ops.TO_CHANNELS_FIRST, s.add(ops.Pad("edge"), y, [0, 1, 0, 0, 0, 0, 2, 0], 0)))
    nodes = optimised(s, y).nodes
    assert [node.op.name for node in nodes] == ["Transpose", "Conv", "Add", "Relu", "Concat", "Pad", "Conv"]
    assert all(len(node.origin) == 1 for node in nodes)


def test_a_transpose_stays_before_an_operand_in_the_other_order():
    s = Sketch()
    y = s.add(ops.Add(), s.add(ops.Transpose((1, 0)), s.input(3, 3)), s.input(3, 3))
    assert names(s, y) == ["Transpose", "Add"]


def relu6_gate(s, x, shift=3):
    return s.add(ops.Clip(0, 6), s.add(ops.Add(), x, shift))


def erf_gate(s, x):
    return s.add(ops.Add(), s.add(ops.Erf(), s.add(ops.Div(), x, math.sqrt(2))), 1)


def layer_norm(s, x, axis=-1):
    centred = s.add(ops.Sub(), x, s.add(ops.ReduceMean(), x, [axis]))
    variance = s.add(ops.ReduceMean(), s.add(ops.Pow(), centred, 2), [axis])
    return s.add(ops.Div(), centred, s.add(ops.Sqrt(), s.add(ops.Add(), variance, 1e-5)))


def prelu(s, x, negative):
    return s.add(ops.Add(), s.add(ops.Relu(), x), s.add(ops.Mul(), s.random(40), negative))


SPELLINGS = [
    ("Silu", lambda s, x: s.add(ops.Mul(), s.add(ops.Sigmoid(), s.add(ops.Mul(), x, 1)), x)),
    ("HardSwish", lambda s, x: s.add(ops.Mul(), x, s.add(ops.HardSigmoid(1 / 6), x))),
    ("HardSwish", lambda s, x: s.add(ops.Div(), s.add(ops.Mul(), x, relu6_gate(s, x)), 6)),
    ("HardSwish", lambda s, x: s.add(ops.Mul(), x, s.add(ops.Div(), relu6_gate(s, x), 6))),
    ("Gelu", lambda s, x: s.add(ops.Mul(), s.add(ops.Mul(), x, erf_gate(s, x)), 0.5)),
    ("Gelu", lambda s, x: s.add(ops.Mul(), s.add(ops.Mul(), x, 0.5), erf_gate(s, x))),
    ("Normalize", layer_norm),
    ("PRelu", lambda s, x: prelu(s, x, s.add(ops.Mul(), s.add(ops.Sub(), x, s.add(ops.Abs(), x)), 0.5))),
    ("PRelu", lambda s, x: prelu(s, x, s.add(ops.Relu(), s.add(ops.Neg(), x)))),
]


@pytest.mark.parametrize(("name", "spell"), SPELLINGS)
def test_spelt_out_functions_are_recognised(name, spell):
    s = Sketch()
    assert names(s, spell(s, s.given(s.random(3, 40, scale=3)))) == [name]


@pytest.mark.parametrize(
    "spell",
    [
        lambda s, x: s.add(ops.Mul(), x, relu6_gate(s, x, shift=2)),
        lambda s, x: s.add(ops.Mul(), s.add(ops.Sigmoid(), x), s.input(3, 40)),
        lambda s, x: s.add(ops.Mul(), x, s.add(ops.HardSigmoid(0.2), x)),
    ],
)
def test_lookalikes_are_left_alone(spell):
    s = Sketch()
    assert not {"Silu", "HardSwish", "Normalize"} & set(names(s, spell(s, s.input(3, 40))))


def test_a_layer_norm_over_the_channels_is_recognised_between_transposes():
    s = Sketch()
    assert names(s, layer_norm(s, s.input(2, 7, 3, 5), axis=1)) == ["Transpose", "Normalize", "Transpose"]


@pytest.mark.parametrize(("kernel", "name"), [((4, 5), "ReduceMean"), ((4, 4), "AveragePool")])
def test_a_pool_over_the_whole_picture_is_a_reduction(kernel, name):
    s = Sketch()
    assert names(s, s.add(ops.AveragePool(kernel, (1, 1), (1, 1), ((0, 0), (0, 0))), s.input(2, 3, 4, 5))) == [name]


def test_half_precision_is_computed_in_float32_between_nodes():
    s = Sketch()
    x = s.given(np.float16([300, 1]))
    y = s.add(ops.Div(), s.add(ops.Mul(), x, x), x)  # the square overflows float16
    (got,) = meaning(optimise(s.graph(y)), s.feed)
    assert got.dtype == np.float16 and got.tolist() == [300, 1]
