"""The launch of the depthwise kernel, which serves depthwise convolutions and pools."""

from workbench.backends.builder import ceil_div
from workbench.backends.cuda.fusion.epilogue import Epilogue
from workbench.backends.cuda.kernels.depthwise import ANY_WINDOW, DepthwiseParams, depthwise
from workbench.backends.cuda.launch import Launch
from workbench.backends.cuda.operands import tensor, window_axis
from workbench.backends.cuda.parameters import divisor
from workbench.backends.memory import View
from workbench.ops.window import Window


def depthwise_launch(source: View, window: Window, weights: View | None, epilogue: Epilogue, target: View) -> Launch:
    """Between views of [images, rows, columns, channels]. With no packed `weights`, it takes each window's maximum."""
    images, height, width, channels = target.shape
    quads = ceil_div(channels, 4)
    tiles = ceil_div(width, 4)
    parameters = DepthwiseParams(
        source=tensor(source),
        vertical=window_axis(window, source, 0),
        horizontal=window_axis(window, source, 1),
        kernel_height=window.kernel[0],
        kernel_width=window.kernel[1],
        weights=weights,
        channels=channels,
        quads=divisor(quads),
        tiles=divisor(tiles),
        width=width,
        height=divisor(height),
        total=images * height * tiles * quads,
        epilogue=epilogue.parameters(target),
    )
    stride = window.strides[1]
    is_three_wide = weights is not None and window.kernel[1] == 3 and window.dilations[1] == 1
    kernel = depthwise(stride if is_three_wide and stride <= 2 else ANY_WINDOW)
    return Launch.of_threads(kernel, parameters.total, parameters)
