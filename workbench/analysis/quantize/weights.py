"""Round a layer's weights to integers whose sums no CPU saturates, and so that the errors cancel on typical inputs."""

import math
from dataclasses import dataclass

import numpy as np

from workbench import ops
from workbench.graph.graph import Node
from workbench.tensors.types import Array

# Without VNNI, x86 adds two neighbouring products of bytes in 16 bits. 255 * 128 fits there, and 255 * 129 does not.
LARGEST_PAIR = 128
LARGEST_WEIGHT = 127
BLOCK = 256  # weights of a filter that make up for each other's rounding
_RUN = 32  # of those, how many are rounded between two large matrix products


@dataclass(frozen=True)
class Filters:
    """The weights of a convolution or a matrix product, seen as one matrix for each group.

    Rows 2i and 2i + 1 are those that other runtimes multiply together: two neighbouring channels, at one tap.
    """

    node: Node

    @property
    def groups(self) -> int:
        return self.node.op.groups if isinstance(self.node.op, ops.Conv) else 1

    @property
    def axis(self) -> int:
        """Of the filters, in the stored weights."""
        return int(isinstance(self.node.op, ops.MatMul))

    @property
    def depth(self) -> int:
        """How many channels a filter reads."""
        return self._sizes[1 - self.axis]

    @property
    def channels(self) -> Array:
        """The input channel of each row, as [group, row]."""
        return np.asarray(np.arange(self.groups)[:, None] * self.depth + self._order // self._taps)

    def matrix(self) -> Array:
        """As [group, row, filter]."""
        weights = np.asarray(self.node.inputs[1].data)
        if isinstance(self.node.op, ops.MatMul):
            return weights[None]
        return weights.reshape(self.groups, -1, len(self._order)).swapaxes(1, 2)[:, self._order]

    def stored(self, matrix: Array) -> Array:
        """The inverse of `matrix`."""
        if isinstance(self.node.op, ops.MatMul):
            return np.ascontiguousarray(matrix[0])
        return np.ascontiguousarray(matrix[:, self._order.argsort()].swapaxes(1, 2)).reshape(self._sizes)

    def patches(self, x: Array, places: tuple[Array, ...]) -> Array:
        """What the filters read of x at some places of the result, as [group, place, row]."""
        if not isinstance(self.node.op, ops.Conv):
            return np.asarray(x[places]).reshape(1, -1, self.depth)
        taps = [np.moveaxis(seen, 1, -1)[places] for seen in self.node.op.window(self._sizes).taps(x, 0)]
        return np.stack(taps, -1).reshape(len(places[0]), self.groups, -1).swapaxes(0, 1)[..., self._order]

    def limits(self, bits: int | None) -> tuple[int, int]:
        """The largest magnitude of a weight, and the largest sum of a pair's. With no `bits`, no sum can saturate."""
        if bits is not None:
            return 2 ** (bits - 1) - 1, 2**bits
        if self.depth == 1 and self.groups == self._sizes[0] > 1:  # depthwise kernels widen before they multiply
            return LARGEST_WEIGHT, 2 * LARGEST_PAIR
        if self.depth % 2:  # runtimes then differ in which weights they pair
            return LARGEST_PAIR // 2, LARGEST_PAIR
        return LARGEST_WEIGHT, LARGEST_PAIR

    @property
    def _sizes(self) -> tuple[int, ...]:
        return self.node.inputs[1].sizes

    @property
    def _taps(self) -> int:
        return math.prod(self._sizes[2:])

    @property
    def _order(self) -> Array:
        rows = np.arange(self.depth * self._taps)
        return rows if self.depth % 2 else rows.reshape(-1, 2, self._taps).swapaxes(1, 2).ravel()


def least_scales(matrix: Array, limits: tuple[int, int]) -> Array:
    """The finest step, as [group, filter], at which the weights are within the limits."""
    single, pair = limits
    sizes = np.abs(matrix)
    scales = sizes.max(1) / single
    if pair < 2 * single:
        scales = np.maximum(scales, (sizes[:, ::2] + sizes[:, 1::2]).max(1) / pair)
    return np.asarray(scales)


def in_blocks(rows: Array, axis: int) -> Array:
    """With one axis cut into blocks of equal and even length, and filled up with zeros."""
    length = rows.shape[axis]
    count = -(-length // BLOCK)
    size = 2 * -(-length // (2 * count))
    widths = [(0, count * size - length if at == axis else 0) for at in range(rows.ndim)]
    return np.pad(rows, widths).reshape(*rows.shape[:axis], count, size, *rows.shape[axis + 1 :])


def nearest(steps: Array, limits: tuple[int, int]) -> Array:
    """Each weight rounded by itself. Two halves that both round up may pass a pair's limit; the second gives way."""
    single, pair = limits
    whole = np.rint(steps)
    if pair < 2 * single:
        room = pair - np.abs(whole[:, ::2])
        whole[:, 1::2] = whole[:, 1::2].clip(-room, room)
    return np.asarray(whole, np.int8)


def compensated(steps: Array, limits: tuple[int, int], moments: Array, places: int) -> Array:
    """Rounds row after row, and moves each row's error to the later rows whose inputs are like its own.

    This is the method of GPTQ (Frantar and others, 2022), within blocks. `moments` is [group, block, row, row]: the
    mean products of the rows' inputs, over so many `places`.
    """
    single, pair = limits
    exact = in_blocks(steps, 1)
    shares = _shares(moments, places)
    whole = np.empty_like(exact)
    errors = np.empty_like(exact)
    for start in range(0, exact.shape[2], _RUN):
        run = slice(start, start + _RUN)
        wanted = exact[:, :, run] + shares[:, :, run, :start] @ errors[:, :, :start]
        for row in range(start, start + wanted.shape[2]):
            owed = shares[:, :, row : row + 1, start:row] @ errors[:, :, start:row]
            room = np.minimum(pair - np.abs(whole[:, :, row - 1]), single) if row % 2 else single
            whole[:, :, row] = np.rint(wanted[:, :, row - start] + owed[:, :, 0]).clip(-room, room)
            errors[:, :, row] = exact[:, :, row] - whole[:, :, row]
    groups, rows, filters = steps.shape
    return whole.reshape(groups, -1, filters)[:, :rows].astype(np.int8)


def _shares(moments: Array, places: int) -> Array:
    """How much of each earlier row's error a row takes on. The fewer the places, the less their likeness is trusted."""
    size = moments.shape[-1]
    damped = moments.astype(np.float64)
    diagonal = np.einsum("...ii->...i", damped)
    diagonal += (0.01 + size / places / 2) * diagonal + 0.01 * diagonal.mean(-1, keepdims=True) + 1e-300
    upper = np.linalg.cholesky(damped[..., ::-1, ::-1])[..., ::-1, ::-1]
    return np.ascontiguousarray((upper / np.einsum("...ii->...i", upper)[..., None, :]).swapaxes(-1, -2), np.float32)
