"""The step for `Attention`."""

import math
from collections.abc import Sequence

import numpy as np

from workbench.backends.builder import ceil_div, round_up
from workbench.backends.cpu.executor.launch import Launch
from workbench.backends.cpu.isa import FLOAT, L2_BYTES, LANES, REGISTERS
from workbench.backends.cpu.jit.params import BoundKernel
from workbench.backends.cpu.kernels import attention as kernels
from workbench.backends.cpu.kernels.attention import PANEL_QUERIES, PANEL_VECTORS, ROW, SPARE_ROWS, Matrices, TermKind
from workbench.backends.cpu.operators.builder import CpuStepBuilder, offsets_of
from workbench.backends.cpu.operators.planes import Loop, plane_copy
from workbench.backends.memory import Memory, View
from workbench.backends.movement import in_order
from workbench.graph.constant import Constant
from workbench.graph.graph import Node, Value
from workbench.ops import Transpose
from workbench.ops.fused import Attention, ScoreTerm
from workbench.passes.patterns import made_by
from workbench.tensors.layout import CACHE_LINE, Order, Sizes
from workbench.tensors.types import Array

BLOCK_KEYS = 96  # their scores stay in L1 between the two products
ROOM_FOR_PANELS = L2_BYTES // 3
_KINDS = {"add": TermKind.ADD, "multiply": TermKind.MULTIPLY, "mask": TermKind.MASK}


def emit_attention(builder: CpuStepBuilder, nodes: Sequence[Node]) -> int:
    node = nodes[0]
    op = node.op
    assert isinstance(op, Attention)
    queries, keys, values = (builder.memory[x] for x in node.inputs[:3])
    query_count, depth = queries.shape[-2:]
    key_count, width = values.shape[-2:]
    scores_batch = np.broadcast_shapes(queries.shape[:-2], keys.shape[:-2])
    terms = [_term(builder, node, term, x) for term, x in zip(op.terms, node.inputs[3:], strict=True)]
    target = builder.memory.place(node.output, _result_order(builder.memory, node.output))

    block_keys = round_up(ceil_div(key_count, ceil_div(key_count, BLOCK_KEYS)), SPARE_ROWS)
    keys_at = (block_keys + SPARE_ROWS) * ROW
    values_at = keys_at + round_up(block_keys * depth * FLOAT, CACHE_LINE)
    panels_at = values_at + round_up(block_keys * width * FLOAT, CACHE_LINE)
    panel_bytes = kernels.QUERIES + (depth + width + SPARE_ROWS) * ROW
    matrices = math.prod(op.batch)
    band_panels = _band_panels(ceil_div(query_count, PANEL_QUERIES), panel_bytes, matrices, builder.threads)
    bands = ceil_div(query_count, band_panels * PANEL_QUERIES)

    def block(query_count: int) -> BoundKernel:
        kernel = kernels.attend(*register_tile(ceil_div(query_count, LANES)))
        return kernel(depth=depth, width=width, scale=op.scale, terms=terms, term_count=len(terms))

    # The queries are transposed on their way into a panel, and the results on their way out.
    query_rows = Loop(depth, queries.strides[-1], ROW), Loop(PANEL_QUERIES, queries.strides[-2], FLOAT)
    key_rows = Loop(BLOCK_KEYS, keys.strides[-1], depth * FLOAT), Loop(depth, keys.strides[-2], FLOAT)
    value_rows = Loop(BLOCK_KEYS, values.strides[-2], width * FLOAT), Loop(width, values.strides[-1], FLOAT)
    result_rows = Loop(PANEL_QUERIES, FLOAT, target.strides[-2]), Loop(width, ROW, target.strides[-1])
    bound = kernels.attention(
        tensors=[
            _matrices(queries, scores_batch, queries.strides[-2], *query_rows),
            _matrices(keys, scores_batch, keys.strides[-1], *key_rows),
            _matrices(values, op.batch, values.strides[-2], *value_rows),
            _matrices(target, op.batch, target.strides[-2], *result_rows),
        ],
        whole_panel=block(min(query_count, PANEL_QUERIES)),
        last_panel=block((query_count - 1) % PANEL_QUERIES + 1),
        query_count=query_count,
        key_count=key_count,
        depth=depth,
        width=width,
        band_queries=band_panels * PANEL_QUERIES,
        bands=bands,
        block_keys=block_keys,
        keys_at=keys_at,
        values_at=values_at,
        panels_at=panels_at,
        panel_bytes=panel_bytes,
        zeros_for_nan=op.zeros_for_nan,
    )
    builder.add("attention", Launch(bound, matrices * bands, panels_at + band_panels * panel_bytes), target, [node])
    return 1


def register_tile(vectors: int) -> tuple[int, int]:
    """Its rows divide the usual sizes of a head, if the registers allow that."""
    if vectors < PANEL_VECTORS:
        return SPARE_ROWS, vectors
    return (4 if REGISTERS == 32 else 6), vectors


def _band_panels(panels: int, panel_bytes: int, matrices: int, threads: int) -> int:
    """Each band copies all the keys, so bands are long. But they must fit in L2, and share out among the threads."""
    bands = ceil_div(panels, max(ROOM_FOR_PANELS // panel_bytes, 1))
    while bands < panels and bands * matrices % threads and bands * matrices < 8 * threads:
        bands += 1
    return ceil_div(panels, bands)


def _result_order(memory: Memory, result: Value) -> Order | None:
    """Heads are usually put side by side next. With the queries outermost, that needs no copy."""
    reader = memory.graph.sole_reader(result)
    if reader is None or not reader.op.rearranges:
        return None
    if isinstance(reader.op, Transpose):
        return reader.op.perm
    follower = memory.graph.sole_reader(reader.output)
    is_transposed_next = follower is not None and made_by(follower.output, Transpose) is not None
    return (1, 0, 2) if result.rank == 3 and is_transposed_next else None


def _matrices(view: View, batch: Sizes, row: int, rows: Loop, items: Loop) -> Matrices:
    return Matrices(address=view, offsets=_offsets(view, batch), row=row, plane=plane_copy(FLOAT, rows, items))


def _offsets(view: View, batch: Sizes) -> Array:
    """Where each matrix of the batch begins."""
    strides = view.broadcast((*batch, *view.shape[-2:])).strides
    return offsets_of(batch, strides[:-2])


def _term(builder: CpuStepBuilder, node: Node, term: ScoreTerm, x: Value) -> kernels.Term:
    """x has an axis for the queries and one for the keys, either of which may have one element."""
    by_query, by_key = (size > 1 for size in x.sizes[-2:])
    if by_query and by_key and x.constant is not None:
        view = _constant_by_key(builder.memory, x.constant, x.sizes)
    else:
        view = builder.memory[x]
        if by_query and view.strides[-2] != FLOAT:
            view = in_order(builder, view, (*range(x.rank - 2), x.rank - 1, x.rank - 2), [node])
    return kernels.Term(
        kind=_KINDS[term.kind],
        source=view,
        offsets=_offsets(view, term.batch),
        key_stride=view.strides[-1] if by_key else 0,
        varies_by_query=by_query,
    )


def _constant_by_key(memory: Memory, constant: Constant, shape: Sizes) -> View:
    """A constant of [..., queries, keys], stored with the queries adjacent.

    A causal mask, and many a bias, depends only on the distance from the query to the key. It is stored as one number
    for each distance, and each key sees that list one place further back.
    """
    *batch, _, keys = shape

    def stored() -> Array:
        matrix = constant.array()
        if not np.array_equal(matrix[..., 1:, 1:], matrix[..., :-1, :-1]):
            return np.ascontiguousarray(matrix.swapaxes(-1, -2))
        return np.concatenate([matrix[..., 0, :0:-1], matrix[..., 0]], -1)

    view = memory.constant((constant.key, "by key"), stored, "scores' term")
    if len(view.shape) == len(shape):
        return view.transposed((*range(len(batch)), len(batch) + 1, len(batch)))
    return view.restrided(shape, (*view.strides, -FLOAT), (keys - 1) * FLOAT)
