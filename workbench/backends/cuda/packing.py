"""Weights in the layouts that the kernels read. Constant ones are packed once, and shared by a session's plans."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from workbench.backends.builder import StepBuilder, round_up
from workbench.backends.convolutions import Weights
from workbench.backends.cuda.operands import QUAD_BYTES, is_aligned
from workbench.backends.cuda.parameters import FLOAT_BYTES
from workbench.backends.memory import Memory, View
from workbench.backends.movement import reshaped
from workbench.graph.graph import Node
from workbench.tensors.types import FLOAT32, Array


def pack_gemm_weights(memory: Memory, weights: Weights, groups: int) -> tuple[View, View]:
    """The matrices, as [groups, length, filters], and the bias, as [groups, filters]. Rows are whole quads.

    `length` goes by kernel row, kernel column and channel.
    """
    load = cache(weights.load)

    def pack_matrices() -> Array:
        filters, _ = load()
        grouped = filters.reshape(groups, -1, *filters.shape[1:])  # [groups, filters, channels, rows, columns]
        padded = _in_whole_quads(grouped.transpose(0, 3, 4, 2, 1))
        return padded.reshape(groups, -1, padded.shape[-1])

    def pack_bias() -> Array:
        _, bias = load()
        return _in_whole_quads(bias.reshape(groups, -1))

    matrices = memory.constant((weights.key, "cuda", groups), pack_matrices, "packed weights")
    bias = memory.constant((weights.key, "cuda bias", groups), pack_bias, "bias")
    return matrices, bias


def pack_depthwise_weights(memory: Memory, weights: Weights) -> View:
    """As [1 + taps, channels]: the bias, and then a row for each tap. Rows are whole quads."""

    def pack() -> Array:
        filters, bias = weights.load()
        taps = filters.reshape(len(filters), -1).T
        return _in_whole_quads(np.vstack([bias, taps]))

    return memory.constant((weights.key, "cuda depthwise"), pack, "packed weights")


def pack_in_a_step(builder: StepBuilder, right: View, nodes: Sequence[Node]) -> View:
    """The right operand of a MatMul, [..., length, filters], in the layout of `pack_gemm_weights`.

    A step copies it in every run, unless its rows are whole, aligned quads already.
    """
    *batch, length, filters = right.shape
    shape = (math.prod(batch), length, round_up(filters, 4))
    if filters % 4 == 0 and is_aligned(right):
        direct = right.reshaped(shape)
        if direct is not None and _has_rows_of_quads(direct):
            return direct
    # The padding is never written: it only meets results that are dropped.
    padded = builder.memory.allocate(shape, FLOAT32, name="packed matrix")
    filled = reshaped(builder, padded.sliced({2: slice(filters)}), right.shape, nodes)
    builder.copy("pack_matrix", [(right, filled)], padded, nodes, arithmetic=False)
    return padded


def _has_rows_of_quads(matrices: View) -> bool:
    matrix_stride, row_stride, column_stride = matrices.strides
    return column_stride == FLOAT_BYTES and row_stride % QUAD_BYTES == 0 and matrix_stride % QUAD_BYTES == 0


def _in_whole_quads(array: Array) -> Array:
    """A C-ordered copy, with zeros to make the last axis a multiple of four."""
    padded = np.zeros((*array.shape[:-1], round_up(array.shape[-1], 4)), FLOAT32)
    padded[..., : array.shape[-1]] = array
    return padded
