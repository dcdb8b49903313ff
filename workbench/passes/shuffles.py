"""The pixel shuffles with which upscalers end, in the form that moves whole runs of channels."""

import numpy as np

from workbench import ops
from workbench.graph.graph import Node
from workbench.graph.rewriter import Replacement, Rewriter, rule
from workbench.passes.patterns import made_by
from workbench.tensors.types import FLOAT32


@rule(ops.Reshaping)
def recognise_depth_to_space(b: Rewriter, node: Node) -> Replacement:
    """A transpose of six axes between two reshapes."""
    transpose = made_by(node.inputs[0], ops.Transpose)
    split = made_by(transpose.inputs[0], ops.Reshaping) if transpose is not None else None
    if transpose is None or split is None or not all(x.type.is_static for x in (split.inputs[0], node.output)):
        return None
    x = split.inputs[0]
    sizes = node.output.sizes
    if x.rank != 4 or len(sizes) != 4 or not x.type.size or x.sizes[1] != sizes[1] * (sizes[2] // x.sizes[2]) ** 2:
        return None
    for outer in (False, True):
        op = ops.DepthToSpace(sizes[2] // x.sizes[2], outer)
        if (
            op.recipe(x.sizes) == (split.output.shape, transpose.op.attributes["perm"])
            and op.new_shape(x.sizes) == sizes
        ):
            return b.add(op, x)
    return None


@rule(ops.DepthToSpace)
def reorder_filters(b: Rewriter, node: Node) -> Replacement:
    """With the convolution's filters in another order, the channels of each new pixel already lie side by side."""
    op = node.op
    (x,) = node.inputs
    conv = made_by(node.inputs[0], ops.Conv)
    assert isinstance(op, ops.DepthToSpace)
    if conv is None or not op.channels_outer or x.dtype != FLOAT32 or b.is_shared(x) or node.output.dims[1] == 1:
        return None
    if conv.op.attributes["groups"] > 1 or any(each.constant is None for each in conv.inputs[1:]):
        return None
    order = np.arange(conv.inputs[1].sizes[0]).reshape(-1, op.block**2).T.ravel()
    y = b.add(conv.op, conv.inputs[0], *(b.add(ops.Gather(0), each, order) for each in conv.inputs[1:]))
    return b.add(ops.DepthToSpace(op.block), y)
