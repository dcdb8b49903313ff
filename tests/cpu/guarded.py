"""Runs the cpu backend with its memory against pages that kill the process if they are touched.

Inputs and outputs are guarded at both ends. Packed weights, scratch memory and each buffer in the arena are guarded at
their ends. Small tables, and constants that kernels read as they are, have no guard.
"""

import math
import mmap
from unittest.mock import patch

import numpy as np

from tests.graphs import TOLERANCES, assert_close, meaning
from tests.systems import forbid


def protect(address):
    forbid(address, mmap.PAGESIZE)


def guarded(shape, dtype=np.uint8, at_end=True):
    """An array that ends, or starts, at an inaccessible page. It is full of NaN, to show up reads of stale memory."""
    page = mmap.PAGESIZE
    nbytes = (shape if isinstance(shape, int) else math.prod(shape)) * np.dtype(dtype).itemsize
    room = nbytes + -nbytes % page
    raw = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    raw[:] = 0xFF
    for offset in (0, page + room):
        protect(raw.ctypes.data + offset)
    start = page + (room - nbytes if at_end else 0)
    return raw[start : start + nbytes].view(dtype).reshape(shape)


class GuardedArena:
    """An arena in which no two buffers share memory, and each ends at an inaccessible page."""

    def assign_offsets(self, buffers):
        self.guards, size = [], 0
        for buffer in buffers:
            size += buffer.nbytes + -buffer.nbytes % mmap.PAGESIZE
            buffer.offset = size - buffer.nbytes
            self.guards.append(size)
            size += mmap.PAGESIZE
        return size

    def allocate(self, nbytes):
        arena = guarded(nbytes)
        for offset in self.guards:
            protect(arena.ctypes.data + offset)
        return arena


def check(sketch, *outputs, threads=2, expected=None, least_scale=0.0, **options):
    """Hold the cpu backend, with no other to fall back on, to the operators' meaning. Returns the kernels' names."""
    expected = expected or meaning(sketch.graph(*outputs), sketch.feed)
    arena = GuardedArena()
    with (
        patch("workbench.runtime.planning.planner.assign_offsets", arena.assign_offsets),
        patch("workbench.runtime.arena.working_memory", arena.allocate),
        patch("workbench.backends.cpu.packing.aligned_empty", guarded),
        patch("workbench.backends.cpu.requantization.aligned_empty", guarded),
        patch("workbench.backends.cpu.executor.thread_pool.working_memory", guarded),
        patch("workbench.backends.cpu.executor.thread_pool._PAGE", 64),
        sketch.session(*outputs, threads=threads, **options) as session,
    ):
        kernels = [step.kernel for step in session.plan.steps]
        tolerance = TOLERANCES["winograd" if any("winograd" in kernel for kernel in kernels) else "float32"]
        for at_end in (True, False):
            inputs = {name: guarded(x.shape, x.dtype, at_end) for name, x in sketch.feed.items()}
            for name, x in sketch.feed.items():
                inputs[name][...] = x
            results = {y.name: guarded(y.sizes, y.dtype, at_end) for y in outputs}
            got = session.bind(inputs, results, copy_inputs=False, copy_outputs=False).run()
            for each, want in zip(got, expected, strict=True):
                assert_close(each, want, tolerance, least_scale)
            for name, x in sketch.feed.items():
                np.testing.assert_array_equal(inputs[name], x)
    return kernels
