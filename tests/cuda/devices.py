"""What the tests need of whichever device there is: a GPU, Numba's simulator, or the stand-in for the driver."""

import ctypes
import os
import sys
import threading
import time

import numpy as np
import pytest

from tests.graphs import assert_close, meaning
from workbench.backends import backend_named
from workbench.backends.cuda.executor.device import bytes_at

SIMULATED = os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"


def _alive_once_it_rests(thread):
    while threading.Thread.is_alive(thread) and not thread.syncthreads_blocked:
        time.sleep(1e-3)
    return threading.Thread.is_alive(thread)


if SIMULATED:
    # The simulator polls its threads in a tight loop, and they all fight it for the GIL. This only makes it wait.
    from numba.cuda.simulator.kernel import BlockThread

    BlockThread.is_alive = _alive_once_it_rests
    sys.setswitchinterval(1)


@pytest.fixture(scope="module")
def device():
    """Memory of its own, as another library's would be."""
    backend = backend_named("cuda", 1)
    if reason := backend.unavailable():
        pytest.skip(reason)
    yield backend.memory
    backend.close()


def check(sketch, *outputs):
    """Hold the cuda backend, with no other to fall back on, to the operators' meaning. Returns the kernels' names."""
    with sketch.session(*outputs, backends=["cuda"]) as session:
        for got, want in zip(session.run(sketch.feed), meaning(sketch.graph(*outputs), sketch.feed), strict=True):
            assert_close(got, want)
        return [step.kernel for step in session.plan.steps if not step.is_transfer]


class OnDevice:
    """A copy of `whole` on the device. `part` chooses what `__cuda_array_interface__` shows of it."""

    def __init__(self, device, whole, part=lambda array: array, read_only=False):
        self._device, self._block, self._like = device, device.allocate(whole.nbytes), whole
        device.write(self._block, whole)
        self.shown = part(bytes_at(self._block.address, whole.nbytes).view(whole.dtype).reshape(whole.shape))
        self.__cuda_array_interface__ = self.shown.__array_interface__ | {"data": (self.shown.ctypes.data, read_only)}

    def whole(self):
        self._device.read(self._block, result := np.empty_like(self._like))
        return result


class WithDLPack:
    """An `OnDevice` that only speaks DLPack: NumPy's capsule for its address, with the type of device changed."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, **_):
        pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        capsule = self.array.shown.__dlpack__()
        tensor = pointer_in(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        ctypes.c_int32.from_address(tensor + 8).value = 2
        return capsule
