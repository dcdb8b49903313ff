"""Numba's simulator as a device (NUMBA_ENABLE_CUDASIM=1): host memory, and a Python thread for each CUDA thread."""

import ctypes
from collections.abc import Callable
from functools import partial
from threading import Lock
from time import perf_counter_ns
from typing import Any

import numpy as np
from numba import cuda

from workbench.backends.cuda.executor.device import Device, Resource, Work, bytes_at
from workbench.backends.cuda.launch import Launch
from workbench.backends.cuda.parameters import FLOAT_BYTES
from workbench.backends.cuda.simt import simulated
from workbench.backends.memory import View
from workbench.tensors import layout

_ONE_AT_A_TIME = Lock()  # the simulator has one kernel's state in globals


class Simulator(Device):
    name = "Numba's CUDA simulator"
    multiprocessors = 1

    def allocate(self, nbytes: int) -> Resource:
        """Full of NaN, to show up a read of what nothing wrote. The function that releases it keeps it alive."""
        array = layout.aligned_empty(max(nbytes, 1))
        array[...] = 0xFF
        block = self.own(layout.address_of(array), lambda _: array.fill(0xFF), nbytes)
        block.kept = array
        return block

    pinned = allocate

    def obstacle(self, address: int) -> str | None:
        return None

    def prepare(self, work: Work, locate: Callable[[View], int]) -> Callable[[], None]:
        calls: list[Callable[[], None]] = []
        for item in work:
            if isinstance(item, Launch):
                calls.append(partial(_simulate, item, _located(item.parameters, locate)))
            else:
                calls.append(partial(self.record, item))

        def run() -> None:
            for call in calls:
                call()

        return run

    def upload(self, target: int, source: int, nbytes: int) -> None:
        ctypes.memmove(target, source, nbytes)

    download = upload

    def event(self) -> Resource:
        return self.own(None, lambda _: None)

    def record(self, event: Resource) -> None:
        event.kept = perf_counter_ns()  # the simulator's own events keep no time

    def elapsed_ns(self, start: Resource, end: Resource) -> int:
        assert isinstance(start.kept, int) and isinstance(end.kept, int)
        return end.kept - start.kept


def _located(value: Any, locate: Callable[[View], int]) -> Any:
    """Parameters as the kernel sees them. A pointer reaches only as far as its view does."""
    if isinstance(value, View):
        low, high = layout.extent(value.shape, value.strides, value.dtype.itemsize)
        start = locate(value) + low
        words = bytes_at(start, high - low).view(np.float32)
        return simulated.Pointer(words, -low // FLOAT_BYTES, start)
    if isinstance(value, tuple):
        make = getattr(value, "_make", tuple)  # a record keeps its class
        return make(_located(item, locate) for item in value)
    return 0 if value is None else value


def _simulate(launch: Launch, parameters: Any) -> None:
    shared = np.full(launch.kernel.shared_floats, np.nan, np.float32)
    with _ONE_AT_A_TIME:
        simulated.shared_memory[:] = [simulated.Pointer(shared, 0, 0)]
        cuda.jit(launch.kernel.function)[launch.blocks, launch.threads](parameters)
