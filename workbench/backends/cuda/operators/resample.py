"""The launch of the resampling kernel, which serves Resize and Gather."""

from collections.abc import Mapping

import numpy as np

from workbench.backends.cuda.kernels.resample import ResampleParams, Taps, resample
from workbench.backends.cuda.launch import Launch
from workbench.backends.cuda.operands import quad_grid, tensor
from workbench.backends.memory import Memory, View
from workbench.tensors.types import FLOAT32, Array


def resample_launch(memory: Memory, source: View, target: View, taps: Mapping[int, tuple[Array, Array]]) -> Launch:
    """Between views of [images, rows, columns, channels].

    `taps` has the indices and the weights, each as [results, taps], for axis 1, axis 2 or both.
    """
    grid = quad_grid(target.shape)
    rows = _taps(memory, taps.get(1), target.shape[1])
    columns = _taps(memory, taps.get(2), target.shape[2])
    parameters = ResampleParams(grid, tensor(source), tensor(target), rows, columns)
    return Launch.of_threads(resample, grid.total, parameters)


def _taps(memory: Memory, given: tuple[Array, Array] | None, results: int) -> Taps:
    if given is None:  # the axis stays as it is
        given = np.arange(results)[:, None], np.ones((results, 1))
    indices, weights = given
    return Taps(_table(memory, indices.astype(np.int32)), _table(memory, weights.astype(FLOAT32)), indices.shape[1])


def _table(memory: Memory, array: Array) -> View:
    """A constant, which is stored once however many steps have an equal one."""
    key = (array.dtype, array.shape, array.tobytes())
    return memory.constant(key, lambda: np.ascontiguousarray(array), "taps")
