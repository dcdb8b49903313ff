"""Consecutive steps on the device: transfers through pinned memory, and between them runs of launches."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import groupby
from time import perf_counter_ns

import numpy as np

from workbench.backends.base import TO_DEVICE, TO_HOST, Step
from workbench.backends.builder import round_up
from workbench.backends.cuda.executor.device import PIECE_BYTES, Device, Resource, Work
from workbench.backends.cuda.launch import Launch
from workbench.backends.memory import HOST, Frame, View
from workbench.tensors.layout import CACHE_LINE, address_of
from workbench.tensors.types import Array

KEPT_GRAPHS = 16  # a graph has its addresses built in, so each binding of device arrays has its own


class DeviceSegment:
    """A run queues everything and waits once, at its end. Each transfer has its own part of the staging memory."""

    def __init__(self, steps: Sequence[Step], device: Device) -> None:
        self.steps = steps
        self._device = device
        launches: list[Launch] = [launch for step in steps if not step.is_transfer for launch in step.work]
        transfers = [step for step in steps if step.is_transfer]
        used = [view.buffer for launch in launches for view in launch.views()]
        ends = [view.buffer for step in transfers for view in (*step.reads, *step.writes) if view.buffer.device != HOST]
        self._slots = sorted({buffer.slot for buffer in (*used, *ends) if buffer.array is None})
        self._staged_at: dict[Step, int] = {}
        self._staged_bytes = 0
        for step in transfers:
            self._staged_at[step] = self._staged_bytes
            self._staged_bytes += round_up(step.writes[0].nbytes, CACHE_LINE)
        self._downloads = [step for step in transfers if step.kernel == TO_HOST]
        # Each part is one transfer, or all the steps between two transfers. Those become one CUDA graph.
        self._parts = [list(some) for _, some in groupby(steps, lambda step: step if step.is_transfer else None)]
        self._graphs: OrderedDict[Hashable, dict[Step, Callable[[], None]]] = OrderedDict()
        self._events: dict[Step | None, Resource] = {}  # at the end of each step, and at the start of all
        with device.current():
            device.load([launch.kernel for launch in launches])
            self._constants = {buffer: device.constant(buffer.array) for buffer in used if buffer.array is not None}
            device.staging(self._staged_bytes)

    def run(self, frame: Frame, timed: bool) -> Array | None:
        device = self._device
        with device.current():
            graphs = self._graphs_for(frame, timed)
            staging = device.staging(self._staged_bytes)
            if frame.borrows:
                device.synchronize_all()
            started = perf_counter_ns()
            try:
                if timed:
                    device.record(self._events[None])
                for first, *_ in self._parts:
                    if first.is_transfer:
                        self._transfer(first, frame, staging, timed)
                    else:
                        graphs[first]()
            finally:  # even after Ctrl-C, nothing must be left using memory that the caller may free
                device.synchronize()
            for step in self._downloads:
                frame.array(step.writes[0])[...] = self._staged(step, step.reads[0], staging)
            return self._stamps(started) if timed else None

    def _graphs_for(self, frame: Frame, timed: bool) -> dict[Step, Callable[[], None]]:
        """The function that queues each part's launches on this frame's memory, by the part's first step."""
        key = timed, *(frame.on_device[slot].address for slot in self._slots)
        if key not in self._graphs:
            if timed and not self._events:
                self._events = {step: self._device.event() for step in (None, *self.steps)}
            parts = (part for part in self._parts if not part[0].is_transfer)
            locate = partial(self._locate, frame)
            self._graphs[key] = {part[0]: self._device.prepare(self._work(part, timed), locate) for part in parts}
            if len(self._graphs) > KEPT_GRAPHS:
                self._graphs.popitem(last=False)
        self._graphs.move_to_end(key)
        return self._graphs[key]

    def _work(self, steps: Sequence[Step], timed: bool) -> Work:
        work: list[Launch | Resource] = []
        for step in steps:
            work += step.work
            if timed:
                work.append(self._events[step])
        return work

    def _locate(self, frame: Frame, view: View) -> int:
        buffer = view.buffer
        block = frame.on_device[buffer.slot] if buffer.array is None else self._constants[buffer]
        return block.address + buffer.offset + view.offset

    def _staged(self, step: Step, view: View, staging: Array) -> Array:
        """A transfer's pinned memory, laid out as `view` is on the device."""
        return np.ndarray(view.shape, view.dtype, staging, self._staged_at[step], view.strides)

    def _transfer(self, step: Step, frame: Frame, staging: Array, timed: bool) -> None:
        (source,) = step.reads
        (target,) = step.writes
        at = self._staged_at[step]
        pinned = address_of(staging) + at
        if step.kernel == TO_DEVICE:
            array = frame.array(source)
            address = self._locate(frame, target)
            if source.nbytes > PIECE_BYTES and source.strides == target.strides:
                flat = array.ravel("K").view(np.uint8)
                for start in range(0, len(flat), PIECE_BYTES):
                    piece = flat[start : start + PIECE_BYTES]
                    staging[at + start : at + start + len(piece)] = piece
                    self._device.upload(address + start, pinned + start, len(piece))
            else:
                self._staged(step, target, staging)[...] = array
                self._device.upload(address, pinned, target.nbytes)
        else:
            self._device.download(pinned, self._locate(frame, source), source.nbytes)
        if timed:
            self._device.record(self._events[step])

    def _stamps(self, started_ns: int) -> Array:
        """Each step's start and end by the device's clock, which is set to the host's at the segment's start.

        If the last step is a download, it includes the host's copying out of the staging memory.
        """
        now_ns = perf_counter_ns()
        first = self._events[None]
        ends = [min(started_ns + self._device.elapsed_ns(first, self._events[step]), now_ns) for step in self.steps]
        if self.steps[-1].kernel == TO_HOST:
            ends[-1] = now_ns
        starts = [started_ns, *ends[:-1]]
        return np.array([starts, ends], np.int64).T[:, None]
