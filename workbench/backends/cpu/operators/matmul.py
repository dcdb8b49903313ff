"""Matrix products. Each is a 1x1 convolution of an image that is one pixel wide."""

import math
from collections.abc import Sequence
from dataclasses import replace

from workbench import ops
from workbench.backends.builder import ceil_div
from workbench.backends.convolutions import POINTWISE, matrix_weights
from workbench.backends.cpu.fusion.chains import Link, cut_into_chains
from workbench.backends.cpu.fusion.patterns import LAYER_CHAIN, is_dense_layer
from workbench.backends.cpu.operators.builder import CpuStepBuilder
from workbench.backends.cpu.operators.integer_layers import integer_product
from workbench.backends.cpu.operators.layers import fuse_epilogue, with_bfloat16_dots
from workbench.backends.cpu.operators.strips import launch_chain
from workbench.backends.cpu.tiling.layers import GemmConv
from workbench.backends.matrices import constant_matrix, matmul_bias, matmul_shape
from workbench.backends.memory import View
from workbench.backends.movement import in_order, reshaped
from workbench.graph.graph import Node
from workbench.tensors.types import FLOAT32


def emit_matmul(builder: CpuStepBuilder, nodes: Sequence[Node]) -> int:
    """Products by constant matrices that follow one another, as in a transformer's MLP, may be one layer chain."""
    first = nodes[0]
    shape = matmul_shape(first)
    links = [_link(builder, nodes)]
    used = len(links[0].nodes)
    while used < len(nodes) and is_dense_layer(first) and is_dense_layer(nodes[used]):
        links.append(_link(builder, nodes[used:]))
        used += len(links[-1].nodes)
    left = builder.memory[first.inputs[0]].broadcast(shape.left)
    return _emit_rows(builder, links, left, images=1 if constant_matrix(first) else shape.matrices)


def _link(builder: CpuStepBuilder, nodes: Sequence[Node]) -> Link:
    """The layer for the product at the start of `nodes`, with its bias and its epilogue."""
    node = nodes[0]
    assert isinstance(node.op, ops.MatMul)
    b = node.inputs[1]
    shape = matmul_shape(node)
    length = shape.length
    filters = shape.filters
    # With one constant matrix for the whole batch, the batch is only more rows.
    matrix = constant_matrix(node)
    images = 1 if matrix else shape.matrices
    height = shape.matrices * shape.rows if matrix else shape.rows

    bias = matmul_bias(nodes)
    head = nodes[:1] if bias is None else nodes[:2]
    epilogue = fuse_epilogue(builder, head[-1], nodes[len(head) :], lambda x: x.reshaped((images, height, filters)))
    layer = GemmConv(length, (height, 1, filters), POINTWISE, None, epilogue=epilogue)
    if matrix:
        weights = matrix_weights(matrix, bias, length, filters)
        layer = with_bfloat16_dots(replace(layer, weights=weights, precision=node.op.precision))
    else:
        right = reshaped(builder, builder.memory[b], b.sizes if b.rank > 1 else (length, 1), head)
        panels = pack_in_a_step(builder, right.broadcast(shape.right), layer.channel_tile, head)
        layer = replace(layer, weights=panels)
    return Link(layer, [*head, *epilogue.nodes])


def emit_integer_matmul(builder: CpuStepBuilder, nodes: Sequence[Node]) -> int:
    a, b = nodes[0].inputs[:2]
    length, filters = b.sizes
    rows = a.type.size // length
    geometry = GemmConv(length, (rows, 1, filters), POINTWISE, None)
    layer = integer_product(builder, nodes, geometry, lambda x: x.reshaped((1, rows, filters)))
    return _emit_rows(builder, [Link(layer, [nodes[0], *layer.epilogue.nodes])], builder.memory[a], images=1)


def _emit_rows(builder: CpuStepBuilder, links: Sequence[Link], left: View, images: int) -> int:
    """The steps themselves. The left matrix is copied first, unless each of its rows lies in a row of memory."""
    layer, nodes = links[0]
    shape = (images, layer.shape[0], 1, layer.depth)
    source = left.reshaped(shape)
    if source is None or (layer.depth > 1 and source.strides[3] != left.dtype.itemsize):
        source = reshaped(builder, in_order(builder, left, None, nodes[:1]), shape, nodes[:1])
    leader = None
    for chain in cut_into_chains(links, source, builder.threads):
        members = [node for link in chain.links for node in link.nodes]
        if leader is not None and chain.missed is not None:
            builder.missed(LAYER_CHAIN, leader, members[0], chain.missed)
        target = builder.memory.place(members[-1].output)
        image = reshaped(builder, target, (images, *chain.links[-1].layer.shape), members[:1])
        launch = launch_chain(chain.tiling, builder.memory, source, image)
        builder.add("+".join("matmul" for _ in chain.links), launch, target, members)
        source = image
        leader = members[-1]
    return sum(len(link.nodes) for link in links)


def pack_in_a_step(builder: CpuStepBuilder, matrices: View, width: int, nodes: Sequence[Node]) -> View:
    """For weights that are computed during the run: a step that packs [..., length, filters] into panels."""
    *batch, length, filters = matrices.shape
    whole, rest = divmod(filters, width)
    panel_axis, row_axis, column_axis = range(len(batch), len(batch) + 3)
    shape = (*batch, ceil_div(filters, width), 1 + length, width)
    panels = builder.memory.allocate(shape, FLOAT32, name="packed matrix")
    body = panels.sliced({row_axis: slice(1, None)})

    def copy_of(first: int, count: int, columns: int) -> tuple[View, View]:
        """The source and the target for `count` panels, of which so many columns exist."""
        piece = matrices.sliced({len(batch) + 1: slice(first * width, first * width + count * columns)})
        piece = reshaped(builder, piece, (*batch, length, count, columns), nodes)
        source = piece.transposed((*range(len(batch)), row_axis, panel_axis, column_axis))
        return source, body.sliced({panel_axis: slice(first, first + count), column_axis: slice(columns)})

    pairs = [copy_of(0, whole, width)] if whole else []
    blanks = [panels.sliced({row_axis: slice(1)})]  # the bias
    if rest:
        pairs.append(copy_of(whole, 1, rest))
        blanks.append(body.sliced({panel_axis: slice(whole, None), column_axis: slice(rest, None)}))
    pairs += [(builder.zeros(blank.shape), blank) for blank in blanks]
    builder.copy("pack_matrix", pairs, panels, nodes, arithmetic=False)
    return reshaped(builder, panels, (math.prod(batch), *shape[-3:]), nodes)
