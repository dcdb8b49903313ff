"""Resize, as passes of the resampling kernel. One pass resizes up to two axes."""

from collections.abc import Sequence

from workbench import ops
from workbench.backends.cuda.operators.builder import CudaStepBuilder
from workbench.backends.cuda.operators.resample import resample_launch
from workbench.backends.memory import View
from workbench.graph.graph import Node
from workbench.tensors.layout import Order


def emit_resize(builder: CudaStepBuilder, node: Node, x: View) -> None:
    sizes = node.inputs[1].data
    assert isinstance(node.op, ops.Resize) and sizes is not None
    taps = node.op.taps(x.shape, sizes)
    order = x.order
    remaining = [axis for axis in order if axis in taps]
    while remaining:
        resized = remaining[:2]
        remaining = remaining[2:]
        if remaining:
            shape = tuple(node.output.sizes[axis] if axis in resized else size for axis, size in enumerate(x.shape))
            target = builder.memory.allocate(shape, x.dtype, order, node.output.name)
        else:
            target = builder.place(node.output, order)
        roles = _roles(order, resized)
        source = _with_four_axes(x).transposed(roles)
        result = _with_four_axes(target).transposed(roles)
        launch = resample_launch(builder.memory, source, result, {roles.index(axis): taps[axis] for axis in resized})
        builder.add("resample", [launch], target, [node])
        x = target
    builder.memory[node.output] = x


def _roles(order: Order, resized: Sequence[int]) -> Order:
    """The axes that serve as the kernel's images, rows, columns and channels.

    The resized ones are its rows and columns. Of the others, the fastest in memory is its channels.
    """
    added = range(len(order), 4)
    *slower, fastest = (*added, *(axis for axis in order if axis not in resized))
    return (*slower, *resized, fastest)


def _with_four_axes(view: View) -> View:
    """Axes of one element are added at the end."""
    missing = 4 - len(view.shape)
    return view.restrided(view.shape + (1,) * missing, view.strides + (0,) * missing)
