"""Tell whether a model's input or output is NCHW or NHWC from the convolution nearest to it."""

from collections import deque

from workbench import ops
from workbench.graph.graph import Graph, Value

_SPATIAL = ops.Convolution | ops.Pool | ops.BlockShuffle | ops.BatchNorm
_KEEPS_AXES = (
    *(ops.Elementwise, ops.Identity, ops.Quantize, ops.Dequantize, ops.AlongAxis),
    *(ops.Pad, ops.Concat, ops.Resize, ops.Slice, ops.Split),
)


def image_layout(graph: Graph, value: Value) -> str | None:
    """The layout's name, or None if the tensor is neither or the graph does not show which."""
    if value.shape is not None and value.rank != 4:
        return None
    forward = value.producer is None
    # With each value goes the axis of the starting tensor that each of its own axes stands for.
    waiting = deque([(value, (0, 1, 2, 3))])
    seen = {value}
    while waiting:
        here, axes = waiting.popleft()
        for node in graph.readers.get(here, []) if forward else filter(None, [here.producer]):
            if isinstance(node.op, _SPATIAL) and node.output.shape is not None and node.output.rank == 4:
                return {(0, 1, 2, 3): "NCHW", (0, 3, 1, 2): "NHWC"}.get(axes)
            moved = axes
            if isinstance(node.op, ops.Transpose) and len(node.op.perm) == 4:
                a, b, c, d = (axes[axis] for axis in (node.op if forward else node.op.inverse).perm)
                moved = (a, b, c, d)
            elif not isinstance(node.op, _KEEPS_AXES):
                continue
            for other in node.outputs if forward else node.inputs:
                if other not in seen and (other.shape is None or other.rank == 4):
                    seen.add(other)
                    waiting.append((other, moved))
    return None
