"""Attention by tiles: softmax(queries @ keys) @ values, with no matrix of all the scores.

A task takes a *band* of queries through all the keys, a *block* of keys at a time. For each query it keeps the largest
score so far, the sum of the exponentials so far, and the weighted sum of the values so far. When a block raises the
largest score, the two sums are scaled down to match. This is known as an online softmax.

Each lane of a vector follows one query, so the softmax never has to look across lanes. A *panel* is the state of
`PANEL_QUERIES` queries, as rows with a number for each: the largest score, the sum of the exponentials, then the
query's own numbers, then the weighted sum.
"""

import math
from enum import IntEnum
from typing import Annotated

import numpy as np

from workbench.backends.cpu import simd
from workbench.backends.cpu.isa import FLOAT, LANES, REGISTERS, VECTOR
from workbench.backends.cpu.jit.compiler import Body, kernel, kernel_family, record_type
from workbench.backends.cpu.jit.params import Calls, FloatAddress, Numbers, Params, TableOf
from workbench.backends.cpu.kernels.functions import exp_below_one
from workbench.backends.cpu.kernels.planes import PlaneKernel
from workbench.backends.cpu.simd import FLOAT32

PANEL_VECTORS = REGISTERS // 8
PANEL_QUERIES = PANEL_VECTORS * LANES
ROW = PANEL_VECTORS * VECTOR  # the bytes in a row of a panel, and of the scores
LARGEST, TOTAL, QUERIES = 0, ROW, 2 * ROW  # where these begin in a panel
SPARE_ROWS = 8  # a register tile may hang over the end of the scores, or of the weighted sums, by so many
LOWEST = float(np.finfo(np.float32).min)  # the largest score starts here, since -inf minus -inf would be NaN


class TermKind(IntEnum):
    ADD = 0
    MULTIPLY = 1
    MASK = 2  # a negative number takes the place of the score


class Term(Params):
    """A tensor that changes the scores, such as a bias. Its numbers for neighbouring queries are adjacent, or one."""

    kind: TermKind
    source: FloatAddress
    offsets: Numbers  # for each matrix of the batch
    key_stride: int
    varies_by_query: bool


class BlockParams(Params):
    depth: int  # numbers in a query or a key
    width: int  # numbers in a value
    scale: float
    terms: Annotated[int, TableOf(Term)]
    term_count: int


TERM = record_type(Term)
TERM_BYTES = Term.size
CALLS_BLOCK = Calls("panel, keys, values, scores, matrix, first_query, queries, first_key, key_count", BlockParams)


@kernel_family
def attend(rows: int, vectors: int) -> Body:
    """Takes one panel through one block of keys and values. The register tile is `rows` by `vectors` of queries."""

    def run(
        p: BlockParams,
        panel: int,
        keys: int,
        values: int,
        scores: int,
        matrix: int,
        first_query: int,
        queries: int,
        first_key: int,
        key_count: int,
    ) -> None:
        depth = p.depth
        width = p.width

        # 1. The scores, with a row for each key.
        for key in range(0, key_count, rows):
            some_keys = simd.strided_up_to(keys + key * depth * FLOAT, depth * FLOAT, key_count - key, rows)
            products = simd.fill(0.0, rows, vectors)
            for k in range(depth):
                products = simd.add_outer(products, some_keys, k, panel + QUERIES + k * ROW, FLOAT32)
            simd.store(simd.strided(scores + key * ROW, ROW, rows), products * p.scale)

        # 2. Biases and masks.
        for index in range(p.term_count):
            term = simd.record_at(p.terms + index * TERM_BYTES, TERM)
            source = term.source + simd.read(term.offsets, matrix) + first_key * term.key_stride
            for key in range(key_count):
                if term.varies_by_query:
                    y = simd.load_first(source + first_query * FLOAT, vectors, queries, 0.0)
                else:
                    y = simd.fill(-0.0, 1, vectors) + simd.broadcast(source)
                x = simd.load(scores + key * ROW, vectors)
                if term.kind == TermKind.ADD:
                    x += y
                elif term.kind == TermKind.MULTIPLY:
                    x *= y
                else:
                    x = simd.if_negative(y, y, x)
                simd.store(scores + key * ROW, x)
                source += term.key_stride

        # 3. Their exponentials. A NaN is passed over here, and comes out in the total.
        largest_before = simd.load(panel + LARGEST, vectors)
        largest = largest_before
        for key in range(key_count):
            largest = simd.clamp(largest, simd.load(scores + key * ROW, vectors), math.inf)
        simd.store(scores + key_count * ROW, simd.fill(-math.inf, 1, vectors))
        totals = simd.fill(0.0, 2, vectors)
        for key in range(0, key_count, 2):  # two at a time, so that one's polynomial fills the waits of the other's
            pair = simd.strided(scores + key * ROW, ROW, 2)
            weights = exp_below_one(simd.load(pair, vectors) - largest)
            simd.store(pair, weights)
            totals += weights
        total = simd.sum_rows(totals)
        correction = exp_below_one(largest_before - largest)
        simd.store(panel + LARGEST, largest)
        simd.store(panel + TOTAL, simd.load(panel + TOTAL, vectors) * correction + total)

        # 4. The weighted sums, with a row for each number of a value.
        for column in range(0, width, rows):
            some_columns = simd.strided_up_to(values + column * FLOAT, FLOAT, width - column, rows)
            sums = simd.fill(0.0, rows, vectors)
            for key in range(key_count):
                sums = simd.add_outer(sums, some_columns, key * width, scores + key * ROW, FLOAT32)
            so_far = simd.strided(panel + QUERIES + (depth + column) * ROW, ROW, rows)
            simd.store(so_far, simd.load(so_far, vectors) * correction + sums)

    return run


class Matrices(Params):
    """One of the operands, or the result. `plane` copies rows of it to the scratch memory, or from there."""

    address: FloatAddress
    offsets: Numbers  # for each matrix of the batch
    row: int  # the bytes from one query, key or value to the next
    plane: PlaneKernel


class AttentionParams(Params):
    """The scratch memory holds the scores, a block of keys, a block of values, and then the panels."""

    tensors: Annotated[int, TableOf(Matrices)]  # the queries, the keys, the values and the result
    whole_panel: Annotated[int, CALLS_BLOCK]
    last_panel: Annotated[int, CALLS_BLOCK]  # which may have fewer vectors
    query_count: int
    key_count: int
    depth: int
    width: int
    band_queries: int
    bands: int
    block_keys: int
    keys_at: int
    values_at: int
    panels_at: int
    panel_bytes: int
    zeros_for_nan: bool


MATRICES = record_type(Matrices)
MATRICES_BYTES = Matrices.size


@kernel
def attention(p: AttentionParams, task: int, scratch: int) -> None:
    matrix = task // p.bands
    begin = task % p.bands * p.band_queries
    end = min(begin + p.band_queries, p.query_count)
    queries = simd.record_at(p.tensors, MATRICES)
    keys = simd.record_at(p.tensors + MATRICES_BYTES, MATRICES)
    values = simd.record_at(p.tensors + 2 * MATRICES_BYTES, MATRICES)
    results = simd.record_at(p.tensors + 3 * MATRICES_BYTES, MATRICES)
    sums_at = QUERIES + p.depth * ROW
    zeros = simd.fill(0.0, 1, PANEL_VECTORS)

    panel = scratch + p.panels_at
    for first in range(begin, end, PANEL_QUERIES):
        simd.store(panel + LARGEST, zeros + LOWEST)
        simd.store(panel + TOTAL, zeros)
        for column in range(p.width):
            simd.store(panel + sums_at + column * ROW, zeros)
        source = queries.address + simd.read(queries.offsets, matrix) + first * queries.row
        simd.invoke(queries.plane, (source, panel + QUERIES, p.depth, min(PANEL_QUERIES, end - first)))
        panel += p.panel_bytes

    some_keys = scratch + p.keys_at
    some_values = scratch + p.values_at
    for first_key in range(0, p.key_count, p.block_keys):
        count = min(p.block_keys, p.key_count - first_key)
        source = keys.address + simd.read(keys.offsets, matrix) + first_key * keys.row
        simd.invoke(keys.plane, (source, some_keys, count, p.depth))
        source = values.address + simd.read(values.offsets, matrix) + first_key * values.row
        simd.invoke(values.plane, (source, some_values, count, p.width))
        panel = scratch + p.panels_at
        for first in range(begin, end, PANEL_QUERIES):
            block = p.whole_panel if first + PANEL_QUERIES <= end else p.last_panel
            simd.invoke(block, (panel, some_keys, some_values, scratch, matrix, first, end - first, first_key, count))
            panel += p.panel_bytes

    panel = scratch + p.panels_at
    for first in range(begin, end, PANEL_QUERIES):
        total = simd.load(panel + TOTAL, PANEL_VECTORS)
        share = 1.0 / total
        for column in range(p.width):
            mean = simd.load(panel + sums_at + column * ROW, PANEL_VECTORS) * share
            if p.zeros_for_nan:  # the total is zero or NaN where the softmax would be NaN
                mean = simd.if_negative(0.0 - total, mean, zeros)
            simd.store(panel + sums_at + column * ROW, mean)
        target = results.address + simd.read(results.offsets, matrix) + first * results.row
        simd.invoke(results.plane, (panel + sums_at, target, min(PANEL_QUERIES, end - first), p.width))
        panel += p.panel_bytes
