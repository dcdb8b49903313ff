"""Runs the cpu backend with every block of memory against a page that kills the process if it is touched."""

import ctypes
import math
import mmap
import sys
from unittest.mock import patch

import numpy as np

from tests.graphs import TOLERANCES, assert_close, meaning


def guarded(shape, dtype=np.uint8, at_end=True):
    """An array that ends, or starts, at an inaccessible page. It is full of NaN, to show up reads of stale memory."""
    page = mmap.PAGESIZE
    nbytes = (shape if isinstance(shape, int) else math.prod(shape)) * np.dtype(dtype).itemsize
    room = nbytes + -nbytes % page
    raw = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    raw[:] = 0xFF
    if sys.platform != "win32":
        for offset in (0, page + room):
            assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(raw.ctypes.data + offset), ctypes.c_size_t(page), 0) == 0
    start = page + (room - nbytes if at_end else 0)
    return raw[start : start + nbytes].view(dtype).reshape(shape)


def check(sketch, *outputs, threads=2, expected=None, **options):
    """Hold the cpu backend, with no other to fall back on, to the operators' meaning. Returns the kernels' names."""
    expected = expected or meaning(sketch.graph(*outputs), sketch.feed)
    with (
        patch("workbench.runtime.runner.working_memory", guarded),
        patch("workbench.backends.cpu.team.working_memory", guarded),
        patch("workbench.backends.cpu.team._PAGE", 64),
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
                assert_close(each, want, tolerance)
            for name, x in sketch.feed.items():
                np.testing.assert_array_equal(inputs[name], x)
    return kernels
