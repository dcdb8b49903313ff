"""Normalisation layers."""

import numpy as np

from workbench import ops
from workbench.errors import UnsupportedError, require
from workbench.formats.attributes import Attributes
from workbench.formats.decompositions import normalization
from workbench.formats.decompositions.local_response import local_response
from workbench.formats.onnx.dialect import lowers
from workbench.formats.onnx.lowerings.operands import axes_from, cast, sizes
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.tensors.types import FLOAT32


@lowers("BatchNormalization")
def batch_norm(b: GraphBuilder, attrs: Attributes, x: Value, *statistics: Value) -> Value | list[Value]:
    if attrs.get("training_mode", 0):
        return _batch_norm_in_training(b, attrs, x, *statistics)
    attrs.ignore("momentum")
    if any(attrs.node.outputs[1:]):  # which is how opsets before 14 ask for it
        raise UnsupportedError("training mode is not supported before opset 14")
    op = ops.BatchNorm(attrs.get("epsilon", 1e-5))
    statistics = tuple(cast(b, item, x.dtype) for item in statistics)
    if not attrs.get("spatial", 1) and statistics[0].rank > 1:  # each element of a sample has its own
        flat = b.add(op, b.add(ops.Reshape(), x, [0, -1]), *(b.add(ops.Reshape(), item, [-1]) for item in statistics))
        return b.add(ops.Reshape(), flat, sizes(b, x))
    if x.shape is not None and x.rank == 1:  # a batch with one channel
        return b.add(ops.Squeeze(), b.add(op, b.add(ops.Unsqueeze(), x, [1]), *statistics), [1])
    return b.add(op, x, *statistics)


def _batch_norm_in_training(b: GraphBuilder, attrs: Attributes, x: Value, *statistics: Value) -> list[Value]:
    """With the batch's own mean and variance. PyTorch standardises the weights of NFNet and BiT in this way."""
    require(len(statistics) == 4 and x.rank >= 2, "needs x[N, C, ...], a scale, a bias, a mean and a variance")
    scale, bias, *running = statistics
    axes = [0, *range(2, x.rank)]
    centred = b.add(ops.Sub(), x, b.add(ops.ReduceMean(), x, axes))
    mean, variance = (b.add(ops.ReduceMean(False), y, axes) for y in (x, b.add(ops.Mul(), centred, centred)))
    op = ops.BatchNorm(attrs.get("epsilon", 1e-5))
    results = [b.add(op, x, cast(b, scale, x.dtype), cast(b, bias, x.dtype), mean, variance)]
    momentum = attrs.get("momentum", 0.9)
    for old, new in zip(running, (mean, variance), strict=True):
        change = b.add(ops.Mul(), cast(b, new, old.dtype), 1 - momentum)
        results.append(b.add(ops.Add(), b.add(ops.Mul(), old, momentum), change))
    return results


@lowers("LayerNormalization")
def layer_norm(b: GraphBuilder, attrs: Attributes, x: Value, scale: Value, bias: Value | None = None) -> list[Value]:
    attrs.expect("stash_type", 1)  # float32
    axis = attrs.get("axis", -1)
    epsilon = attrs.get("epsilon", 1e-5)
    y = normalization.layer_norm(b, x, scale, bias, axis, epsilon)
    if not any(attrs.node.outputs[1:]):
        return [y]
    x, axes = cast(b, x, FLOAT32), axes_from(b, x, axis)
    mean = b.add(ops.ReduceMean(), x, axes)
    centred = b.add(ops.Sub(), x, mean)
    variance = b.add(ops.ReduceMean(), b.add(ops.Mul(), centred, centred), axes)
    return [y, mean, b.add(ops.Div(), 1, b.add(ops.Sqrt(), b.add(ops.Add(), variance, epsilon)))]


@lowers("InstanceNormalization")
def instance_norm(b: GraphBuilder, attrs: Attributes, x: Value, scale: Value, bias: Value) -> Value:
    return normalization.instance_norm(b, x, scale, bias, attrs.get("epsilon", 1e-5))


@lowers("GroupNormalization")
def group_norm(b: GraphBuilder, attrs: Attributes, x: Value, scale: Value, bias: Value) -> Value:
    attrs.expect("stash_type", 1)
    return normalization.group_norm(b, x, scale, bias, attrs["num_groups"], attrs.get("epsilon", 1e-5))


@lowers("LRN")
def local_response_norm(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    size = attrs["size"]
    bias = attrs.get("bias", 1.0)
    beta = attrs.get("beta", 0.75)
    require(size > 0, f"size cannot be {size}")
    return local_response(b, x, ((size - 1) // 2, size // 2), attrs.get("alpha", 1e-4) / size, beta, bias)


@lowers("LpNormalization")
def lp_norm(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    axes, least = [attrs.get("axis", -1)], float(np.finfo(np.float32).tiny)  # which leaves a vector of zeros as it is
    if attrs.choose("p", {1: False, 2: True}, 2):
        return normalization.l2_norm(b, x, axes, least)
    return b.add(ops.Div(), x, b.add(ops.Clip(low=least), b.add(ops.ReduceSum(), b.add(ops.Abs(), x), axes)))
