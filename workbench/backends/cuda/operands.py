"""Views, shapes and windows as the records that kernels take."""

from workbench.backends.builder import ceil_div
from workbench.backends.cuda.kernels.quads import QuadGrid, Tensor, WindowAxis
from workbench.backends.cuda.parameters import FLOAT_BYTES, divisor
from workbench.backends.memory import View
from workbench.ops.window import Window
from workbench.tensors.layout import Sizes

QUAD_BYTES = 4 * FLOAT_BYTES


def is_aligned(view: View) -> bool:
    """Whether its first element starts a quad."""
    return view.buffer.aligned and view.offset % QUAD_BYTES == 0


def tensor(view: View, group_channels: int | None = None) -> Tensor:
    """A view of [images, rows, columns, channels]. A kernel that works in groups starts a quad with each group."""
    strides = [0 if size == 1 else stride for size, stride in zip(view.shape, view.strides, strict=True)]
    channels = group_channels or view.shape[3]
    has_whole_quads = strides[3] == FLOAT_BYTES and channels % 4 == 0
    has_aligned_quads = is_aligned(view) and all(stride % QUAD_BYTES == 0 for stride in strides[:3])
    image, row, column, channel = (stride // FLOAT_BYTES for stride in strides)
    return Tensor(view, image, row, column, channel, wide=bool(has_whole_quads and has_aligned_quads))


def quad_grid(shape: Sizes) -> QuadGrid:
    """For a result of [images, rows, columns, channels]."""
    images, rows, columns, channels = shape
    quads = ceil_div(channels, 4)
    return QuadGrid(divisor(rows), divisor(columns), divisor(quads), channels, total=images * rows * columns * quads)


def window_axis(window: Window, image: View, axis: int) -> WindowAxis:
    """Axis 0 is the vertical one, and axis 1 the horizontal."""
    sizes = image.shape[1:3]
    before, _ = window.pads(sizes)[axis]
    return WindowAxis(sizes[axis], window.strides[axis], window.dilations[axis], before)
