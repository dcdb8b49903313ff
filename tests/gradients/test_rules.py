"""Every rule against finite differences of the operator's own NumPy meaning, in float64."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.graphs import Sketch, assert_close, meaning
from workbench import ops
from workbench.graph.graph import Op
from workbench.passes.gradients.table import RULES
from workbench.runtime.gradients import Derivative
from workbench.runtime.part import derive

STEP = 1e-6


class Case(Sketch):
    """Draws sizes and settings from its seed, which gives the same case in either float type."""

    def __init__(self, seed, dtype):
        super().__init__(seed)
        self.dtype = dtype

    def numbers(self, *shape):
        return self.random(*shape, scale=2).astype(self.dtype)

    def x(self, *shape):
        return self.given(self.numbers(*shape))

    def within(self, low, high, *shape):
        return self.given(self.rng.uniform(low, high, shape or self.sizes(2)).astype(np.float32).astype(self.dtype))

    def sizes(self, rank, low=1, high=4):
        return tuple(self.rng.integers(low, high + 1, rank).tolist())

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def axis(self, rank):
        return int(self.rng.integers(-rank, rank))

    def broadcasting(self):
        """Two shapes that broadcast, each with axes of 1 and perhaps with fewer axes."""
        full = self.sizes(3, 2)
        return [tuple(self.pick(1, size, size) for size in full)[self.pick(0, 0, 1, 3) :] for _ in range(2)]

    def window(self, rank):
        pads = tuple(self.sizes(2, 0, 3) for _ in range(rank))
        return self.sizes(rank, 1, self.pick(1, 3)), self.sizes(rank, 1, 2), self.pick(pads, pads, "same_upper")


def unary(op, low=-4, high=4):
    return lambda c: c.add(op, c.within(low, high))


def binary(op):
    return lambda c: c.add(op, *(c.x(*shape) for shape in c.broadcasting()))


def convolution(kind):
    def build(c):
        rank = c.pick(1, 2, 2)
        groups, depth, each = c.sizes(3, 1, 3)
        kernel = c.sizes(rank, 1, 3)
        x = c.x(c.pick(1, 2), groups * depth, *c.sizes(rank, 7, 9))
        make = c.pick(c.x, c.numbers)  # weights that the model computes, or constant ones
        if kind is ops.Conv:
            return c.add(kind(*c.window(rank), groups), x, make(groups * each, depth, *kernel), make(groups * each))
        op = kind(*c.window(rank), groups, c.sizes(rank, 0, 1))
        return c.add(op, x, make(groups * depth, each, *kernel), make(groups * each))

    return build


def pool(kind):
    def build(c):
        rank = c.pick(1, 2, 2)
        kernel = c.sizes(rank, 2, 3)
        pads = c.pick(tuple(c.sizes(2, 0, 1) for _ in kernel), "same_lower")
        extra = [c.pick(False, True)] * (kind is ops.AveragePool)
        op = kind(kernel, c.sizes(rank, 1, 3), c.sizes(rank, 1, 2), pads, c.pick(False, True), *extra)
        return c.add(op, c.x(2, 3, *c.sizes(rank, 6, 9)))

    return build


def matmul(c):
    rows, inner, columns = c.sizes(3)
    left, right = (batch[1:] for batch in c.broadcasting())
    shapes = c.pick((*left, rows, inner), (inner,)), c.pick((*right, inner, columns), (inner,))
    return c.add(ops.MatMul(), *(c.x(*shape) for shape in shapes))


def reduction(kind):
    return lambda c: c.add(kind(c.pick(False, True)), c.x(*c.sizes(3)), *c.pick([], [[c.axis(3)]], [[0, -1]]))


def product_with_zeros(c):
    x = c.numbers(3, 4) * (c.rng.random((3, 4)) > 0.3)
    return c.add(ops.ReduceProd(), c.given(x), [1])


def slicing(c):
    starts, ends = c.rng.integers(-8, 8, (2, 2)).tolist()
    part = c.add(ops.Slice(), c.x(6, 2, 7), starts, ends, [0, -1], [c.pick(1, 2, 3, -1, -2) for _ in range(2)])
    return c.add(ops.Concat(0), c.add(ops.Reshape(), part, [-1]) if part.type.size else c.x(1), c.x(1))


def padding(mode):
    def build(c):
        fill = c.x() if mode == "constant" else c.numbers()
        return c.add(ops.Pad(mode), c.x(5, 6), c.sizes(4, -1, 2), fill)

    return build


def gather(c):
    indices = c.rng.integers(-3, 3, c.pick((), (5,), (2, 3)))
    return c.add(ops.Gather(c.axis(3)), c.x(3, 4, 3), c.pick(np.asarray, c.given)(np.asarray(indices)))


def gather_nd(c):
    batch = c.pick(0, 1, 2)
    return c.add(ops.GatherND(batch), c.x(3, 4, 3, 3), c.rng.integers(-3, 3, (3, 4, 5, c.pick(1, 2))))


def scatter_nd(c):
    return c.add(ops.ScatterND(c.pick("none", "add")), c.x(5, 3), c.rng.permutation(5)[:3, None], c.x(3, 3))


def scatter_elements(c):
    indices = c.rng.random((3, 5)).argsort(1)[:, :2]
    return c.add(ops.ScatterElements(c.pick("none", "add"), 1), c.x(3, 5), indices, c.x(3, 2))


def resize(c):
    mode = c.pick("nearest", "linear", "cubic")
    op = ops.Resize(mode, c.pick("half_pixel", "align_corners", "asymmetric"), axes=(2, 3), antialias=c.pick(0, 1))
    return c.add(op, c.x(1, 2, *c.sizes(2, 2, 6)), c.sizes(2, 1, 9))


def grid_sample(c):
    axes = c.pick(2, 2, 3)
    op = ops.GridSample(c.pick("linear", "linear", "nearest"), c.pick("zeros", "border"), c.pick(False, True))
    return c.add(op, c.x(2, 3, *c.sizes(axes, 2)), c.within(-1.4, 1.4, 2, *c.sizes(axes), axes))


def split(c):
    first, _, last = c.add_many(ops.Split(1, 3), c.x(2, 6), [1, 2, 3])
    return c.add(ops.Mul(), first, last)


def picked_by_the_data(c):
    """As after a detector's threshold: every size from here on is known only at run time."""
    x = c.x(12, 4)
    is_kept = c.add(ops.Greater(), c.add(ops.Gather(1), x, np.array(0)), -1)
    rows = c.add(ops.GatherND(), x, c.add(ops.Transpose((1, 0)), c.add(ops.NonZero(), is_kept)))
    rows = c.add(ops.Concat(0), c.x(2, 4), c.add(ops.Mul(), rows, c.x(4)), c.x(1, 4))
    return c.add(ops.ReduceMean(), c.add(ops.Slice(), c.add(ops.Tanh(), rows), [1, 1], [-1, 4], [0, 1], [1, 2]), [0])


def flat(op, inputs=1):
    """The gradient of a step is zero, so only the way round it counts."""

    def build(c):
        x = c.x(3, 4)
        step = c.add(op, *[x, c.x(3, 4)][:inputs])
        return c.add(ops.Mul(), c.add(ops.Cast(c.dtype), step), x)

    return build


SMOOTH = "Neg Abs Exp Expm1 Erf Sin Cos Atan Sinh Cosh Tanh Asinh Relu Sigmoid HardSwish Silu Softplus Gelu Identity"
CASES = {
    **{name: unary(getattr(ops, name)()) for name in SMOOTH.split()},
    **{name: unary(getattr(ops, name)(), -0.9, 0.9) for name in ("Tan", "Asin", "Acos", "Atanh", "Log1p")},
    **{name: unary(getattr(ops, name)(), 1.1, 5) for name in ("Sqrt", "Log", "Acosh")},
    **{name: binary(getattr(ops, name)()) for name in ("Add", "Sub", "Mul", "Max", "Min", "PRelu")},
    **{name: reduction(getattr(ops, f"Reduce{name}")) for name in ("Sum", "Mean", "Prod")},
    **{f"Reduce{name}": reduction(getattr(ops, f"Reduce{name}")) for name in ("Max", "Min")},
    **{f"Pad {mode}": padding(mode) for mode in ("constant", "reflect", "edge", "wrap", "symmetric")},
    **{name: flat(getattr(ops, name)()) for name in ("Sign", "Floor", "Ceil")},
    "Less": flat(ops.Less(), 2),
    "ArgMax": flat(ops.ArgMax(1)),
    "tanh Gelu": unary(ops.Gelu(approximate=True)),
    "Clip": unary(ops.Clip(-1, 2)),
    "LeakyRelu": unary(ops.LeakyRelu(0.2)),
    "Elu": unary(ops.Elu(1.5)),
    "HardSigmoid": unary(ops.HardSigmoid(0.2, 0.4)),
    "Cast": lambda c: c.add(ops.Cast(c.dtype), c.x(3)),
    "Div": lambda c: c.add(ops.Div(), c.x(2, 3), c.within(0.5, 3, 3)),
    "Mod": lambda c: c.add(ops.Mod(c.pick(False, True)), c.x(2, 3), c.within(0.5, 3, 3)),
    "Pow": lambda c: c.add(ops.Pow(), c.within(0.5, 3, 2, 3), c.within(-2, 2, 3)),
    "whole Pow": lambda c: c.add(ops.Pow(), c.x(2, 3), np.array(c.pick(0, 2, 3))),
    "Where": lambda c: c.add(ops.Where(), c.rng.random((3, 1)) > 0.5, c.x(3, 4), c.x(4)),
    "MatMul": matmul,
    "Conv": convolution(ops.Conv),
    "ConvTranspose": convolution(ops.ConvTranspose),
    "MaxPool": pool(ops.MaxPool),
    "AveragePool": pool(ops.AveragePool),
    "whole AveragePool": lambda c: c.add(ops.AveragePool((3, 4), (2, 2), (1, 1), ((0, 0),) * 2), c.x(1, 2, 3, 4)),
    "Prod with zeros": product_with_zeros,
    "CumSum": lambda c: c.add(ops.CumSum(c.pick(False, True), c.pick(False, True)), c.x(3, 4), np.array(c.axis(2))),
    "TopK": lambda c: c.add_many(ops.TopK(c.axis(2), c.pick(False, True)), c.x(4, 5), [2])[0],
    "Softmax": lambda c: c.add(ops.Softmax(c.axis(3)), c.x(*c.sizes(3, 2))),
    "LogSoftmax": lambda c: c.add(ops.LogSoftmax(c.axis(3)), c.x(*c.sizes(3, 2))),
    "Normalize": lambda c: c.add(ops.Normalize(c.axis(3), 0.01), c.x(*c.sizes(3, 3))),
    "BatchNorm": lambda c: c.add(ops.BatchNorm(0.01), c.x(2, 3, 4), c.x(3), c.x(3), c.x(3), c.within(0.5, 2, 3)),
    "Reshape": lambda c: c.add(ops.Reshape(), c.x(2, 3, 4), [0, -1, 2]),
    "Squeeze": lambda c: c.add(ops.Unsqueeze(), c.add(ops.Squeeze(), c.x(2, 1, 4)), [0]),
    "Transpose": lambda c: c.add(ops.Transpose(tuple(c.rng.permutation(3).tolist())), c.x(2, 3, 4)),
    "DepthToSpace": lambda c: c.add(ops.DepthToSpace(2, c.pick(False, True)), c.x(1, 8, 2, 3)),
    "SpaceToDepth": lambda c: c.add(ops.SpaceToDepth(2, c.pick(False, True)), c.x(1, 3, 4, 6)),
    "Expand": lambda c: c.add(ops.Expand(), c.x(3, 1), [2, 1, 4]),
    "Tile": lambda c: c.add(ops.Tile(), c.x(*c.sizes(3)), c.sizes(3, 1, 3)),
    "Concat": lambda c: c.add(ops.Concat(-1), x := c.x(2, 3), c.x(2, 1), x),
    "Split": split,
    "Slice": slicing,
    "Gather": gather,
    "GatherElements": lambda c: c.add(ops.GatherElements(c.axis(2)), c.x(3, 4), c.rng.integers(-3, 3, (3, 4))),
    "GatherND": gather_nd,
    "ScatterND": scatter_nd,
    "ScatterElements": scatter_elements,
    "Resize": resize,
    "GridSample": grid_sample,
    "open sizes": picked_by_the_data,
}
# These round on purpose, and test_session.py has them.
STRAIGHT_THROUGH = (ops.Round, ops.Quantize, ops.Dequantize)


def gradients_of(name, seed, dtype, backends):
    """The case, its graph, random weights for the result, and the gradient of each float input."""
    case = Case(seed, dtype)
    y = CASES[name](case)
    graph = case.graph(y)
    weights = case.numbers(*meaning(graph, case.feed)[0].shape)
    names = [each for each, array in case.feed.items() if array.dtype == dtype]
    found = derive(case.session(y, backends=backends), Derivative({y.name: weights}, names), case.feed)
    return case, graph, weights, dict(zip(names, found, strict=True))


@pytest.mark.parametrize("name", CASES)
def test_a_rule_agrees_with_finite_differences(name):
    @settings(max_examples=25 if name.startswith(("Conv", "Mat", "Slice", "Grid")) or "Pool" in name else 6)
    @given(st.integers(0, 2**32))
    def check(seed):
        case, graph, weights, gradients = gradients_of(name, seed, np.float64, ["reference"])
        for each, gradient in gradients.items():
            x = case.feed[each]
            assert gradient.shape == x.shape
            direction = case.numbers(*x.shape)
            ahead, behind = (meaning(graph, case.feed | {each: x + step * direction})[0] for step in (STEP, -STEP))
            slope = np.sum(weights * (ahead - behind)) / (2 * STEP)
            assert np.sum(gradient * direction) == pytest.approx(slope, rel=1e-5, abs=1e-6)

    check()


@pytest.mark.parametrize("name", CASES)
def test_the_kernels_give_the_same_gradient(name):
    for seed in range(6 if name.startswith("Conv") or "Pool" in name else 1):
        *_, expected = gradients_of(name, seed, np.float64, ["reference"])
        *_, found = gradients_of(name, seed, np.float32, ["cpu", "reference"])
        for each, gradient in found.items():
            assert_close(gradient, expected[each].astype(np.float32), 1e-4, least_scale=1)


def test_each_operator_has_a_rule_and_each_rule_a_case():
    kinds = {kind for kind in vars(ops).values() if isinstance(kind, type) and issubclass(kind, Op)}
    leaves = {kind for kind in kinds if not any(other is not kind and issubclass(other, kind) for other in kinds)}
    leaves -= {ops.LSTM, ops.GRU, ops.RNN, ops.RoiAlign}  # they are refused by name, and so are these
    leaves = {kind for kind in leaves if not issubclass(kind, ops.Nested | ops.SequenceOp)}
    assert {kind.__name__ for kind in leaves if not issubclass(kind, tuple(RULES))} == {"OnnxNode", "Range"}
    tried = set()
    for build in CASES.values():
        build(case := Case(0, np.float64))
        tried.update(kind for node in case.nodes for kind in type(node.op).__mro__)
    assert {kind for kind, rules in RULES.items() if rules} - tried == set(STRAIGHT_THROUGH)


def test_elements_that_tie_for_a_maximum_get_its_gradient_once():
    sketch = Sketch()
    x = sketch.given(np.ones((1, 1, 2, 4), np.float32))
    pooled = sketch.add(ops.MaxPool((2, 2), (2, 2), (1, 1), ((0, 0), (0, 0))), x)
    largest = sketch.add(ops.ReduceMax(), x)
    session = sketch.session(pooled, largest, backends=["reference"])
    assert session.gradients(sketch.feed, 0, 1)["x0"].tolist() == [[[[0, 0, 1, 0], [0, 0, 0, 0]]]]
    assert (session.gradients(sketch.feed, 1, 0)["x0"] == 1 / 8).all()
