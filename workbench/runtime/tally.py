"""The times of the steps that ran inside another step. A loop may take a million turns, so they are summed."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from workbench.backends.base import Step
from workbench.tensors.types import Array

_UNSUMMED = 4096  # segments' stamps that are kept as they came, since summing each at once would slow a short turn


@dataclass
class Total:
    """Of one step, over all its `turns`. `work` has a row for each thread: its share, and how much of that was lost."""

    turns: int
    duration_ns: int
    work: Array

    def __add__(self, other: "Total") -> "Total":
        work = np.zeros((max(len(self.work), len(other.work)), 2), np.int64)
        work[: len(self.work)] += self.work
        work[: len(other.work)] += other.work
        return Total(self.turns + other.turns, self.duration_ns + other.duration_ns, work)


class Tally:
    def __init__(self) -> None:
        self._stamps: list[tuple[Sequence[Step], Array]] = []
        self._totals: dict[Step, Total] = {}

    def add(self, steps: Sequence[Step], stamps: Array) -> None:
        """One run of a segment."""
        self._stamps.append((steps, stamps))
        if len(self._stamps) >= _UNSUMMED:
            self.totals()

    def add_turns(self, steps: Sequence[Step], turns: int, durations: Array) -> None:
        """Several runs of some steps on the caller's thread, with the sum of each one's times."""
        for step, duration in zip(steps, durations.tolist(), strict=True):
            self._count(step, Total(turns, duration, np.array([[duration, 0]])))

    def totals(self) -> dict[Step, Total]:
        """In the order in which the steps first ran."""
        runs = defaultdict(list)
        for steps, stamps in self._stamps:
            runs[tuple(steps)].append(stamps)
        self._stamps.clear()
        for steps, turns in runs.items():
            for step, total in zip(steps, _summed(np.array(turns)), strict=True):
                self._count(step, total)
        return self._totals

    def _count(self, step: Step, total: Total) -> None:
        self._totals[step] = self._totals[step] + total if step in self._totals else total


def _summed(stamps: Array) -> list[Total]:
    """From [turns, steps, threads, (start, end, off the core)]. A step starts when the one before it ends."""
    began, ended, off_core = np.moveaxis(stamps, -1, 0)
    first = np.where(began[:, 0] > 0, began[:, 0], np.iinfo(np.int64).max).min(-1, keepdims=True)
    edges = np.maximum.accumulate(np.hstack([first, ended.max(-1)]), axis=1)
    shares = np.maximum(ended - np.maximum(began, edges[:, :-1, None]), 0)
    work = np.stack([shares, np.minimum(off_core, shares)], -1).sum(0)
    durations = np.diff(edges, axis=1).sum(0)
    return [Total(len(stamps), int(duration), rows) for duration, rows in zip(durations, work, strict=True)]
