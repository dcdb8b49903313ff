"""The sizes of a MatMul, as a GEMM kernel on any device needs them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from workbench.backends.convolutions import bias_after
from workbench.graph.constant import Constant
from workbench.graph.graph import Node
from workbench.tensors.layout import Sizes


@dataclass(frozen=True)
class MatMulShape:
    """[*batch, rows, length] times [*batch, length, filters], after broadcasting. A vector is one row or one column."""

    batch: Sizes
    rows: int
    length: int
    filters: int
    shares_right: bool  # whether the whole batch is multiplied by one and the same right matrix

    @property
    def matrices(self) -> int:
        """How many there are in the batch."""
        return math.prod(self.batch)

    @property
    def left(self) -> Sizes:
        return (*self.batch, self.rows, self.length)

    @property
    def right(self) -> Sizes:
        return (*self.batch, self.length, self.filters)


def matmul_shape(node: Node) -> MatMulShape:
    left, right = (x.sizes for x in node.inputs)
    length = left[-1]
    filters = right[-1] if len(right) > 1 else 1
    return MatMulShape(
        batch=np.broadcast_shapes(left[:-2], right[:-2]),
        rows=left[-2] if len(left) > 1 else 1,
        length=length,
        filters=filters,
        shares_right=math.prod(right) == length * filters,
    )


def constant_matrix(node: Node) -> Constant | None:
    """The right operand of a MatMul, if it is one constant matrix, which can then be packed once as weights."""
    return node.inputs[1].constant if matmul_shape(node).shares_right else None


def matmul_bias(nodes: Sequence[Node]) -> Constant | None:
    """If the first node is a MatMul by a constant matrix and the second adds a bias to its result, that bias."""
    matmul = nodes[0]
    right_is_a_vector = matmul.inputs[1].rank == 1
    if len(nodes) == 1 or right_is_a_vector or constant_matrix(matmul) is None:
        return None
    return bias_after(matmul.output, nodes[1], matmul_shape(matmul).filters)
