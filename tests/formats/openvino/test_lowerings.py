"""Each lowering against OpenVINO, with fixed sizes and with open ones."""

from typing import NamedTuple

import numpy as np
import onnxruntime
import pytest
from openvino import opset13

import workbench as wb
from tests.formats.openvino.oracle import assert_same, check, layer, numbers, run_ours, write
from workbench.formats.openvino import DIALECT

IMAGE, TABLE = numbers(2, 4, 7, 9), numbers(3, 4, 5)
POSITIVE, UNIT = numbers(3, 4, 5, low=1.1, high=3), numbers(3, 4, 5, low=-0.9, high=0.9)
INTEGERS, DIVISORS = np.arange(-6, 6, dtype=np.int32).reshape(3, 4), np.array([2, -2, 5, -5], np.int32)
HALVES, ODD = np.arange(-8, 8, dtype=np.float32) / 4, np.array([0, np.inf, -np.inf, np.nan], np.float32)


class Case(NamedTuple):
    kind: str
    inputs: tuple
    attributes: dict
    fed: int  # how many of the inputs the model takes; the rest are constants
    open_axes: tuple
    outputs: int | None

    def build(self, *parameters):
        node = layer(self.kind, *parameters, *self.inputs[self.fed :], **self.attributes)
        return node.outputs()[: self.outputs]


def case(kind, *inputs, fed=1, open_axes=(0, 2, 3), outputs=None, **attributes):
    return Case(kind, inputs, attributes, fed, open_axes, outputs)


def window(before=(0, 0), after=(0, 0), strides=(1, 1), **rest):
    return {"strides": list(strides), "pads_begin": list(before), "pads_end": list(after), **rest}


def conv(dilations=(1, 1), **rest):
    return window(dilations=list(dilations), **{"auto_pad": "explicit", **rest})


def elementwise():
    unary = """Abs Asinh Atan Ceiling Cos Cosh Erf Exp Floor HSigmoid HSwish Mish Negative Relu Sigmoid Sign Sin Sinh
        SoftPlus SoftSign Swish Tanh"""
    binary = "Add Subtract Multiply Divide Maximum Minimum Power Mod FloorMod SquaredDifference"
    integral = "Equal NotEqual Less LessEqual Greater GreaterEqual Mod FloorMod BitwiseAnd BitwiseOr BitwiseXor"
    yield from (case(kind, TABLE * 2) for kind in unary.split())
    yield from (case(kind, UNIT) for kind in ("Acos", "Asin", "Atanh", "Tan"))
    yield from (case(kind, POSITIVE) for kind in ("Acosh", "Log", "Sqrt"))
    yield from (case(kind, POSITIVE, numbers(4, 1), fed=2) for kind in binary.split())
    yield from (case(kind, INTEGERS, DIVISORS, fed=2) for kind in integral.split())
    yield from (case(f"Bitwise{way}Shift", INTEGERS + 6, abs(DIVISORS), opset=15) for way in ("Left", "Right"))
    yield from (case(f"Logical{kind}", TABLE > 0, UNIT > 0, fed=2) for kind in ("And", "Or", "Xor"))
    yield from (case("Round", HALVES, mode=mode) for mode in ("half_to_even", "half_away_from_zero"))
    yield from (case("Gelu", TABLE, approximation_mode=mode) for mode in ("erf", "tanh"))
    yield from (case(kind, ODD) for kind in ("IsNaN", "IsFinite", "IsInf"))
    yield from (case("PRelu", IMAGE, numbers(*shape)) for shape in ((1,), (4,), (4, 1, 1), (9,)))
    yield from (case("Convert", TABLE * 9, destination_type=name) for name in ("i32", "f16", "boolean"))
    yield case("IsInf", ODD, detect_negative=False, detect_positive=True)
    yield case("Identity", TABLE, opset=16)
    yield case("LogicalNot", TABLE > 0)
    yield case("BitwiseNot", INTEGERS)
    yield case("Select", TABLE > 0, TABLE, 2.0, fed=2)
    yield case("Clamp", TABLE, min=-0.5, max=0.25)
    yield case("Clamp", INTEGERS, min=-2.5, max=1e30)
    yield case("Elu", TABLE, alpha=0.7)
    yield case("Selu", TABLE, [1.6], [1.05])
    yield case("Gelu", TABLE, opset=2)
    yield case("HardSigmoid", TABLE * 3, 0.2, 0.4)
    yield case("Swish", TABLE, 1.7)
    yield case("Convert", (INTEGERS + 6).astype(np.uint8), destination_type="f32")
    yield case("ConvertLike", INTEGERS, TABLE, fed=2)


def layers():
    filters, grouped = numbers(4, 4, 3, 2), numbers(2, 3, 2, 3, 2)
    yield case("Convolution", IMAGE, filters, **conv(before=(1, 0), after=(2, 1), strides=(2, 1), dilations=(1, 2)))
    yield case("Convolution", TABLE, numbers(6, 4, 3), **conv(before=[1], after=[0], strides=[2], dilations=[1]))
    yield case("GroupConvolution", IMAGE, grouped, **conv(before=(1, 1), strides=(2, 2)))
    back = {"strides": (2, 3), "output_padding": [0, 0]}
    for mode in ("same_upper", "same_lower", "valid"):
        yield case("Convolution", IMAGE, filters, **conv(before=(3, 3), strides=(2, 2), auto_pad=mode))
        yield case("ConvolutionBackpropData", IMAGE, filters, **conv(auto_pad=mode, **back))
        yield case("MaxPool", IMAGE, opset=1, **window(strides=(2, 2), kernel=[2, 4], auto_pad=mode))
    for mode in ("same_upper", "same_lower"):
        yield case("ConvolutionBackpropData", IMAGE, filters, [14, 23], open_axes=[0], **conv(auto_pad=mode, **back))
        yield case("ConvolutionBackpropData", IMAGE, filters, [14, 23], **conv(auto_pad=mode, **back))
    uneven = conv(before=(1, 0), after=(0, 1), strides=(2, 2), output_padding=[1, 0])
    yield case("ConvolutionBackpropData", IMAGE, filters, **uneven)
    yield case("GroupConvolutionBackpropData", IMAGE, numbers(2, 2, 3, 3, 2), **uneven)
    for rounding in ("floor", "ceil", "ceil_torch"):
        pool = window((1, 0), (1, 1), (2, 3), kernel=[4, 5], rounding_type=rounding, auto_pad="explicit")
        yield case("MaxPool", IMAGE, opset=14, outputs=1, dilations=[1, 1], **pool)
        yield from (case("AvgPool", IMAGE, opset=14, **pool, **{"exclude-pad": flag}) for flag in (False, True))
    pool = window((1, 1), (1, 1), (2, 2), kernel=[2, 2], auto_pad="explicit")
    yield case("AvgPool", IMAGE, opset=1, rounding_type="ceil", **pool, **{"exclude-pad": False})
    yield case("AvgPool", IMAGE, opset=14, rounding_type="ceil_torch", **pool, **{"exclude-pad": False})
    yield case("MaxPool", IMAGE, opset=14, outputs=1, rounding_type="ceil_torch", dilations=[1, 1], **pool)
    yield case("MaxPool", IMAGE, opset=8, outputs=1, dilations=[2, 1], **pool)
    for kind in ("AdaptiveAvgPool", "AdaptiveMaxPool"):
        first = {"outputs": 1, "index_element_type": "i32"}
        yield case(kind, IMAGE, [1, 1], **first)
        yield from (case(kind, IMAGE, area, open_axes=[0], **first) for area in ([7, 3], [3, 4], [9, 2]))
    yield case("MatMul", TABLE, numbers(6, 5), transpose_a=False, transpose_b=True)
    yield case("MatMul", TABLE, numbers(4), transpose_a=True, transpose_b=True)
    yield case("Einsum", IMAGE, numbers(5, 4), equation="nchw,kc->nhwk")
    heads = numbers(2, 3, 5, 4), numbers(2, 3, 6, 4), numbers(2, 3, 6, 4, low=0, high=1)
    attention = {"fed": 3, "open_axes": (0, 2)}
    yield from (case("ScaledDotProductAttention", *heads, causal=flag, **attention) for flag in (False, True))
    yield case("ScaledDotProductAttention", *heads, numbers(5, 6) > -1, causal=False, **attention)
    yield case("ScaledDotProductAttention", *heads, numbers(5, 6), 0.3, causal=False, **attention)


def normalisations():
    statistics = numbers(4), numbers(4) + 1, numbers(4) * 2, numbers(4, low=0.5, high=2)
    yield case("BatchNormInference", IMAGE, *statistics, epsilon=0.01)
    for axes, mode in (([-1], "inside_sqrt"), ([2, 3], "inside_sqrt"), ([1], "inside_sqrt"), ([3], "outside_sqrt")):
        yield case("MVN", IMAGE, axes, eps=0.1, normalize_variance=True, eps_mode=mode)
    yield case("MVN", IMAGE, [2, 3], eps=0.1, normalize_variance=False, eps_mode="inside_sqrt")
    yield from (case("MVN", IMAGE, opset=2, eps=0.1, normalize_variance=True, across_channels=x) for x in (False, True))
    yield case("GroupNormalization", IMAGE, *statistics[:2], num_groups=2, epsilon=0.01)
    yield from (case("NormalizeL2", IMAGE, [1], eps=2.0, eps_mode=mode) for mode in ("add", "max"))
    yield case("LRN", IMAGE, [1], alpha=0.5, beta=0.75, bias=2.0, size=3)


def reductions():
    for kind in ("Max", "Min", "Mean", "Sum", "Prod", "L1", "L2"):
        yield case(f"Reduce{kind}", TABLE, [0, -1], keep_dims=kind > "Mean")
    yield from (case(f"ReduceLogical{kind}", TABLE > 0, 0, keep_dims=False) for kind in ("And", "Or"))
    yield from (case(kind, TABLE, axis=-2) for kind in ("Softmax", "LogSoftmax"))
    yield case("CumSum", TABLE, 1, exclusive=True, reverse=True)
    for k, mode, order in ((1, "max", "value"), (1, "min", "index"), (3, "max", "index"), (2, "min", "value")):
        yield case("TopK", TABLE, k, axis=-1, mode=mode, sort=order, index_element_type="i32", stable=False)


def movements():
    picks = np.array([[0, 3], [2, 1], [1, 0]], np.int32)
    yield from (case("ShapeOf", IMAGE, output_type=name) for name in ("i32", "i64"))
    yield case("NonZero", TABLE > 1, output_type="i32")
    yield case("Reshape", IMAGE, [0, -1, 3], special_zero=True)
    yield case("Squeeze", numbers(2, 1, 3, 1), [1, -1])
    yield case("Squeeze", numbers(2, 1, 3, 1), open_axes=())
    yield case("Unsqueeze", TABLE, -1)
    yield from (case("Transpose", TABLE, order) for order in ([1, 2, 0], []))
    yield case("Concat", TABLE, UNIT, fed=2, axis=-1)
    yield case("Split", IMAGE, 1, num_splits=2)
    yield case("VariadicSplit", IMAGE, -1, [2, -1, 3])
    yield case("Slice", IMAGE, [1, -2], [2**62, -(2**62)], [2, -3], [2, -1])
    yield case("Slice", IMAGE, [1, 1], [2, 3], [1, 1])
    none = dict.fromkeys(("begin_mask", "end_mask", "new_axis_mask", "shrink_axis_mask", "ellipsis_mask"), (0, 0, 0))
    masks = none | {"end_mask": [1, 0, 0], "begin_mask": [0, 1, 0]}
    yield case("StridedSlice", IMAGE, [1, 1, 5], [1, 3, 1], [1, 1, -2], **masks)
    masks = none | {"new_axis_mask": [1, 0, 0], "ellipsis_mask": [0, 1, 0], "shrink_axis_mask": [0, 0, 1]}
    yield case("StridedSlice", IMAGE, [0, 0, -2], [0, 0, -1], [1, 1, 1], **masks)
    yield case("Reverse", TABLE, [0, 2], opset=1, mode="index")
    yield case("Reverse", TABLE, np.array([False, True, False]), opset=1, mode="mask")
    yield case("ReverseSequence", numbers(3, 4, 2), [4, 1, 3], opset=1, batch_axis=0, seq_axis=1)
    yield case("ReverseSequence", numbers(4, 2, 3), [2, 4, 1], opset=1, batch_axis=-1, seq_axis=0)
    yield case("Eye", np.array(3), [4], [1], opset=9, output_type="f32")
    yield case("Eye", np.array([3]), [2], [-1], [2, 1], opset=9, output_type="i32")
    yield case("Roll", IMAGE, [-3, 11], [2, -1])
    for mode in ("edge", "reflect", "symmetric", "constant"):
        yield case("Pad", IMAGE, [0, 0, 1, 2], [0, 1, 2, 0], pad_mode=mode)
    yield case("Pad", IMAGE, [0, 0, -1, 2], [0, 1, 2, -3], 1.5, pad_mode="constant")
    yield case("Broadcast", numbers(4, 1), [2, 4, 3], mode="numpy")
    yield case("Broadcast", numbers(4, 1), [2, 1, 3], mode="bidirectional")
    yield case("Broadcast", numbers(4), [2, 4, 3], [1], mode="explicit")
    yield from (case("Tile", TABLE, repeats) for repeats in ([2], [2, 1, 2, 1]))
    yield case("Range", np.array(2, np.float32), 7, 1.5, output_type="f32")
    yield case("OneHot", picks, 3, 2.0, -1.0, axis=1)
    yield case("OneHot", picks - 2, 4, 2.0, -1.0, opset=16, axis=-1, negative_indices_mode="normalize")
    yield from (case("Gather", TABLE, picks - 1, axis, fed=2, batch_dims=n) for axis, n in ((1, 0), (1, 1), (2, -1)))
    yield case("GatherElements", TABLE[..., 0], picks, fed=2, axis=1)
    yield case("GatherND", TABLE, picks, fed=2, batch_dims=1)
    yield case("GatherND", TABLE, np.ones((3, 4, 2, 1), np.int32), opset=5, batch_dims=2)
    yield case("ScatterNDUpdate", TABLE, picks, numbers(3, 5))
    yield case("ScatterNDUpdate", TABLE, picks, numbers(3, 5), opset=15, reduction="sum")
    yield from (
        case("ScatterElementsUpdate", TABLE[..., 0], picks, numbers(3, 2), 1, reduction=x) for x in ("none", "max")
    )
    yield case("ScatterUpdate", TABLE, [[3, 0]], numbers(3, 1, 2, 5), 1)
    for mode in ("blocks_first", "depth_first"):
        yield case("DepthToSpace", numbers(2, 8, 3, 2), mode=mode, block_size=2)
        yield case("SpaceToDepth", numbers(2, 3, 4, 6), mode=mode, block_size=2)
    yield case("SpaceToBatch", IMAGE, [1, 1, 2, 3], [0, 0, 1, 2], [0, 0, 0, 1])
    yield case("BatchToSpace", numbers(12, 2, 3, 4), [1, 1, 2, 3], [0, 0, 1, 2], [0, 0, 0, 1])
    yield case("ShuffleChannels", numbers(2, 6, 3, 2), axis=1, group=2)


def interpolations():
    def resize(target, mode, coordinates="half_pixel", rounding="round_prefer_floor", **rest):
        by = "scales" if isinstance(target[0], float) else "sizes"
        rest = {"antialias": False, "pads_begin": [0] * 4, "pads_end": [0] * 4, "cube_coeff": -0.75, **rest}
        rest |= {"coordinate_transformation_mode": coordinates, "nearest_mode": rounding, "shape_calculation_mode": by}
        operands = [target] if rest.get("opset", 11) == 11 else [target, [1.0, 1.0]]
        return case("Interpolate", IMAGE, *operands, [2, 3], mode=mode, **rest)

    for coordinates in ("half_pixel", "pytorch_half_pixel", "asymmetric", "tf_half_pixel_for_nn", "align_corners"):
        yield from (resize([16, 5], mode, coordinates) for mode in ("nearest", "linear_onnx", "cubic"))
    for rounding in ("round_prefer_ceil", "floor", "ceil", "simple"):
        yield from (resize(target, "nearest", "asymmetric", rounding) for target in ([14, 4], [2.0, 0.75]))
    yield from (resize([4, 13], mode, cube_coeff=-0.5) for mode in ("linear", "bilinear_pillow", "bicubic_pillow"))
    yield from (resize([3, 4], mode, antialias=True) for mode in ("linear_onnx", "cubic"))
    yield resize([2.0, 2.0], "linear", antialias=True)
    yield resize([1.5, 2.5], "linear_onnx")
    yield resize([14, 18], "linear_onnx", opset=4, pads_begin=[0, 0, 1, 0], pads_end=[0, 0, 0, 2])
    for mode in ("nearest", "linear", "cubic"):
        for aligned in (False, True):
            old = {"antialias": False, "pads_begin": [0], "pads_end": [0], "align_corners": aligned}
            yield case("Interpolate", IMAGE, [16, 5], opset=1, mode=mode, axes=[2, 3], **old)


def sequences():
    scores, mask = numbers(2, 12, 3), (np.arange(12)[:, None] < [12, 7]).astype(np.float32)
    for merge in (False, True):
        types = {"classes_index_type": "i32", "sequence_length_type": "i64", "merge_repeated": merge}
        yield case(
            "CTCGreedyDecoderSeqLen", scores, np.array([12, 7], np.int32), *[np.int32(0)] * merge, fed=2, **types
        )
        yield case("CTCGreedyDecoder", scores.transpose(1, 0, 2).copy(), mask, fed=2, ctc_merge_repeated=merge)


def detections():
    sizes, common = (
        (np.array([3, 4]), np.array([60, 100])),
        {"offset": 0.25, "variance": [0.1, 0.1, 0.2, 0.3], "fed": 2},
    )
    for step, clip in ((0.0, True), (16.0, False)):
        boxes = {"width": [9.0, 50.0], "height": [15.0, 30.0], "step_w": step, "step_h": step * 1.5, "step": 0.0}
        yield case("PriorBoxClustered", *sizes, clip=clip, open_axes=(), **boxes, **common)
    common |= {
        "aspect_ratio": [2.0, 1.0, 0.5, 3.0],
        "density": [],
        "fixed_size": [],
        "fixed_ratio": [],
        "open_axes": (),
    }
    for step, flag in ((0.0, True), (16.0, False)):
        boxes = {"min_size": [10.0, 20.0], "max_size": [30.0, 45.0], "min_max_aspect_ratios_order": flag}
        yield case(
            "PriorBox",
            *sizes,
            step=step,
            flip=flag,
            clip=flag,
            scale_all_sizes=True,
            **boxes,
            **common | {"fed": 2 * flag},
        )
    for step in (-1.0, 0.2):
        boxes = {"min_size": [0.1, 0.3], "max_size": [], "flip": False, "clip": False}
        yield case("PriorBox", *sizes, step=step, scale_all_sizes=False, **boxes, **common | {"variance": [0.2]})

    low = numbers(40, 2, low=-0.1, high=0.7)
    corners = np.concatenate([low, low + numbers(40, 2, low=0.2, high=0.5)], 1)
    priors = np.stack([corners.ravel(), np.tile(np.float32([0.1, 0.1, 0.2, 0.2]), 40)])[None]
    offsets, scores = numbers(2, 160) / 4, numbers(2, 120, low=0, high=1)
    usual = {"background_label_id": 0, "top_k": 30, "keep_top_k": [50], "nms_threshold": 0.45, "normalized": True}
    usual |= {
        "confidence_threshold": 0.3,
        "code_type": "caffe.PriorBoxParameter.CENTER_SIZE",
        "fed": 2,
        "open_axes": [0],
    }
    for options in (
        {},
        {"top_k": 5, "keep_top_k": [-1], "open_axes": (), "background_label_id": -1},
        {"keep_top_k": [6], "clip_after_nms": True, "background_label_id": 1},
        {"top_k": -1, "code_type": "caffe.PriorBoxParameter.CORNER", "clip_before_nms": True},
        {"confidence_threshold": 2.0},
        {"opset": 1, "num_classes": 3},
    ):
        yield case("DetectionOutput", offsets, scores, priors, **usual | options)
    yield case("DetectionOutput", offsets, scores, priors[:, :1], variance_encoded_in_target=True, **usual)
    for descending, encoding in ((True, "corner"), (False, "center")):
        options = {"sort_result_descending": descending, "box_encoding": encoding, "output_type": "i32"}
        boxes = np.stack([corners, corners[::-1]])
        yield case("NonMaxSuppression", boxes, scores.reshape(2, 3, 40), 4, 0.4, 0.5, fed=2, open_axes=[0], **options)
    yolo = {"coords": 4, "classes": 3, "num": 2, "axis": 1, "end_axis": 3, "anchors": [1.0] * 4}
    yield case("RegionYolo", numbers(2, 16, 3, 4), do_softmax=True, mask=[], **yolo)
    yield case("RegionYolo", numbers(2, 8, 3, 4), do_softmax=False, mask=[1], **yolo)
    yield case("ReorgYolo", numbers(2, 8, 4, 6), stride=[2, 2])


def samplings():
    for mode in ("nearest", "bilinear", "bicubic"):
        for padding, corners in (("zeros", True), ("border", False), ("reflection", False), ("reflection", True)):
            options = {"mode": mode, "padding_mode": padding, "align_corners": corners}
            yield case("GridSample", IMAGE, numbers(2, 3, 3, 2), fed=2, **options)
    boxes = np.float32([[0.5, 1, 4, 3], [-3, -2, 9.5, 8], [2, 2, 2.3, 2.1], [20, 20, 30, 30]])
    bins = {"pooled_h": 2, "pooled_w": 3, "spatial_scale": 0.7}
    for alignment, samples in (("asymmetric", 0), ("half_pixel_for_nn", 2), ("half_pixel", 0)):
        for mode in ("avg", "max"):
            options = {"aligned_mode": alignment, "sampling_ratio": samples, "mode": mode}
            yield case("ROIAlign", IMAGE, boxes, np.int32([1, 0, 0, 1]), fed=2, **bins, **options)
    yield case("ROIAlign", IMAGE, boxes, [1, 0, 0, 1], opset=3, sampling_ratio=2, mode="avg", **bins)
    inputs = numbers(2, 4, 5, 6), numbers(2, 24, 3, 4), numbers(6, 2, 3, 2), numbers(2, 12, 3, 4)
    geometry = {"strides": [2, 1], "dilations": [1, 2], "pads_begin": [1, 0], "pads_end": [1, 0]}
    options = {"group": 2, "deformable_group": 2, "bilinear_interpolation_pad": True}
    yield case("DeformableConvolution", *inputs, fed=2, **geometry, **options)


GROUPS = elementwise, layers, normalisations, reductions, movements, interpolations, sequences, detections, samplings
CASES = [item for group in GROUPS for item in group()]


@pytest.mark.parametrize("item", CASES, ids=lambda item: item.kind)
def test_a_layer_gives_what_openvino_gives(tmp_path, item):
    inputs = item.inputs[: item.fed]
    fixed = check(tmp_path, item.build, *inputs)
    opened = wb.load(write(tmp_path / "open.xml", item.build, inputs, open_axes=item.open_axes))
    for got, want in zip(run_ours(opened, inputs), run_ours(fixed, inputs), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5, strict=True)


@pytest.mark.parametrize("item", [*detections()], ids=lambda item: item.kind)
def test_a_detectors_last_layer_exports_to_onnx(tmp_path, item):
    inputs = item.inputs[: item.fed]
    path = write(tmp_path / "model.xml", item.build, inputs, open_axes=item.open_axes)
    wb.load(path).save(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    got = session.run(None, {port.name: x for port, x in zip(session.get_inputs(), inputs, strict=True)})
    assert_same(got, run_ours(wb.load(path), inputs))


def test_every_lowering_has_a_case():
    respelt, elsewhere = {"ReLU", "PReLU", "SoftMax"}, {"FakeQuantize"}
    elsewhere |= {kind + span for kind in ("LSTM", "GRU", "RNN") for span in ("Cell", "Sequence")}
    elsewhere |= {"If", "Loop", "TensorIterator"}  # in tests/control
    assert set(DIALECT.lowerings) - respelt - elsewhere == {item.kind for item in CASES}


def test_integer_division_rounds_down_as_python_does(tmp_path):
    model = wb.load(write(tmp_path / "model.xml", lambda x: opset13.divide(x, DIVISORS), [INTEGERS]))
    np.testing.assert_array_equal(run_ours(model, [INTEGERS])[0], INTEGERS // DIVISORS)


def test_the_first_batch_norm_takes_its_scale_and_bias_first(tmp_path):
    statistics = [opset13.constant(numbers(4, low=1, high=high)) for high in (2, 3, 4, 5)]
    check(
        tmp_path,
        lambda x: layer("BatchNormInference", *statistics[:2], x, *statistics[2:], opset=1, epsilon=0.01),
        IMAGE,
    )


@pytest.mark.parametrize(
    ("item", "words"),
    [
        (case("Add", IMAGE, numbers(2, 4), auto_broadcast="pdpd"), "auto_broadcast='pdpd'"),
        (case("MaxPool", IMAGE, dilations=[1, 1], **window(kernel=[2, 2])), "output 1"),
        (case("LRN", IMAGE, [2, 3], alpha=0.5, beta=0.75, bias=2.0, size=3), "across the channels"),
        (case("RDFT", IMAGE, [1]), "RDFT .version 9. at .*not implemented"),
    ],
)
def test_what_we_lack_loads_and_is_refused_by_name(tmp_path, item, words):
    model = wb.load(write(tmp_path / "model.xml", item.build, [IMAGE]))
    assert [node.op_type for node in model.source.nodes] == [item.kind]
    with pytest.raises(wb.UnsupportedError, match=words):
        model.compile(backends=["reference"])
