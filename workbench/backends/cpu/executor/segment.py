"""Consecutive cpu steps, which run in one call of native code."""

from collections.abc import Callable, Sequence

import numpy as np

from workbench.backends.base import NotFiniteError, Segment, Step
from workbench.backends.cpu.executor.command_buffer import CommandBuffer
from workbench.backends.cpu.executor.launch import Launch
from workbench.backends.cpu.executor.thread_pool import POOL_KERNELS, ThreadPool
from workbench.backends.cpu.kernels.scheduler import STAMPS, JobParams
from workbench.backends.memory import Frame
from workbench.errors import InputError
from workbench.tensors.layout import CACHE_LINE, aligned_empty
from workbench.tensors.types import Array

_TIMED = JobParams.index("timed")


class NativeSegment:
    """For steps whose `work` is a `Launch`."""

    def __init__(self, steps: Sequence[Step], get_pool: Callable[[], ThreadPool]) -> None:
        self.steps = steps
        launches: list[Launch] = [step.work for step in steps]
        self._commands = CommandBuffer([launch.command for launch in launches], also_compile=POOL_KERNELS)
        self._pool = get_pool()
        self._pool.reserve(max(launch.scratch_bytes for launch in launches))
        threads = self._pool.threads
        self._parallel = threads > 1 and any(launch.tasks > 1 for launch in launches)
        self._checked = [step for step in steps if step.work.fault is not None]
        self._stamps = np.zeros((len(steps), threads, STAMPS), np.int64)
        job = JobParams(
            steps=self._commands.words,
            count=len(steps),
            fixups=self._commands.fixups,
            fixup_count=len(self._commands.fixups),
            progress=aligned_empty(len(steps) * (1 + threads) * CACHE_LINE),
            stamps=self._stamps,
        )
        self._job = CommandBuffer([job])

    def run(self, frame: Frame, timed: bool) -> Array | None:
        self._job.words[_TIMED] = timed
        if timed:
            self._stamps[...] = 0
        self._commands.not_finite[0] = 0
        clear_faults(self._checked)
        self._pool.run(self._job, frame.addresses_at, self._parallel)
        if self._commands.not_finite[0]:
            raise NotFiniteError
        check_faults(self._checked)
        return self._stamps.copy() if timed else None


def clear_faults(steps: Sequence[Step]) -> None:
    for step in steps:
        step.work.fault[0] = 0


def check_faults(steps: Sequence[Step]) -> None:
    """Raise `InputError` for the first of these steps whose kernel found bad data."""
    for step in steps:
        if step.work.fault[0]:
            numbers = step.work.fault[1:]
            raise InputError(f"node {step.name!r} failed on this input: {step.work.complaint.format(*numbers)}")


class Joined:
    """Segments that run one after another, as one."""

    def __init__(self, segments: Sequence[Segment], threads: int) -> None:
        self.steps: Sequence[Step] = [step for segment in segments for step in segment.steps]
        self._segments = segments
        self._threads = threads

    def run(self, frame: Frame, timed: bool) -> Array | None:
        if not timed:
            for segment in self._segments:
                segment.run(frame, False)
            return None
        stamps = [each for segment in self._segments if (each := segment.run(frame, timed)) is not None]
        joined = np.zeros((len(self.steps), self._threads, STAMPS), np.int64)
        at = 0
        for each in stamps:
            joined[at : at + len(each), : each.shape[1]] = each
            at += len(each)
        return joined
