"""A small model for each way in which an operator is used.

`scripts/fixtures/mindspore_cases.py` records MindSpore Lite's own answers for them; run it after any change here.
"""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scripts.fixtures.flatbuffer_encoder import encode
from workbench.formats.mindspore.schema import DTYPES, MODEL, OPERATORS

RECORDED = Path(__file__).with_name("recorded.npz")
TAGS = {name: tag for tag, name in OPERATORS.items()}
CODES = {dtype: code for code, dtype in DTYPES.items()}
RELU6 = {"activation_type": "RELU6"}


@dataclass
class Input:
    data: np.ndarray


class Case:
    """An operand that is an array is a weight, and one that is a list or a number is an int32 constant."""

    def __init__(self, op_type, *operands, results=("float32",), layout="NHWC", **attributes):
        self.op_type, self.results, self.layout, self.attributes = op_type, results, layout, attributes
        self.operands = [
            item if isinstance(item, Input | np.ndarray) else np.array(item, np.int32) for item in operands
        ]
        self.inputs = [item.data for item in operands if isinstance(item, Input)]

    def __repr__(self):
        return self.op_type

    @property
    def key(self):
        """Names its recording, which a change to the case therefore leaves behind."""
        return f"{self.op_type}_{hashlib.sha256(self.file()).hexdigest()[:8]}"

    def tables(self, open_sizes=False):
        tensors, inputs = [], []
        for index, item in enumerate(self.operands):
            given = isinstance(item, Input)
            data = item.data if given else item
            dims = [*[-1] * (data.ndim - 1), *data.shape[-1:]] if given and open_sizes else data.shape
            contents = {"node_type": 1} if given else {"data": data.tobytes()}
            tensors.append({"name": f"x{index}", "data_type": CODES[data.dtype], "dims": dims, **contents})
            inputs += [index] * given
        tensors += [
            {"name": f"y{i}", "data_type": CODES[np.dtype(t)], "node_type": 2} for i, t in enumerate(self.results)
        ]
        everything, count = list(range(len(tensors))), len(self.operands)
        ends = {"inputs": inputs, "outputs": everything[count:]}
        primitive = {"value": (TAGS[self.op_type], self.attributes)}
        return {
            "version": "MindSpore Lite 2.0.0",
            "nodes": [{"name": "only", "primitive": primitive, **ends, "inputs": everything[:count]}],
            "tensors": [tensor | {"format": self.layout} for tensor in tensors],
            "subgraphs": [{"name": "main", "nodes": [0], "tensors": everything, **ends}],
            **ends,
        }

    def file(self, open_sizes=False):
        return encode(self.tables(open_sizes), MODEL, b"MSL2")


def w(*shape):
    """Numbers from -2 to 2 that depend only on the shape, and not on a random generator's version."""
    steps = np.arange(np.prod(shape, dtype=int)) + sum(shape)
    return np.asarray(((steps**2 * 7919 + steps * 104729) % 4001 / 1000 - 2.0005).astype(np.float32).reshape(shape))


def x(*shape):
    return Input(w(*shape))


def positive(*shape):
    return Input(np.abs(w(*shape)) + 0.1)


def ints(*values):
    return Input(np.array(values, np.int32))


def pairs(*rows):
    return {"data": [{"data": row} for row in rows]}


def _layers():
    windows = [
        {"pad_mode": "SAME", "stride": [2, 2], "dilation": [1, 1], **RELU6},
        {"pad_mode": "VALID", "stride": [1, 2], "dilation": [1, 1], "activation_type": "RELU"},
        {"pad_mode": "PAD", "pad_list": [0, 1, 2, 0], "stride": [2, 1], "dilation": [1, 2]},
    ]
    for window in windows:
        for group, kernel in ((1, (5, 3, 2, 4)), (2, (6, 3, 2, 2)), (4, (4, 3, 2, 1))):
            options = {"kernel_size": [3, 2], "group": group, "in_channel": 4, "out_channel": kernel[0], **window}
            yield Case("Conv2DFusion", x(1, 6, 5, 4), w(*kernel), w(kernel[0]), **options)
        for group, each, extras in ((1, 3, [0, 0]), (1, 3, [1, 0]), (4, 1, [0, 0])):
            options = {"kernel_size": [3, 4], "group": group, "in_channel": 4, "out_channel": group * each, **window}
            options |= {"dilation": [1, 1]} if group > 1 else {}  # MindSpore Lite has no kernel for more
            operands = x(1, 3, 4, 4), w(4, 3, 4, each), w(group * each)
            yield Case("Conv2dTransposeFusion", *operands, output_paddings=extras, **options)
    for name in ("AvgPoolFusion", "MaxPoolFusion"):
        for options in (
            {"pad_mode": "SAME"},
            {"pad_mode": "VALID", **RELU6},
            {"pad_mode": "VALID", "round_mode": "CEIL"},
            {"pad_mode": "PAD", "pad": [1, 1, 1, 0], "round_mode": "CEIL"},
            {"global": True},
        ):
            yield Case(name, x(1, 6, 5, 3), kernel_size=[3, 2], strides=[2, 2], **options)
    yield Case("FullConnection", x(2, 2, 3), w(5, 6), w(5), has_bias=True, **RELU6)
    yield Case("FullConnection", x(2, 3, 2, 3), w(5, 6), use_axis=True, axis=2)
    yield Case("MatMulFusion", x(2, 3, 4), w(5, 4), w(5), transpose_b=True, **RELU6)
    yield Case("MatMulFusion", x(2, 4, 3), x(2, 4, 5), transpose_a=True)
    for method in ("LINEAR", "NEAREST", "CUBIC"):
        for mode in ("ASYMMETRIC", "ALIGN_CORNERS", "HALF_PIXEL")[: 2 if method == "CUBIC" else 3]:
            yield Case(
                "Resize", x(1, 4, 5, 1), [7, 9], method=method, coordinate_transform_mode=mode, cubic_coeff=-0.75
            )
    for mode in ("ROUND_HALF_DOWN", "ROUND_HALF_UP", "FLOOR", "CEIL"):
        yield Case("Resize", x(1, 4, 5, 1), [7, 9], method="NEAREST", nearest_mode=mode)
    for target in ([1, 6, 3, 2], np.float32([2, 3]), np.float32([1, 2, 3, 1]), np.float32([1.6, 0.5])):
        yield Case("Resize", x(1, 4, 5, 2), target, method="LINEAR")
    yield Case("Resize", x(1, 4, 5, 2), method="LINEAR", new_height=3, new_width=8)
    for options in ({}, {"mode": "DCR"}, {"mode": "CRD"}):
        yield Case("DepthToSpace", x(1, 2, 3, 8), block_size=2, **options)
    yield Case("SpaceToDepth", x(1, 2, 4, 3), block_size=2, format="NHWC")
    yield Case("BatchNorm", x(1, 2, 3, 4), w(4), w(4) ** 2, epsilon=0.1)
    yield Case("FusedBatchNorm", x(1, 2, 3, 4), w(4), w(4) + 1, w(4) / 3, w(4) ** 2, epsilon=0.1)
    yield Case("ScaleFusion", x(2, 3, 3, 3), w(3), w(3) + 1, axis=1, **RELU6)
    yield Case("ScaleFusion", x(2, 3, 3, 3), w(3), axis=-1)
    yield Case("LayerNormFusion", x(2, 3, 4), w(4), w(4) + 1, begin_norm_axis=-1, begin_params_axis=-1, epsilon=0.1)
    for layout in ("NCHW", "NHWC"):
        yield Case("InstanceNorm", x(2, 3, 3, 3), w(3), w(3) + 1, epsilon=0.1, layout=layout)
    yield Case("L2NormalizeFusion", x(2, 3, 4), axis=[2], epsilon=3.0)
    yield Case("LRN", x(1, 2, 3, 7), depth_radius=2, bias=1.5, alpha=0.3, beta=0.75)
    scores, anchors = Input(w(1, 30, 4) / 4 + 0.5), w(30, 4) / 10 + 0.4
    for regular in (False, True):
        options = {"scale": [5, 4, 8, 10], "num_classes": 3, "max_detections": 5, "max_classes_per_detection": 1}
        options |= {"nms_iou_threshold": 0.3, "nms_score_threshold": 0.2, "detections_per_class": 2}
        operands = x(1, 30, 4), scores, anchors
        yield Case("DetectionPostProcess", *operands, use_regular_nms=regular, results=["float32"] * 4, **options)


def _arithmetic():
    wide = Input(w(3, 7) * 4)
    for name in ("RELU", "RELU6", "SIGMOID", "TANH", "SOFTPLUS", "HSWISH", "HSIGMOID", "SWISH", "GELU"):
        yield Case("Activation", wide, activation_type=name)
    for name in ("LEAKY_RELU", "ELU", "HARD_TANH", "GELU"):
        yield Case("Activation", wide, activation_type=name, alpha=0.3, min_val=-1.5, max_val=2.0, approximate=True)
    for name in ("Abs", "Ceil", "Cos", "Erf", "Floor", "Neg", "Sin", "Square", "Reciprocal", "ExpFusion", "ZerosLike"):
        yield Case(name, x(3, 7))
    for name in ("Log", "Sqrt", "Rsqrt"):
        yield Case(name, positive(3, 7))
    yield Case("Round", Input(np.float32([-2.5, -1.5, 0.5, 1.5, 2.4])))
    for name in ("AddFusion", "MulFusion"):
        yield Case(name, x(2, 3, 4), x(3, 1), activation_type="RELU")
    for name in ("SubFusion", "DivFusion", "RealDiv", "FloorDiv", "FloorMod", "Mod"):
        yield Case(name, x(2, 3, 4), w(4))
    for name in ("Maximum", "Minimum", "SquaredDifference", "BiasAdd"):
        yield Case(name, x(2, 3, 4), w(4))
    for name in ("Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual"):
        yield Case(name, Input(np.float32([1, 2, 3])), np.float32([2]), results=["bool"])
    for name in ("LogicalAnd", "LogicalOr"):
        yield Case(name, Input(w(3, 4) > 0), Input(w(4, 3).T.copy() > 1), results=["bool"])
    yield Case("LogicalNot", Input(w(3, 4) > 0), results=["bool"])
    yield Case("AddN", x(2, 3), positive(2, 3), x(2, 3))
    for mode in ("PROD", "SUM", "MAXIMUM"):
        yield Case("Eltwise", x(2, 3), Input(w(2, 3)[::-1].copy()), mode=mode)
    yield Case("Clip", wide, min=-1.0, max=3.0)
    yield Case("PReLUFusion", x(1, 2, 3, 3), w(1, 1, 3), channel_shared=True)
    yield Case("PReLUFusion", x(1, 2, 3, 3), w(1))
    yield Case("PowFusion", positive(3, 4), np.float32([1.5]), scale=0.5, shift=1.0)
    yield Case("Cast", wide, [CODES[np.dtype("int32")]], results=["int32"])
    yield Case("Softmax", x(2, 3, 4), axis=[1])
    yield Case("LogSoftmax", x(2, 3, 4), axis=-1)
    for mode in ("Mean", "Max", "Min", "Prod", "Sum", "SumSquare", "ASum", "L2"):
        yield Case("ReduceFusion", x(2, 3, 4), [-1] if mode == "L2" else [0, -1], mode=f"Reduce{mode}")
    yield Case("ReduceFusion", x(2, 3, 4), [1], mode="ReduceSum", keep_dims=True, reduce_to_end=True, coeff=0.5)
    yield Case("ReduceFusion", Input(w(5, 2) > -1), [1], mode="ReduceAll", results=["bool"])
    yield Case("ArgMaxFusion", x(2, 3, 4), axis=1, keep_dims=True, results=["int32"])
    yield Case("ArgMinFusion", x(2, 3, 4), axis=-1, top_k=1, out_max_value=True)
    yield Case("ArgMaxFusion", x(2, 3, 4), axis=-1, results=["int32", "float32"])
    for largest in (0, 1):
        yield Case("TopKFusion", x(5, 4), [2], axis=-largest, largest=largest, results=["float32", "int32"])
    yield Case("CumSum", x(2, 3, 4), [1], exclusive=True, reverse=True)
    yield Case("Where", Input(w(3, 4) > 0), x(3, 4), Input(w(3, 4) * 3))
    yield Case("Where", Input(w(3, 4) > 0), results=["int32"])


def _movement():
    yield Case("Reshape", x(2, 3, 4), [0, 2, -1])
    yield Case("Flatten", x(2, 3, 4))
    yield Case("Flatten", x(2, 3, 4), axis=2)
    yield Case("Squeeze", x(1, 3, 1, 2), axis=[2])
    yield Case("Squeeze", x(1, 3, 1, 2))
    yield Case("Unsqueeze", x(2, 3), axis=[0, 3])
    yield Case("ExpandDims", x(2, 3), [-1])
    yield Case("Transpose", x(2, 3, 4), [2, 0, 1])
    yield Case("Concat", x(2, 3, 4), w(2, 1, 4), axis=-2)
    yield Case("Stack", x(2, 3), positive(2, 3), axis=-1)
    yield Case("Unstack", x(4, 2, 3), axis=1, results=["float32"] * 2)
    for sizes in (None, [1, 2, -1]):
        yield Case("Split", x(2, 6, 3), axis=1, output_num=3, size_splits=sizes, results=["float32"] * 3)
    yield Case("SliceFusion", x(3, 4, 5), [1, 0, 2], [1, -1, 2], axes=[0, 1, 2])
    yield Case("StridedSlice", x(3, 4, 5), [1, 2, 1], [2, 0, 3], [1, -1, 1], begin_mask=4, shrink_axis_mask=1)
    yield Case("StridedSlice", x(3, 4, 5), [1, -3], [2**31 - 1, -1], [2, 1], [2, 1])
    yield Case("ReverseV2", x(2, 3, 4), axis=[1])
    for mode in ("CONSTANT", "REFLECT", "SYMMETRIC"):
        yield Case("PadFusion", x(1, 3, 4, 1), [[0, 0], [2, 1], [0, 3], [0, 0]], padding_mode=mode, constant_value=1.5)
    yield Case("PadFusion", x(1, 3, 4, 1), [[0, 0], [2, 1], [0, 3], [0, 0]], np.float32([2.5]))
    yield Case("SpaceToBatch", x(2, 3, 4, 2), block_size=[2, 3], paddings=pairs([1, 0], [2, 0]))
    yield Case("SpaceToBatchND", x(2, 3, 4, 2), block_shape=[2, 3], paddings=pairs([1, 0], [2, 0]))
    yield Case("BatchToSpace", x(6, 2, 3, 2), block_size=[2, 3], crops=pairs([1, 0], [2, 3]))
    yield Case("BatchToSpace", x(6, 2, 3, 2), [2, 3], [[1, 0], [2, 3]])
    yield Case("TileFusion", x(2, 3), [2, 3])
    yield Case("TileFusion", x(2, 3), [2, 3], dims=[0, 1])
    yield Case("BroadcastTo", x(3, 1), [-1, 4])
    yield Case("BroadcastTo", x(3, 1), [2, 3, 4])
    yield Case("Gather", x(2, 5, 3), [[4, 0], [-1, 1]], [1])
    yield Case("GatherD", x(2, 5), [1], [[4, 0], [3, 1]])
    yield Case("GatherNd", x(2, 5, 3), ints([1, 4], [0, 2]))
    yield Case("OneHot", ints(0, 3, 2), [4], np.float32([5]), np.float32([-1]), axis=-1)
    yield Case("Shape", x(2, 3), results=["int32"])
    yield Case("Fill", x(1), [2, 3])
    yield Case("ConstantOfShape", ints(2, 3), data_type=43, value=[1.5])
    yield Case("Range", ints(2), [11], [3], results=["int32"])


CASES = [*_layers(), *_arithmetic(), *_movement()]
