"""Steps laid out as the table that the native loop runs."""

from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.backends.base import NotFiniteError, Segment, Step
from workbench.backends.cpu.jit import Kernel, Routine
from workbench.backends.cpu.kernels import loop
from workbench.backends.cpu.team import Team
from workbench.backends.memory import Frame, View
from workbench.errors import InputError
from workbench.progress_bar import progress_bar
from workbench.tensors.layout import CACHE_LINE, address_of, aligned_empty
from workbench.tensors.types import Array

_TIMED = loop.Job.index("timed")
NOT_FINITE_FLAG = object()  # as a kernel's parameter, the address of a word that it sets to cause `NotFiniteError`


@dataclass(frozen=True)
class Launch:
    """What a cpu step runs: `routine(task, scratch)` for each task, in any order and on any thread.

    A kernel that checks its data sets `fault[0]`, and leaves the offending number in `fault[1]` for `complaint`.
    """

    routine: Routine
    tasks: int
    scratch_bytes: int = 0
    fault: Array | None = None
    complaint: str = ""


def together(launches: Sequence[Launch]) -> Launch:
    """Launches that do not depend on each other, as one."""
    if len(launches) == 1:
        return launches[0]
    routine = loop.several(parts=[word for launch in launches for word in (launch.routine, launch.tasks)])
    return Launch(routine, sum(each.tasks for each in launches), max(each.scratch_bytes for each in launches))


class NativeSegment:
    def __init__(self, steps: Sequence[Step], get_team: Callable[[], Team]) -> None:
        self.steps = steps
        launches: list[Launch] = [step.work for step in steps]
        self._not_finite = array("q", [0])
        self._image = image = _Image(self._not_finite.buffer_info()[0])
        table = image.add([word for launch in launches for word in (launch.routine, launch.tasks)])
        _compile([loop.lead, loop.assist, loop.cancel, *image.kernels.values()])
        base, self._fixups = image.finish()
        self._team = team = get_team()
        team.reserve(max(launch.scratch_bytes for launch in launches))
        self._parallel = team.threads > 1 and any(launch.tasks > 1 for launch in launches)
        self._checked = [step for step in steps if step.work.fault is not None]
        self._progress = aligned_empty(len(steps) * (1 + team.threads) * CACHE_LINE)
        self._stamps = np.zeros((len(steps), team.threads, 2), np.int64)
        arrays = {"fixups": self._fixups, "progress": self._progress, "stamps": self._stamps}
        fields = {"steps": base + 8 * table, "count": len(steps), "fixup_count": len(self._fixups)}
        self._job = np.array(
            [0, *loop.Job.words(fields | {name: address_of(x) for name, x in arrays.items()})], np.int64
        )
        self._job_at = address_of(self._job)

    def run(self, frame: Frame, timed: bool) -> Array | None:
        self._job[_TIMED] = timed
        if timed:
            self._stamps[...] = 0
        self._not_finite[0] = 0
        for step in self._checked:
            step.work.fault[0] = 0
        self._team.run(self._job, self._job_at, frame.addresses_at, self._parallel)
        if self._not_finite[0]:
            raise NotFiniteError
        for step in self._checked:
            if step.work.fault[0]:
                raise InputError(
                    f"node {step.name!r} failed on this input: {step.work.complaint.format(step.work.fault[1])}"
                )
        return self._stamps.copy() if timed else None


class Joined:
    """Segments that run one after another, as one."""

    def __init__(self, segments: Sequence[Segment], threads: int) -> None:
        self.steps: Sequence[Step] = [step for segment in segments for step in segment.steps]
        self._segments, self._threads = segments, threads

    def run(self, frame: Frame, timed: bool) -> Array | None:
        stamps = [each for segment in self._segments if (each := segment.run(frame, timed)) is not None]
        lanes = [np.pad(each, ((0, 0), (0, self._threads - each.shape[1]), (0, 0))) for each in stamps]
        return np.concatenate(lanes) if timed else None


class _Image:
    """Records and tables in one array of int64, with each reference among them turned into an address."""

    def __init__(self, flag_address: int) -> None:
        self._flag_address = flag_address
        self.kernels: dict[int, Kernel] = {}  # each of these is by the position of the word that holds its address
        self._inner: dict[int, int] = {}
        self._views: dict[int, View] = {}
        self._arrays: dict[int, Array] = {}
        self._words: list[int] = []

    def add(self, words: Sequence[Any]) -> int:
        """Append a table and all that it refers to, and return its position."""
        start = len(self._words)
        self._words += [int(word) if isinstance(word, int | np.integer) else 0 for word in words]
        for at, word in enumerate(words, start):
            if isinstance(word, int | np.integer):
                continue
            if word is NOT_FINITE_FLAG:
                self._words[at] = self._flag_address
            elif isinstance(word, View):
                self._views[at] = word
            elif isinstance(word, Kernel):
                self.kernels[at] = word
            elif isinstance(word, np.ndarray):
                self._arrays[at] = np.ascontiguousarray(word)
            else:
                self._inner[at] = self.add([word.kernel, *word.words] if isinstance(word, Routine) else word)
        return start

    def finish(self) -> tuple[int, Array]:
        """The image's address, and the `Job.fixups` for the addresses that only a run's frame knows."""
        self._array = words = np.array(self._words, np.int64)
        base, fixups = address_of(words), []
        for at, kernel in self.kernels.items():
            words[at] = kernel.address
        for at, position in self._inner.items():
            words[at] = base + 8 * position
        for at, table in self._arrays.items():
            words[at] = address_of(table)
        for at, view in self._views.items():
            if view.buffer.array is None:
                fixups.append((base + 8 * at, view.buffer.slot, view.buffer.offset + view.offset))
            else:
                words[at] = address_of(view.buffer.array) + view.offset
        return base, np.array(fixups, np.int64).reshape(-1, 3)


def _compile(kernels: Sequence[Kernel]) -> None:
    missing = [kernel for kernel in dict.fromkeys(kernels) if not kernel.is_ready()]
    if missing:
        for kernel in progress_bar(
            missing, "Compiling kernels for this machine", unit="kernel", leave=False, delay=1, disable=None
        ):
            _ = kernel.address
