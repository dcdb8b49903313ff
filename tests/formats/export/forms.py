"""Examples of every operator. An array is fed when the model runs; a list or a `Fixed` is a constant."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from workbench import ops
from workbench.formats.onnx.lowerings.recurrent import ACTIVATIONS
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Graph, Value
from workbench.ops.recurrent import GateFunction
from workbench.tensors.types import Quant, TensorType

_rng = np.random.default_rng(0)
FAR = np.iinfo(np.int64).max


@dataclass
class Fixed:
    data: np.ndarray


def graph_of(op, operands, open_sizes=False):
    """An example as a graph of one node, and the arrays to feed it. `open_sizes` hides those of the first input."""
    b, feed, values = GraphBuilder(), {}, []
    for at, x in enumerate(operands):
        if isinstance(x, list | Fixed):
            values.append(b.constant(x.data) if isinstance(x, Fixed) else b.constant(x, np.int64))
        else:
            feed[f"x{at}"] = x = np.asarray(x)
            shape = (None,) * x.ndim if open_sizes and at == 0 else x.shape
            values.append(Value(TensorType(x.dtype, shape), name=f"x{at}"))
    b.origin = ("node",)
    results = b.add_many(op, *values)
    inputs, names = tuple(x for x in values if x.name), tuple(f"y{at}" for at in range(len(results)))
    return Graph(tuple(b.nodes), inputs, results, names), feed


def floats(*shape, low=-3, high=3):
    return _rng.uniform(low, high, shape).astype(np.float32)


def ints(*shape, low=-9, high=10, dtype=np.int32):
    return _rng.integers(low, high, shape).astype(dtype)


def flags(*shape):
    return _rng.random(shape) < 0.5


def f32(*numbers):
    return Fixed(np.array(numbers, np.float32))


def elementwise():
    halves = np.arange(-6, 7, dtype=np.float32) / 2
    plain = (
        "Abs Neg Sign Floor Ceil Round Exp Expm1 Erf Sin Cos Tan Atan Sinh Cosh Tanh Asinh Relu Sigmoid HardSwish Silu"
    )
    for op in [getattr(ops, name)() for name in [*plain.split(), "Softplus", "Gelu"]]:
        yield op, np.concatenate([halves, floats(20)])
    for op in ops.Gelu(True), ops.LeakyRelu(0.1), ops.Elu(2), ops.HardSigmoid(0.3, 0.4), ops.Clip(0, 1), ops.Clip(2, 1):
        yield op, floats(3, 9)
    yield ops.Clip(low=0), np.array([-np.inf, -1, 2, np.inf], np.float32)
    yield ops.Clip(high=3), ints(9)
    for kind in ops.Asin, ops.Acos, ops.Atanh, ops.Log1p:
        yield kind(), floats(9, low=-0.9, high=0.9)
    for kind in ops.Sqrt, ops.Log, ops.Acosh:
        yield kind(), floats(9, low=1)
    yield ops.IsNaN(), np.array([1, np.nan, np.inf], np.float32)
    comparisons = ops.Equal, ops.Less, ops.LessOrEqual, ops.Greater, ops.GreaterOrEqual
    arithmetic = [kind() for kind in (ops.Add, ops.Sub, ops.Mul, ops.Div, ops.Min, ops.Max, ops.Mod, *comparisons)]
    for op in *arithmetic, ops.Mod(fmod=True):
        yield op, halves[:, None], np.array([-2, 0.5, 1.5], np.float32)
        yield op, ints(12, 1), np.array([-4, 1, 3], np.int32)
    yield ops.PRelu(), floats(2, 3, 4), floats(3, 1)
    yield ops.PRelu(), floats(4), floats(3, 1)
    yield ops.Pow(), floats(5, low=0.1), floats(5)
    yield ops.Pow(), floats(5), ints(5, low=0, high=4, dtype=np.uint8)
    yield ops.Pow(), ints(5, low=-3, high=4), ints(5, low=0, high=4)
    for kind in ops.And, ops.Or, ops.Xor:
        yield kind(), flags(9), flags(9)
        yield kind(), ints(9), ints(9)
    for kind, dtype in product([ops.ShiftLeft, ops.ShiftRight], [np.uint8, np.int32]):
        yield kind(), ints(20, low=-99, high=99, dtype=dtype), ints(20, low=0, high=5, dtype=dtype)
    yield from [(ops.Not(), flags(5)), (ops.Not(), ints(5)), (ops.Max(), flags(9), flags(9))]
    yield from [(ops.Where(), flags(3, 1), floats(4), floats(3, 4)), (ops.Where(), flags(9), flags(9), flags(9))]
    for dtype in np.int32, bool, np.float16, np.float32:
        yield ops.Cast(dtype), halves


def quantization():
    for quant, dtype in [
        (Quant.of(0.5, 3), np.int8),
        (Quant.of(0.02, 128), np.uint8),
        (Quant.of(0.001, -7), np.int16),
        (Quant.of([0.1, 0.02, 0.3], [0, 1, 2], axis=1), np.int8),
        (Quant.of(0.023529, -43), np.uint8),  # a zero point that the type cannot hold
        (Quant.of([0.1, 0.02, 0.3], [0, 5, 0], axis=-2), np.int32),
        (Quant.of(0.25), np.int32),
    ]:
        yield ops.Quantize(quant, np.dtype(dtype)), np.round(floats(2, 3, 8) * 4) / 4
        yield ops.Dequantize(quant), ints(2, 3, 8, low=0, high=127, dtype=dtype)
    yield ops.Quantize(Quant.of(0.013, 1), np.dtype(np.int8), "tflite"), floats(50)


def windows():
    paddings = "same_upper", "same_lower", ((1, 0), (0, 2))
    geometries = ((1, 1), (1, 1)), ((2, 3), (1, 1)), ((2, 1), (2, 3)), ((5, 4), (1, 1))
    for padding, (strides, dilations) in product(paddings, geometries):
        x = floats(2, 4, 10, 11)
        yield ops.Conv(strides, dilations, padding, 2), x, Fixed(floats(6, 2, 2, 3)), Fixed(floats(6))
        yield ops.ConvTranspose(strides, dilations, padding, 2), x, Fixed(floats(4, 3, 2, 3)), Fixed(floats(6))
        yield ops.MaxPool((2, 3), strides, dilations, padding), x - 9
        for counted in False, True:
            yield ops.AveragePool((2, 3), strides, dilations, padding, count_padding=counted), x
    yield ops.Conv((2,), (1,), "same_upper"), floats(1, 2, 8), Fixed(floats(3, 2, 1))
    yield ops.Conv((1, 1, 1), (1, 1, 1), ((1, 1),) * 3), floats(1, 2, 3, 4, 5), floats(3, 2, 3, 3, 3)
    for padding, extra in (((1, 1), (0, 0)), (1, 0)), (((-2, 1), (0, -3)), (0, 1)), ("same_upper", (1, 1)):
        yield ops.ConvTranspose((2, 2), (1, 1), padding, 1, extra), floats(1, 2, 3, 4), Fixed(floats(2, 3, 3, 3))
    for kind, padding in product([ops.MaxPool, ops.AveragePool], [((0, 0), (1, 1)), "same_upper"]):
        yield kind((3, 2), (2, 2), (1, 1), padding, ceil=True), floats(1, 2, 6, 5)
    yield ops.AveragePool((3, 3), (2, 2), (1, 1), ((1, 1), (1, 1)), True, True), floats(1, 2, 6, 6)
    yield ops.MaxPool((2, 2), (2, 2), (2, 2), "same_upper"), ints(1, 2, 5, 6, high=0, dtype=np.int8)


def resizes():
    places = "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"
    for mode, coordinates in product(["nearest", "linear", "cubic"], places):
        yield ops.Resize(mode, coordinates, axes=(2, 3)), floats(1, 2, 5, 7), [8, 4]
        yield ops.Resize(mode, coordinates), floats(1, 2, 5, 7), f32(1, 1, 1.7, 0.65)
    for rounding in "floor", "ceil", "round_prefer_ceil":
        yield ops.Resize("nearest", "asymmetric", rounding, (-2, -1)), floats(1, 2, 4, 4), f32(2, 1.5)
    for rounding in "floor", "round_prefer_floor":
        yield ops.Resize("nearest", "tf_half_pixel_for_nn", rounding, (2, 3)), floats(1, 2, 4, 6), [8, 3]
    for mode in "linear", "cubic":
        yield ops.Resize(mode, axes=(2, 3), antialias=True), floats(1, 2, 9, 12), [4, 5]
        yield ops.Resize(mode, axes=(2, 3), cubic_a=-0.5, exclude_outside=True), floats(1, 2, 3, 4), [7, 9]
    yield ops.Resize("linear", axes=(1, 2)), floats(1, 4, 5, 3), [7, 9]
    yield ops.Resize("linear", axes=(2, 3)), ints(1, 2, 4, 4, low=0, high=255, dtype=np.uint8), [8, 8]


def tensors():
    x = floats(2, 3, 4)
    yield from [(ops.Identity(), x), (ops.Shape(), x), (ops.Transpose((2, 0, 1)), x), (ops.NonZero(), ints(3, 4) // 5)]
    yield from [(ops.Reshape(), x, [0, -1]), (ops.Reshape(), x, Fixed(np.array([6, 4], np.int32)))]
    yield ops.Reshape(allow_zero=True), floats(0, 3), [3, 0]
    yield from [(ops.Squeeze(), floats(1, 3, 1), axes) for axes in ([-1], [])]
    yield from [(ops.Unsqueeze(), x, [0, -1]), (ops.Expand(), floats(3, 1), [2, 1, 4]), (ops.Tile(), x, [1, 2, 3])]
    yield ops.Range(), np.array([2], np.int32), np.array(-9, np.int32), np.array(-3, np.int32)
    yield ops.Range(), np.float32(0.5), np.float32(2), np.float32(0.25)
    for kind, channels_outer in product([ops.DepthToSpace, ops.SpaceToDepth], [False, True]):
        yield kind(2, channels_outer), floats(2, 12, 4, 6)
    yield ops.Concat(-2), x, floats(2, 1, 4)
    yield from [(ops.Split(1, 2), x), (ops.Split(-1, 3), x, [1, 0, 3])]
    yield ops.Slice(), x, [1, -1], [FAR, -FAR], [1, -1], [1, -2]
    yield ops.Slice(), x, np.array([1], np.int32), np.array([3], np.int32), [2], [1]
    for mode in "constant", "reflect", "edge", "wrap", "symmetric":
        yield ops.Pad(mode), x, [0, 2, 1, 0, 1, 3], f32(7)
    yield ops.Pad("symmetric"), x, [0, -1, 9, 0, 1, 0], f32(0)
    yield ops.Pad(), x, [0, -1, 1, 0, 1, -2], f32(7)
    yield ops.Gather(1), x, ints(2, 2, low=-3, high=3)
    yield ops.Gather(), x, np.uint8(1)
    yield ops.GatherElements(-1), x, ints(2, 3, 2, low=-4, high=4)
    yield from [(ops.GatherND(batch), x, ints(2, 2, low=0, high=2)) for batch in (0, 1)]
    for reduction in "none", "add", "mul", "max", "min":
        yield ops.ScatterND(reduction), x, np.array([[1, 2], [0, -1]], np.int32), floats(2, 4)
        yield ops.ScatterElements(reduction, 1), floats(2, 4), np.array([[3, 0], [-1, 1]]), floats(2, 2)
    for centred in False, True:
        limits = [4], f32(0.3), Fixed(np.array(0.2, np.float32))
        yield ops.NonMaxSuppression(centred), floats(2, 20, 4, low=0), floats(2, 3, 20, low=0, high=1), *limits
    for op in ops.GridSample(), ops.GridSample("nearest", "border"), ops.GridSample("cubic", "reflection", True):
        yield op, floats(2, 3, 4, 5), floats(2, 3, 2, 2, low=-1.5, high=1.5)
    boxes = np.float32([[0.5, 1, 4, 3], [-3, -2, 9.5, 8], [2, 2, 2.3, 2.1]])
    for mode, samples, aligned in ("average", 0, True), ("max", 2, False), ("max_corner", 2, True):
        yield ops.RoiAlign((2, 3), samples, 0.7, aligned, mode), floats(2, 3, 4, 5), boxes, np.array([1, 0, 1])
    yield from [(ops.MatMul(), x, floats(4, 5)), (ops.MatMul(), x, floats(4)), (ops.MatMul(), ints(2, 3), ints(3, 2))]


def reductions():
    x = floats(2, 3, 4)
    for kind in ops.ReduceSum, ops.ReduceMean, ops.ReduceProd, ops.ReduceMax, ops.ReduceMin:
        yield from [(kind(), x), (kind(False), x, [0, -1]), (kind(), x, []), (kind(False), ints(3, 4), [1])]
    yield ops.ReduceMax(), flags(4, 2), [1]
    for kind, last in product([ops.ArgMax, ops.ArgMin], [False, True]):
        yield kind(1, keepdims=last, last=last), ints(4, 9, low=0, high=3)
    yield from [(ops.TopK(largest=largest), ints(3, 9, low=0, high=4), [5]) for largest in (False, True)]
    yield ops.TopK(1), x, Fixed(np.array(2, np.int32))
    yield from [(ops.CumSum(*options), x, [1]) for options in product([False, True], repeat=2)]
    yield from [(ops.Softmax(1), x), (ops.LogSoftmax(-1), x), (ops.Normalize(-1, 1e-5), x), (ops.Normalize(1, 0.1), x)]
    yield ops.BatchNorm(1e-3), x, *(Fixed(floats(3, low=0.1)) for _ in range(4))


def recurrent():
    def small(*shape):
        return Fixed(floats(*shape, low=-1, high=1))

    yield ops.RNN(3, "reverse", clip=2.0), floats(4, 2, 3), small(1, 3, 3)
    yield ops.GRU(3, extras=("reset_bias",), linear_before_reset=True), floats(4, 2, 9), small(1, 9, 3), small(1, 3)
    lstm = ops.LSTM(2, "bidirectional", extras=("cell", "lengths", "peepholes"))
    yield lstm, floats(4, 3, 16), small(2, 8, 2), floats(2, 3, 2), np.int32([4, 1, 2]), small(2, 6)
    # These have something that ONNX's own layers lack, and so become loops.
    bounded = replace(lstm, cell_clip=0.5, coupled=True, clip=1.0)
    yield bounded, floats(4, 3, 16), small(2, 8, 2), floats(2, 3, 2), np.int32([4, 0, 2]), small(2, 6)
    for name in ACTIVATIONS:
        functions = (GateFunction(name, 0.3, 0.6), GateFunction("Clip", -0.5, 1.0))
        yield ops.RNN(2, "bidirectional", functions), floats(3, 1, 4), small(2, 2, 2)


EXAMPLES = [*elementwise(), *quantization(), *windows(), *resizes(), *tensors(), *reductions(), *recurrent()]

# These need their sizes: ONNX or its runtime lacks what they do, or the meaning depends on the sizes.
STATIC_EXAMPLES = [
    (ops.Resize("cubic", axes=(1, 2)), floats(1, 4, 5, 3), [7, 9]),
    (ops.Resize("linear", axes=(0, 1)), floats(2, 3, 4, 2), [3, 5]),
    (ops.Resize("linear", "tf_half_pixel_for_nn", axes=(2, 3)), floats(1, 2, 4, 6), [8, 3]),
    (ops.Resize("nearest", "tf_half_pixel_for_nn", "ceil", (2, 3)), floats(1, 2, 4, 6), [8, 3]),
    (ops.Slice(), floats(4), [-9], [-FAR], [0], [-1]),
    (ops.Squeeze(), floats(1, 3, 1)),
]
