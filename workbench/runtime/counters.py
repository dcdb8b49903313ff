"""Counting cycles, cache misses and the like in each step, through Linux's perf events."""

import ctypes
import errno
import os
import platform
import struct
import sys
from collections.abc import Iterable, Sequence
from contextlib import ExitStack

import numpy as np

from workbench.backends.base import Segment
from workbench.errors import InputError, UnsupportedError
from workbench.runtime.execute import Execution
from workbench.tensors.types import Array

_HARDWARE = 0
_SOFTWARE = 1
# By the names that the `perf` tool uses: the type and the number of each, from <linux/perf_event.h>.
EVENTS = {
    "cycles": (_HARDWARE, 0),
    "instructions": (_HARDWARE, 1),
    "cache-references": (_HARDWARE, 2),
    "cache-misses": (_HARDWARE, 3),
    "branches": (_HARDWARE, 4),
    "branch-misses": (_HARDWARE, 5),
    "stalled-cycles-frontend": (_HARDWARE, 7),
    "stalled-cycles-backend": (_HARDWARE, 8),
    "task-clock": (_SOFTWARE, 1),
    "page-faults": (_SOFTWARE, 2),
}

_PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241, "riscv64": 241, "ppc64le": 319, "s390x": 331}
_ATTRIBUTES = struct.Struct("=IIQ24xQ16x")  # of perf_event_attr's first 64 bytes: type, size, config and flags
_PINNED = 1 << 2
_EXCLUDE_KERNEL = 1 << 5
_EXCLUDE_HYPERVISOR = 1 << 6
_CLOSE_ON_EXEC = 8
# Every processor can count this many at once. With more, the kernel takes turns, and a short step may get none.
_AT_ONCE = 2


def event_names(given: str | Iterable[str]) -> list[str]:
    """The events without repeats, once it is known that this machine counts them."""
    names = list(dict.fromkeys([given] if isinstance(given, str) else given))
    for name in names:
        if name not in EVENTS:
            raise InputError(f"there is no counter {name!r}; choose from {', '.join(EVENTS)}")
        os.close(_open(name, thread=0))
    return names


def count_steps(
    execution: Execution, steps: Sequence[Segment], threads: Sequence[int], events: Sequence[str], runs: int
) -> dict[str, tuple[float, ...]]:
    """For each event, its mean count in each step, in user space and summed over `threads` (the system's ids).

    `steps` are the execution's, one a segment. They run `runs` times for each pair of events, after once to warm up.
    """
    counts: dict[str, tuple[float, ...]] = {}
    for first in range(0, len(events), _AT_ONCE):
        names = events[first : first + _AT_ONCE]
        with ExitStack() as stack:
            files = []
            for name in names:
                for thread in threads:
                    files.append(_open(name, thread))
                    stack.callback(os.close, files[-1])
            mean = np.mean([_count_run(execution, steps, files) for _ in range(1 + runs)][1:], axis=0)
        by_event = mean.reshape(len(steps), len(names), len(threads)).sum(axis=2).T
        counts.update(zip(names, map(tuple, by_event.tolist()), strict=True))
    return counts


def _count_run(execution: Execution, steps: Sequence[Segment], files: Sequence[int]) -> Array:
    """[steps, files]. The readings are decoded afterwards, so that little but the step lies between them."""
    readings = []
    execution.begin()
    for step in steps:
        readings += [os.read(file, 8) for file in files]
        step.run(execution.frame, False)
        readings += [os.read(file, 8) for file in files]
    execution.end()
    if not all(readings):  # what a pinned event gives once it has lost its place
        raise UnsupportedError("the processor's counters are in use; stop any other profiler, and try again")
    totals = np.frombuffer(b"".join(readings), np.int64).reshape(len(steps), 2, len(files))
    return np.diff(totals, axis=1)[:, 0]


def _open(name: str, thread: int) -> int:
    """A file from which to read the event's count so far on one thread; 0 is the caller's."""
    if sys.platform != "linux" or platform.machine() not in _PERF_EVENT_OPEN:
        raise UnsupportedError(f"counters need Linux's perf events, which {platform.platform(terse=True)} lacks")
    kind, number = EVENTS[name]
    attributes = _ATTRIBUTES.pack(kind, _ATTRIBUTES.size, number, _PINNED | _EXCLUDE_KERNEL | _EXCLUDE_HYPERVISOR)
    try:
        return _perf_event_open(attributes, thread)
    except OSError as problem:
        raise UnsupportedError(f"cannot count {name!r}: {_reason(problem)}") from problem


def _perf_event_open(attributes: bytes, thread: int) -> int:
    any_core = no_group = -1
    call, *rest = map(ctypes.c_long, (_PERF_EVENT_OPEN[platform.machine()], thread, any_core, no_group, _CLOSE_ON_EXEC))
    file: int = ctypes.CDLL(None, use_errno=True).syscall(call, ctypes.create_string_buffer(attributes), *rest)
    if file < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return file


def _reason(problem: OSError) -> str:
    if problem.errno in (errno.ENOENT, errno.ENODEV, errno.EOPNOTSUPP):
        return (
            "this machine has no such hardware counter; virtual machines often have none. "
            "The kernel's own 'task-clock' and 'page-faults' need no hardware"
        )
    if problem.errno in (errno.EACCES, errno.EPERM):
        return (
            "the system does not allow perf events here. They need kernel.perf_event_paranoid at 2 or less, "
            "and in a container a policy that permits perf_event_open; ask the machine's administrator"
        )
    return f"perf_event_open failed ({problem.strerror})"
