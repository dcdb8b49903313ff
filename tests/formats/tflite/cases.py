"""A small model for each way in which an operator is used."""

import struct

import numpy as np
from flatbuffers import flexbuffers

from tests.formats.tflite.oracle import Case, Tensor

rng = np.random.default_rng(3)
RELU6 = {"fused_activation_function": "RELU6"}


def w(*shape):
    return rng.standard_normal(shape, np.float32)


def x(*shape):
    return Tensor(np.asarray(w(*shape) * 2))


def positive(*shape):
    return Tensor(np.abs(w(*shape)) + 0.1)


def ints(*values):
    return Tensor(np.array(values, np.int32))


def flags(*shape):
    return Tensor(w(*shape) > 0)


def window(padding, stride_h=1, stride_w=1, **options):
    return {"padding": padding, "stride_h": stride_h, "stride_w": stride_w, **options}


def _volumes():
    dilated = {"dilation_d_factor": 2, "dilation_w_factor": 3}
    for options in (window("SAME", 2, 1, stride_d=3, **RELU6), window("VALID", 1, 2, stride_d=1, **dilated)):
        yield Case("CONV_3D", x(2, 5, 6, 7, 3), w(2, 3, 2, 3, 4), w(4), table="Conv3D", **options)
    yield Case("CONV_3D", x(1, 3, 4, 4, 2), w(1, 1, 1, 2, 3), None, table="Conv3D", **window("SAME", stride_d=1))
    for area, options in (
        ([6, 7, 4], window("SAME", 2, 1, stride_d=3, **RELU6)),
        ([5, 10, 5], window("VALID", 2, 1, stride_d=2)),
        ([2, 8, 4], window("SAME", 2, 1, stride_d=1, **dilated)),
    ):
        for shape in ([2, *area, 5], ints(2, *area, 5)):
            yield Case("CONV_3D_TRANSPOSE", shape, w(2, 3, 2, 5, 3), x(2, 2, 4, 4, 3), w(5), table="Conv3D", **options)


def _layers():
    for options in (
        window("SAME", 2, 2, **RELU6),
        window("VALID", 1, 3, fused_activation_function="RELU_N1_TO_1"),
        window("SAME", dilation_h_factor=2, dilation_w_factor=3, fused_activation_function="RELU"),
    ):
        yield Case("CONV_2D", x(2, 8, 7, 3), w(5, 3, 2, 3), w(5), table="Conv2D", **options)
        yield Case("DEPTHWISE_CONV_2D", x(2, 8, 7, 3), w(1, 3, 2, 6), w(6), table="DepthwiseConv2D", **options)
    yield Case("CONV_2D", x(1, 5, 5, 6), w(4, 3, 3, 3), w(4), table="Conv2D", **window("SAME"))  # two groups
    for padding, kernel, area in (
        ("SAME", 3, [8, 15]),
        ("SAME", 4, [7, 13]),
        ("SAME", 1, [8, 15]),
        ("VALID", 3, [9, 15]),
        ("VALID", 3, [10, 17]),
    ):
        options = {"table": "TransposeConv", **window(padding, 2, 3, **RELU6)}
        yield Case("TRANSPOSE_CONV", [2, *area, 4], w(4, kernel, kernel, 3), x(2, 4, 5, 3), w(4), **options)
        yield Case("TRANSPOSE_CONV", ints(2, *area, 4), w(4, kernel, kernel, 3), x(2, 4, 5, 3), w(4), **options)
    options = {"table": "TransposeConv", "results": [Tensor(shape=(-1, 8, 10, 4))], **window("SAME", 2, 2)}
    yield Case("TRANSPOSE_CONV", ints(2, 8, 10, 4), w(4, 3, 3, 3), x(2, 4, 5, 3), **options)
    yield from _volumes()
    for name in ("MAX_POOL_2D", "AVERAGE_POOL_2D", "L2_POOL_2D"):
        for options in (window("SAME", 2, 1), window("VALID", 2, 3, **RELU6)):
            yield Case(name, x(2, 8, 7, 3), table="Pool2D", filter_height=3, filter_width=2, **options)
    yield Case("FULLY_CONNECTED", x(2, 6), w(5, 6), w(5), table="FullyConnected", **RELU6)
    yield Case("FULLY_CONNECTED", x(2, 2, 3), w(5, 6), None, table="FullyConnected")
    yield Case("FULLY_CONNECTED", x(2, 3, 6), w(5, 6), w(5), table="FullyConnected", keep_num_dims=True)
    yield Case("BATCH_MATMUL", x(2, 1, 3, 4), x(3, 4, 5), table="BatchMatMul")
    yield Case("BATCH_MATMUL", x(2, 4, 3), x(2, 5, 4), table="BatchMatMul", adj_x=True, adj_y=True)
    for name, table in (("RESIZE_BILINEAR", "ResizeBilinear"), ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor")):
        for options in ({}, {"align_corners": True}, {"half_pixel_centers": True}):
            for size in ([8, 12], [7, 11], [2, 4], [1, 9]):
                yield Case(name, x(2, 4, 6, 3), size, table=table, **options)
        yield Case(name, x(1, 4, 6, 3), ints(5, 7), table=table)
    yield Case("DEPTH_TO_SPACE", x(2, 3, 2, 8), table="DepthToSpace", block_size=2)
    yield Case("SPACE_TO_DEPTH", x(2, 4, 6, 3), table="SpaceToDepth", block_size=2)
    options = {"table": "LocalResponseNormalization", "radius": 2, "bias": 1.5, "alpha": 0.3, "beta": 0.75}
    yield Case("LOCAL_RESPONSE_NORMALIZATION", x(2, 3, 2, 7), **options)
    yield Case("L2_NORMALIZATION", Tensor(w(3, 5) * np.float32([[1], [1e-8], [0]])), table="L2Norm")
    for beta in (1.0, 0.3):
        yield Case("SOFTMAX", x(2, 3, 5), table="Softmax", beta=beta)


def _arithmetic():
    for name in ("ABS", "CEIL", "COS", "ELU", "EXP", "FLOOR", "HARD_SWISH", "LOGISTIC", "LOG_SOFTMAX", "NEG", "RELU"):
        yield Case(name, x(3, 7))
    for name in ("RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", "SIGN", "SIN", "SQUARE", "TANH", "ZEROS_LIKE"):
        yield Case(name, Tensor(w(3, 7) * 5))
    for name in ("LOG", "SQRT", "RSQRT"):
        yield Case(name, positive(3, 7))
    yield Case("ROUND", Tensor(np.float32([-2.5, -1.5, 0.5, 1.5, 2.4])))
    yield Case("LEAKY_RELU", x(3, 7), table="LeakyRelu", alpha=0.1)
    for approximate in (False, True):
        yield Case("GELU", x(3, 7), table="Gelu", approximate=approximate)
    for name in ("ADD", "SUB", "MUL", "DIV"):
        yield Case(name, x(2, 3, 4), x(3, 1), table=name.title(), **RELU6)
    for name in ("MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE", "FLOOR_DIV", "FLOOR_MOD", "PRELU"):
        yield Case(name, x(2, 3, 4), w(1, 4))
    for name in ("DIV", "FLOOR_DIV", "FLOOR_MOD", "BITWISE_XOR"):
        yield Case(name, ints(7, -7, 7, -7, 6), [2, 2, -2, -2, 3], table="Div" * (name == "DIV"), results=["int32"])
    for name in ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"):
        yield Case(name, ints(1, 2, 3), 2, results=["bool"])
    for name in ("LOGICAL_AND", "LOGICAL_OR"):
        yield Case(name, flags(3, 4), flags(4), results=["bool"])
    yield Case("LOGICAL_NOT", flags(3, 4), results=["bool"])
    yield Case("POW", positive(2, 3), w(3))
    yield Case("ADD_N", x(2, 3), x(2, 3), x(2, 3))
    yield Case("SELECT", Tensor(np.array([True, False, True])), x(3, 3), x(3, 3))
    yield Case("SELECT_V2", Tensor(np.array([True, False, True])), x(3, 3), x(1, 3))
    yield Case("DEQUANTIZE", Tensor(w(3, 4).astype(np.float16)))
    for dtype in ("int32", "bool"):
        yield Case("CAST", x(3, 4), results=[dtype])
    for name in ("MEAN", "SUM", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN"):
        yield Case(name, x(2, 3, 4, 2), [1, 2], table="Reducer", keep_dims=True)
        yield Case(name, x(2, 3, 4), [-1, 0, 2], table="Reducer")
    yield Case("SUM", x(2, 3, 4), Tensor(np.array(1, np.int32)), table="Reducer")
    for name in ("REDUCE_ANY", "REDUCE_ALL"):
        yield Case(name, flags(9, 2), 1, table="Reducer", results=["bool"])
    yield Case("ARG_MAX", x(2, 3, 4), -1, table="ArgMax", output_type="INT64", results=["int64"])
    yield Case("ARG_MIN", x(2, 3, 4), [1], table="ArgMin", output_type="INT32", results=["int32"])
    yield Case("TOPK_V2", x(2, 7), 3, results=["float32", "int32"])
    yield Case("CUMSUM", x(2, 3, 4), 1, table="Cumsum", exclusive=True, reverse=True)


def _movement():
    yield Case("RESHAPE", x(2, 3, 4), [4, -1])
    yield Case("RESHAPE", x(2, 3, 4), ints(-1, 2), table="Reshape", new_shape=[3, 8])
    yield Case("RESHAPE", x(2, 3, 4), table="Reshape", new_shape=[6, 4])
    yield Case("SQUEEZE", x(1, 3, 1, 2), table="Squeeze", squeeze_dims=[-2])
    yield Case("SQUEEZE", x(1, 3, 1, 2), table="Squeeze")
    yield Case("EXPAND_DIMS", x(2, 3), -1)
    yield Case("TRANSPOSE", x(2, 3, 4), [2, 0, 1])
    yield Case("CONCATENATION", x(2, 3, 4), w(2, 1, 4), table="Concatenation", axis=-2)
    yield Case("PACK", x(2, 3), x(2, 3), table="Pack", values_count=2, axis=-1)
    yield Case("UNPACK", x(4, 2, 3), table="Unpack", num=2, axis=1, results=["float32"] * 2)
    yield Case("SPLIT", 1, x(2, 6, 3), table="Split", num_splits=3, results=["float32"] * 3)
    yield Case("SPLIT_V", x(2, 6, 3), [1, -1, 2], 1, table="SplitV", num_splits=3, results=["float32"] * 3)
    yield Case("SLICE", x(3, 4, 5), [1, 0, 2], [1, -1, 2])
    yield Case("SLICE", x(3, 4, 5), ints(1, 0, 2), ints(-1, 3, 2))
    for begin, end, strides, options in (
        ([0, 1, -4], [2, 9, -1], [1, 2, 1], {}),
        ([1, 2, 1], [2, 0, 3], [1, -1, -2], {"begin_mask": 5, "end_mask": 6}),
        ([-1, 1], [0, 2], [1, 1], {"shrink_axis_mask": 3}),
        ([0, 0, 1], [0, 0, 4], [1, 1, 2], {"ellipsis_mask": 1, "new_axis_mask": 2}),
        ([1, 0, 2], [2, 0, 3], [1, 1, 1], {"ellipsis_mask": 2, "shrink_axis_mask": 4}),
        ([1, 1, 2], [1, 2, 2], [1, 1, 1], {"offset": True}),
    ):
        yield Case("STRIDED_SLICE", x(3, 4, 5), begin, end, strides, table="StridedSlice", **options)
    yield Case("STRIDED_SLICE", x(3, 4), ints(-2, 1), ints(-1, 3), [1, 1], table="StridedSlice", shrink_axis_mask=1)
    yield Case("REVERSE_V2", x(2, 3, 4), [-1])
    yield Case("REVERSE_SEQUENCE", x(3, 4, 2), ints(4, 0, 3), table="ReverseSequence", seq_dim=1)
    yield Case("REVERSE_SEQUENCE", x(4, 2, 3), ints(1, 4, 2), table="ReverseSequence", batch_dim=2)
    for part, starts in ((1, 4, 5), (2, 0, 0)), ((3, 2, 5), (1, 1, 0)), ((2, 2, 3), (9, -1, 1)), ((3, 4, 5), (1, 1, 1)):
        yield Case("DYNAMIC_UPDATE_SLICE", x(3, 4, 5), x(*part), ints(*starts))
    yield Case("PAD", x(1, 2, 3, 2), [[0, 1], [2, 0], [1, 3], [0, 2]])
    yield Case("PADV2", x(2, 3), [[0, 1], [2, 0]], np.float32([1.5]))
    for mode in ("REFLECT", "SYMMETRIC"):
        yield Case("MIRROR_PAD", x(3, 4), [[2, 1], [0, 3]], table="MirrorPad", mode=mode)
    yield Case("SPACE_TO_BATCH_ND", x(2, 3, 4, 2), [2, 3], [[1, 0], [2, 3]])
    yield Case("SPACE_TO_BATCH_ND", x(2, 5, 2), [2], [[0, 1]])
    yield Case("BATCH_TO_SPACE_ND", x(12, 2, 3, 2), [2, 3], [[1, 0], [2, 3]])
    yield Case("TILE", x(2, 3), [2, 3])
    yield Case("BROADCAST_TO", x(3, 1), [2, 3, 4])
    yield Case("BROADCAST_ARGS", ints(3, 1), [2, 1, 4], results=["int32"])
    yield Case("GATHER", x(2, 5, 3), [[4, 0], [1, 1]], table="Gather", axis=1)
    yield Case("GATHER", x(2, 5, 3), [[4, 0], [1, 2]], table="Gather", axis=1, batch_dims=1)
    yield Case("GATHER_ND", x(2, 5, 3), ints([1, 4], [0, 2]))
    yield Case("EMBEDDING_LOOKUP", ints(2, 0, 2), w(3, 4))
    yield Case("SCATTER_ND", [[1], [3], [1]], x(3, 2), [4, 2])
    yield Case("WHERE", flags(3, 4), results=["int64"])
    yield Case("SHAPE", x(2, 3), table="Shape", out_type="INT32", results=["int32"])
    yield Case("RANK", x(2, 3), results=["int32"])
    yield Case("FILL", [2, 3], x())
    yield Case("RANGE", Tensor(np.array(2, np.int32)), 11, 3, results=["int32"])
    for axis in (-1, 1):
        yield Case("ONE_HOT", ints([0, 3], [-1, 2]), 4, np.float32(5), np.float32(-1), table="OneHot", axis=axis)


def postprocess(**options):
    settings = {"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0, "num_classes": 3, "max_detections": 6}
    settings |= {"max_classes_per_detection": 1, "nms_score_threshold": 0.25, "nms_iou_threshold": 0.3, **options}
    anchors, scores = rng.uniform(0.2, 0.6, (40, 4)).astype(np.float32), rng.random((1, 40, 4), np.float32)
    custom, results = bytes(flexbuffers.Dumps(settings)), ["float32"] * 4
    return Case("TFLite_Detection_PostProcess", x(1, 40, 6), Tensor(scores), anchors, custom=custom, results=results)


def _detection():
    yield postprocess()
    yield postprocess(num_classes=4, max_classes_per_detection=2)
    yield postprocess(use_regular_nms=True, detections_per_class=2, max_detections=9)
    corners = rng.random((20, 2), np.float32)
    boxes = Tensor(np.hstack([corners, corners + 0.4])), Tensor(rng.random(20, np.float32))
    limits = 12, np.float32(0.2), np.float32(0.3)
    yield Case("NON_MAX_SUPPRESSION_V4", *boxes, *limits, results=["int32", "int32"])
    yield Case("NON_MAX_SUPPRESSION_V5", *boxes, *limits, np.float32(0), results=["int32", "float32", "int32"])
    for padding, kernel, area in ((1, 2, (8, 10)), (1, 3, (8, 10)), (1, 4, (8, 10)), (2, 3, (9, 11))):
        options = {"custom": struct.pack("<3i", padding, 2, 2), "results": [Tensor(shape=(1, *area, 2))]}
        yield Case("Convolution2DTransposeBias", x(1, 4, 5, 3), w(2, kernel, kernel, 3), w(2), **options)


FLOAT_CASES = [*_layers(), *_arithmetic(), *_movement(), *_detection()]
