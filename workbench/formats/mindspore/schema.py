"""The tables of an MSL2 file. An operator that is not in `ATTRIBUTES` is shown without attributes."""

import numpy as np

from workbench.formats.flatbuffer import BLOB, BOOL, FLOAT, INT, LONG, TEXT, UINT, UNREAD, Scalar, Table, Union, Vector
from workbench.tensors.types import DType

# An operator's tag is its place here.
_OPERATORS = """
    NONE Abs Activation ActivationGrad Adam AddFusion AdderFusion AddGrad AddN All ApplyMomentum ArgMaxFusion
    ArgMinFusion Assert Assign AssignAdd AudioSpectrogram AvgPoolFusion AvgPoolGrad BatchNorm BatchNormGrad BatchToSpace
    BatchToSpaceND BiasAdd BinaryCrossEntropy BinaryCrossEntropyGrad BiasAddGrad BroadcastTo Cast Ceil Clip Concat
    Attention Conv2DBackpropFilterFusion Conv2DBackpropInputFusion Conv2DFusion Conv2dTransposeFusion Cos
    ConstantOfShape Crop CustomExtractFeatures CustomNormalize CustomPredict DeConv2DGradFilter Depend DepthToSpace
    DetectionPostProcess DivFusion DivGrad Dropout DropoutGrad Elu Eltwise Equal EmbeddingLookupFusion ExpFusion
    ExpandDims FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel FftReal FftImag Flatten FlattenGrad Floor
    FloorDiv FloorMod Fill FullConnection FusedBatchNorm Gather GatherNd Greater GreaterEqual HashtableLookup
    InstanceNorm LayerNormFusion LeakyRelu Less LessEqual Log LogGrad LogicalAnd LogicalNot LogicalOr LpNormalization
    LRN LshProjection LSTM L2NormalizeFusion MatMulFusion Maximum MaximumGrad MaxPoolFusion MaxPoolGrad SwitchLayer Mfcc
    Minimum MinimumGrad Mod MulFusion MulGrad Neg NegGrad NotEqual NonMaxSuppression OneHot OnesLike PadFusion
    PartialFusion PowerGrad PowFusion PriorBox PReLUFusion QuantDTypeCast Rank Range Reciprocal RealDiv ReduceFusion
    Reshape Resize ReverseSequence ReverseV2 Rfft ROIPooling Round Rsqrt ScaleFusion ScatterNd SGD Shape
    SigmoidCrossEntropyWithLogits SigmoidCrossEntropyWithLogitsGrad Sin SkipGram SliceFusion SmoothL1Loss
    SmoothL1LossGrad Softmax SoftmaxCrossEntropyWithLogits SpaceToBatch SpaceToBatchND SpaceToDepth
    SparseSoftmaxCrossEntropyWithLogits SparseToDense Split Sqrt Squeeze Square SquaredDifference Stack StridedSlice
    SubFusion SubGrad Switch TensorListFromTensor TensorListGetItem TensorListReserve TensorListSetItem TensorListStack
    TileFusion TopKFusion Transpose Unique UnsortedSegmentSum Unsqueeze Unstack LSTMGrad Where ZerosLike Select
    ScatterNdUpdate GRU NonZero InvertPermutation Size RandomStandardNormal CropAndResize Erf StridedSliceGrad IsFinite
    LinSpace UniformReal AbsGrad RsqrtGrad SqrtGrad LayerNormGrad ResizeGrad Splice LogSoftmax Call Custom CumSum
    SplitWithOverlap GenOP RaggedRange GLU TensorArray TensorArrayRead TensorArrayWrite Affine AllGather ReduceScatter
    DynamicQuant LSTMGradData LSTMGradWeight RandomNormal NLLLoss NLLLossGrad FormatTranspose GatherD GroupNormFusion
    Log1p TensorScatterAdd SparseFillEmptyRows SparseReshape SparseSegmentSum ScatterElements Triu Tril AdamWeightDecay
    FillV2
"""
OPERATORS = dict(enumerate(_OPERATORS.split()))
_CODES = {30: "?", 32: "i1", 33: "i2", 34: "i4", 35: "i8", 37: "u1", 38: "u2", 39: "u4", 40: "u8"}
_CODES |= {41: "f4", 42: "f2", 43: "f4", 44: "f8"}
DTYPES: dict[int, DType] = {number: np.dtype(code) for number, code in _CODES.items()}


def _enum(names: str, code: str = "b") -> Scalar:
    return Scalar(code, names=names.split())


_LONGS = Vector(LONG)
_FLOATS = Vector(FLOAT)
_ONE = Scalar("q", 1)
_PAIRS = Table(data=Vector(Table(data=_LONGS)))
_FORMAT = _enum("NCHW NHWC NHWC4 HWKC HWCK KCHW CKHW KHWC CHWK", "i")
_PAD_MODE = _enum("PAD SAME VALID")
_ACTIVATION = _enum(
    "NO_ACTIVATION RELU SIGMOID RELU6 ELU LEAKY_RELU ABS RELU1 SOFTSIGN SOFTPLUS TANH SELU HSWISH HSIGMOID "
    "THRESHOLDRELU LINEAR HARD_TANH SIGN SWISH GELU FAST_GELU"
)
_WINDOW = {"format": _FORMAT, "kernel_size": _LONGS, "stride": _LONGS, "dilation": _LONGS, "pad_mode": _PAD_MODE}
_FILTERS = {"mode": LONG, "group": LONG, "in_channel": LONG, "out_channel": LONG, "activation_type": _ACTIVATION}
_POOL = {"kernel_size": _LONGS, "strides": _LONGS, "pad": _LONGS, "pad_mode": _PAD_MODE}
_POOL |= {"round_mode": _enum("FLOOR CEIL"), "format": _FORMAT, "global": BOOL, "activation_type": _ACTIVATION}

_TABLES = {
    "Activation": Table(
        activation_type=_ACTIVATION, alpha=FLOAT, min_val=FLOAT, max_val=FLOAT, approximate=BOOL, beta=FLOAT
    ),
    "AddFusion SubFusion MulFusion DivFusion": Table(activation_type=_ACTIVATION),
    "ArgMaxFusion ArgMinFusion": Table(axis=LONG, top_k=_ONE, keep_dims=BOOL, out_max_value=BOOL),
    "AvgPoolFusion MaxPoolFusion": Table(**_POOL),
    "BatchNorm": Table(epsilon=FLOAT, format=_FORMAT, is_training=BOOL),
    "BatchToSpace": Table(block_size=_LONGS, crops=_PAIRS),
    "BatchToSpaceND": Table(block_shape=_LONGS, crops=_PAIRS),
    "BiasAdd": Table(format=_FORMAT),
    "BroadcastTo": Table(shape=_LONGS),
    "Clip": Table(max=FLOAT, min=FLOAT),
    "Concat LogSoftmax OneHot Stack Unstack": Table(axis=LONG),
    "ConstantOfShape": Table(data_type=LONG, value=_FLOATS),
    "Conv2DFusion": Table(**_WINDOW, pad_list=_LONGS, **_FILTERS),
    "Conv2dTransposeFusion": Table(**_WINDOW, pad=_LONGS, pad_list=_LONGS, **_FILTERS, output_paddings=_LONGS),
    "CumSum": Table(exclusive=BOOL, reverse=BOOL),
    "Custom": Table(type=TEXT),
    "DepthToSpace": Table(block_size=LONG, format=_FORMAT, mode=TEXT),
    "DetectionPostProcess": Table(
        format=_FORMAT,
        input_size=LONG,
        scale=_FLOATS,
        nms_iou_threshold=FLOAT,
        nms_score_threshold=FLOAT,
        max_detections=LONG,
        detections_per_class=LONG,
        max_classes_per_detection=LONG,
        num_classes=LONG,
        use_regular_nms=BOOL,
        out_quantized=BOOL,
    ),
    "Eltwise": Table(mode=_enum("PROD SUM MAXIMUM")),
    "ExpFusion": Table(base=Scalar("f", -1.0), scale=Scalar("f", 1.0), shift=FLOAT),
    "Flatten": Table(axis=_ONE),
    "FullConnection": Table(has_bias=BOOL, use_axis=BOOL, axis=LONG, activation_type=_ACTIVATION),
    "FusedBatchNorm": Table(epsilon=Scalar("f", 1e-4), momentum=Scalar("f", 0.9), mode=LONG),
    "InstanceNorm": Table(epsilon=FLOAT),
    "L2NormalizeFusion": Table(axis=_LONGS, epsilon=FLOAT, activation_type=_ACTIVATION),
    "LayerNormFusion": Table(
        begin_norm_axis=LONG, epsilon=Scalar("f", 1e-5), elementwise_affine=BOOL, begin_params_axis=LONG
    ),
    "LRN": Table(depth_radius=LONG, bias=FLOAT, alpha=FLOAT, beta=FLOAT, norm_region=TEXT),
    "MatMulFusion": Table(transpose_a=BOOL, transpose_b=BOOL, activation_type=_ACTIVATION),
    "PadFusion": Table(paddings=_PAIRS, padding_mode=_enum("CONSTANT REFLECT SYMMETRIC"), constant_value=FLOAT),
    "PowFusion": Table(scale=Scalar("f", 1.0), shift=FLOAT),
    "PReLUFusion": Table(channel_shared=BOOL),
    "Range": Table(d_type=LONG, start=LONG, limit=LONG, delta=_ONE),
    "ReduceFusion": Table(
        keep_dims=BOOL,
        mode=_enum("ReduceMean ReduceMax ReduceMin ReduceProd ReduceSum ReduceSumSquare ReduceASum ReduceAll ReduceL2"),
        reduce_to_end=BOOL,
        coeff=FLOAT,
    ),
    "Resize": Table(
        format=_FORMAT,
        method=_enum("LINEAR NEAREST CUBIC"),
        new_height=LONG,
        new_width=LONG,
        preserve_aspect_ratio=BOOL,
        coordinate_transform_mode=_enum("ASYMMETRIC ALIGN_CORNERS HALF_PIXEL"),
        cubic_coeff=FLOAT,
        exclude_outside=LONG,
        extrapolation_value=FLOAT,
        nearest_mode=_enum("NORMAL ROUND_HALF_DOWN ROUND_HALF_UP FLOOR CEIL"),
    ),
    "ReverseV2 Softmax Squeeze Unsqueeze": Table(axis=_LONGS),
    "ScaleFusion": Table(axis=LONG, activation_type=_ACTIVATION),
    "SliceFusion": Table(axes=_LONGS),
    "SpaceToBatch": Table(block_size=_LONGS, paddings=_PAIRS),
    "SpaceToBatchND": Table(block_shape=_LONGS, paddings=_PAIRS),
    "SpaceToDepth": Table(block_size=LONG, format=_FORMAT),
    "Split": Table(output_num=LONG, size_splits=_LONGS, axis=LONG),
    "StridedSlice": Table(
        begin_mask=LONG, end_mask=LONG, ellipsis_mask=LONG, new_axis_mask=LONG, shrink_axis_mask=LONG
    ),
    "TileFusion": Table(dims=_LONGS),
    "TopKFusion": Table(sorted=Scalar("?", True), axis=LONG, largest=LONG),
}
ATTRIBUTES = {name: table for names, table in _TABLES.items() for name in names.split()}

_INDICES = Vector(UINT)
_NODE = Table(
    name=TEXT,
    retired=UNREAD,
    primitive=Table(value=Union({tag: ATTRIBUTES[name] for tag, name in OPERATORS.items() if name in ATTRIBUTES})),
    inputs=_INDICES,
    outputs=_INDICES,
    quant_type=_enum("QUANT_NONE AwareTraining WeightQuant PostTraining QUANT_WEIGHT QUANT_ALL QUANT_DYNAMIC", "i"),
)
_TENSOR = Table(
    node_type=INT,
    data_type=INT,
    dims=Vector(INT),
    format=_FORMAT,
    ref_count=UNREAD,
    offset=UNREAD,
    data=BLOB,
    quant_params=UNREAD,
    quant_clusters=UNREAD,
    name=TEXT,
    huffman_coded=BOOL,
    compression=INT,
    external_data=Vector(Table(check_sum=UNREAD, location=TEXT, offset=LONG, length=LONG)),
)
MODEL = Table(
    name=TEXT,
    version=TEXT,
    framework=UNREAD,
    inputs=_INDICES,
    outputs=_INDICES,
    memory_pool_size=UNREAD,
    nodes=Vector(_NODE),
    tensors=Vector(_TENSOR),
    subgraphs=Vector(Table(name=TEXT, inputs=_INDICES, outputs=_INDICES, nodes=_INDICES, tensors=_INDICES)),
    obfuscated=BOOL,
)
