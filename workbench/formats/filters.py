"""What the axes of a model's filters are, which each format settles for each of its operators.

O counts the filters and I the inputs of each; H and W are a kernel's rows and columns, and G counts groups.
"""

from dataclasses import replace

from workbench.graph.source import SourceGraph

# By dialect and operator: the position of the filters among the inputs, and their axes. A depthwise convolution has a
# filter for each channel, so its channels count as O.
_FILTERS: dict[str, dict[str, tuple[int, str]]] = {
    "onnx": {
        "Conv": (1, "OIHW"),
        "ConvInteger": (1, "OIHW"),
        "QLinearConv": (3, "OIHW"),
        "com.microsoft.FusedConv": (1, "OIHW"),
        "ConvTranspose": (1, "IOHW"),
    },
    "tflite": {
        "CONV_2D": (1, "OHWI"),
        "DEPTHWISE_CONV_2D": (1, "IHWO"),
        "TRANSPOSE_CONV": (1, "OHWI"),
        "Convolution2DTransposeBias": (1, "OHWI"),
    },
    "tensorflow": {"Conv2D": (1, "HWIO"), "DepthwiseConv2dNative": (1, "HWOI"), "Conv2DBackpropInput": (1, "HWOI")},
    "mindspore": {"Conv2DFusion": (1, "OHWI"), "Conv2dTransposeFusion": (1, "IHWO")},
    "paddle": {
        "conv2d": (1, "OIHW"),
        "depthwise_conv2d": (1, "OIHW"),
        "conv2d_transpose": (1, "IOHW"),
        "depthwise_conv2d_transpose": (1, "IOHW"),
    },
    "openvino": {
        "Convolution": (1, "OIHW"),
        "GroupConvolution": (1, "GOIHW"),
        "ConvolutionBackpropData": (1, "IOHW"),
        "GroupConvolutionBackpropData": (1, "GIOHW"),
    },
}
# Operators that stand between stored filters and their convolution, and keep the axes of their first input.
_KEEP_AXES = {
    *("Identity", "Cast", "Convert", "cast", "Subtract", "Multiply"),
    *("DequantizeLinear", "QuantizeLinear", "DEQUANTIZE", "QuantDTypeCast", "dequantize_linear", "quantize_linear"),
    *("FakeQuantize", "FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel"),
}


def filter_axes(source: SourceGraph) -> dict[str, str]:
    """The axes of each tensor that a convolution takes as its filters, whether stored or computed from stored ones."""
    axes: dict[str, str] = {}
    for node in reversed(source.nodes):
        position, letters = _FILTERS.get(node.dialect, {}).get(node.op_type, (0, ""))
        if not letters and node.op_type in _KEEP_AXES and node.outputs:
            letters = axes.get(node.outputs[0], "")
        if letters and position < len(node.inputs):
            axes[node.inputs[position]] = letters
    return axes


def with_filter_axes(source: SourceGraph) -> SourceGraph:
    """The same graph, in which every stored bank of filters knows its `axes`."""
    named = {
        name: replace(tensor, axes=axes)
        for name, axes in filter_axes(source).items()
        if (tensor := source.tensors.get(name)) and tensor.data is not None
        if tensor.data.ndim == len(axes) and tensor.axes != axes
    }
    return replace(source, tensors={**source.tensors, **named}) if named else source
