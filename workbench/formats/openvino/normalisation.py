"""Operators that rescale a tensor by its own statistics, or by stored ones."""

from collections.abc import Iterable

from workbench import ops
from workbench.errors import UnsupportedError
from workbench.formats.attributes import Attributes
from workbench.formats.decompositions.local_response import local_response
from workbench.formats.decompositions.normalization import group_norm
from workbench.formats.openvino.dialect import choose, fixed_ints, lowers, vector, word
from workbench.formats.signatures import takes
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.ops.axes import axes_of


@lowers("BatchNormInference")
@takes(5)
def batch_norm(b: GraphBuilder, attrs: Attributes, *inputs: Value) -> Value:
    if attrs.version < 5 and inputs[0].shape is not None and inputs[0].rank == 1:  # the scale and bias come first
        inputs = (inputs[2], *inputs[:2], *inputs[3:])
    return b.add(ops.BatchNorm(attrs.number("epsilon")), *inputs)


@lowers("MVN")
def mean_variance(b: GraphBuilder, attrs: Attributes, x: Value, axes: Value | None = None) -> Value:
    """What layer and instance normalisation are stored as."""
    listed: Iterable[int]
    if axes is not None:
        listed = fixed_ints(axes, "the axes")
    else:
        across = attrs.get("across_channels", False)
        listed = attrs.ints("reduction_axes", ()) or range(1 if across else 2, x.rank)
    listed = sorted(axes_of(listed, x.rank))
    epsilon = attrs.number("eps")
    scaled = attrs["normalize_variance"]
    inside = word(attrs, "eps_mode", "inside_sqrt", "outside_sqrt") == "inside_sqrt"
    if scaled and inside and listed and listed == list(range(listed[0], x.rank)):
        return b.add(ops.Normalize(listed[0], epsilon), x)
    x = b.add(ops.Sub(), x, b.add(ops.ReduceMean(), x, listed))
    if not scaled:
        return x
    variance = b.add(ops.ReduceMean(), b.add(ops.Mul(), x, x), listed)
    if inside:
        return b.add(ops.Div(), x, b.add(ops.Sqrt(), b.add(ops.Add(), variance, epsilon)))
    return b.add(ops.Div(), x, b.add(ops.Add(), b.add(ops.Sqrt(), variance), epsilon))


@lowers("GroupNormalization")
def group_normalization(b: GraphBuilder, attrs: Attributes, x: Value, scale: Value, bias: Value) -> Value:
    return group_norm(b, x, scale, bias, attrs.integer("num_groups"), attrs.number("epsilon"))


@lowers("NormalizeL2")
def normalize_l2(b: GraphBuilder, attrs: Attributes, x: Value, axes: Value) -> Value:
    if not fixed_ints(axes, "the axes"):
        raise UnsupportedError("an empty list of axes is not supported")
    guard = choose(attrs, "eps_mode", {"add": ops.Add(), "max": ops.Max()})
    squares = b.add(ops.ReduceSum(), b.add(ops.Mul(), x, x), vector(b, axes))
    return b.add(ops.Div(), x, b.add(ops.Sqrt(), b.add(guard, squares, attrs.number("eps"))))


@lowers("LRN")
def local_response_(b: GraphBuilder, attrs: Attributes, x: Value, axes: Value) -> Value:
    size = attrs.integer("size")
    if fixed_ints(axes, "the axes") != [1] or size % 2 == 0:
        raise UnsupportedError("only an odd window across the channels is supported")
    return local_response(
        b, x, (size // 2, size // 2), attrs.number("alpha") / size, attrs.number("beta"), attrs.number("bias")
    )
