"""This machine's ceilings, for the roofline."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from workbench.backends.base import Step
from workbench.backends.cpu.backend import Cpu
from workbench.backends.cpu.executor.launch import Launch
from workbench.backends.cpu.isa import LANES, VECTOR
from workbench.backends.cpu.kernels import probes
from workbench.backends.memory import Frame
from workbench.tensors.layout import aligned_empty

_STREAM_BYTES = 1 << 26  # beyond a core's share of any cache
_MULTIPLY_ADDS = 100_000


@dataclass(frozen=True)
class Peaks:
    """`flops` counts a float32 multiply-add as two. `bytes_per_second` is for reading from beyond the caches."""

    flops: float
    bytes_per_second: float


@cache
def measure_peaks(threads: int) -> Peaks:
    """The best of several tries, made once in a process."""
    memory = aligned_empty(_STREAM_BYTES // 4, np.float32)
    tasks = 8 * threads
    memory[:] = 0.5
    share = _STREAM_BYTES // tasks // 256 * 256
    kernels = (
        probes.multiply_adds(memory=memory, count=_MULTIPLY_ADDS),
        probes.read_through(memory=memory, count=share),
    )
    steps = [Step("cpu", "probe", (), (), work=Launch(each, tasks, probes.CHAINS * VECTOR)) for each in kernels]
    backend = Cpu(threads)
    frame = Frame([memory])
    try:
        segment = backend.link(steps)
        stamps = np.array([segment.run(frame, timed=True) for _ in range(10)])
    finally:
        backend.close()
    starts = stamps[..., 0]
    ends = stamps[..., 1] - stamps[..., 2]  # as if no thread had lost its core
    arithmetic, reading = (ends.max(2) - np.where(starts, starts, ends.max()).min(2)).min(0) * 1e-9
    return Peaks(float(tasks * _MULTIPLY_ADDS * probes.CHAINS * LANES * 2 / arithmetic), float(tasks * share / reading))
