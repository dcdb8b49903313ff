"""The Resize that cuts a box out of a map. TensorFlow's two-stage detectors have one in a loop over their boxes."""

import numpy as np

from workbench import ops
from workbench.errors import UnsupportedError
from workbench.formats.attributes import Attributes
from workbench.formats.onnx.lowerings.operands import cast, sizes
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.tensors.types import FLOAT32


def crop_and_resize(b: GraphBuilder, attrs: Attributes, x: Value, box: Value, shape: Value) -> Value:
    """`box` has a start for each axis and then an end, where 0 and 1 are the centres of the outer pixels."""
    attrs.choose("mode", {"linear": True}, "nearest")
    attrs.expect("antialias", 0)
    attrs.ignore("nearest_mode", "cubic_coeff_a", "exclude_outside")
    is_image = x.rank == 4 and x.dtype == FLOAT32 and box.shape == (8,)
    if not is_image or [_element(box, at) for at in (0, 1, 4, 5)] != [0, 0, 1, 1] or _changes_outer_axes(x, shape):
        raise UnsupportedError("only the height and width of a float32 image can be cropped")
    box = cast(b, box, FLOAT32)
    rows, rows_outside = _places(b, x, box, shape, axis=2)
    columns, columns_outside = _places(b, x, box, shape, axis=3)
    across = b.add(ops.Mul(), b.add(ops.Unsqueeze(), columns, [1]), np.array([1, 0], FLOAT32))
    down = b.add(ops.Mul(), b.add(ops.Unsqueeze(), rows, [1, 2]), np.array([0, 1], FLOAT32))
    grid = b.add(ops.Expand(), b.add(ops.Add(), across, down), b.add(ops.Concat(0), sizes(b, x, 0, 1), [1, 1, 1]))
    y = b.add(ops.GridSample("linear", "border", align_corners=True), x, grid)
    outside = b.add(ops.Or(), b.add(ops.Unsqueeze(), rows_outside, [1]), columns_outside)
    y = b.add(ops.Where(), outside, np.array(attrs.get("extrapolation_value", 0), FLOAT32), y)
    return b.add(ops.Reshape(allow_zero=True), y, shape)


def _places(b: GraphBuilder, x: Value, box: Value, shape: Value, axis: int) -> tuple[Value, Value]:
    """Along one axis, where each sample lies, from -1 to 1; and whether that is off the map.

    A box often ends at the map's very edge. Rounding then decides, so this is ONNX Runtime's order of arithmetic.
    """
    count = _element(shape, axis)
    if count is None:
        raise UnsupportedError("the size of a crop must be constant")
    start, end = (b.add(ops.Gather(), box, [at]) for at in (axis, 4 + axis))
    last = b.add(ops.Sub(), cast(b, sizes(b, x, axis, axis + 1), FLOAT32), 1)
    if count > 1:
        steps = b.add(ops.Mul(), b.add(ops.Range(), b.constant(0, FLOAT32), count, 1), b.add(ops.Sub(), end, start))
        offsets = b.add(ops.Div(), b.add(ops.Mul(), steps, last), count - 1)
        pixels = b.add(ops.Add(), b.add(ops.Mul(), start, last), offsets)
    else:
        pixels = b.add(ops.Mul(), b.add(ops.Mul(), b.add(ops.Add(), start, end), 0.5), last)
    outside = b.add(ops.Or(), b.add(ops.Less(), pixels, 0), b.add(ops.Greater(), pixels, last))
    half = b.add(ops.Mul(), b.add(ops.Max(), last, 1), 0.5)
    return b.add(ops.Sub(), b.add(ops.Div(), pixels, half), 1), outside


def _changes_outer_axes(x: Value, shape: Value) -> bool:
    return any(_element(shape, axis) not in (None, x.dims[axis]) for axis in (0, 1))


def _element(vector: Value, at: int) -> float | None:
    """One number of a vector, if it is constant. An exporter joins constant parts to computed ones."""
    if vector.data is not None:
        return vector.data.flat[at].item() if at < vector.data.size else None
    node = vector.producer
    for part in node.inputs if node is not None and isinstance(node.op, ops.Concat) else ():
        if not part.type.is_static:
            return None
        if at < part.type.size:
            return _element(part, at)
        at -= part.type.size
    return None
