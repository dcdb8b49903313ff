"""A loop whose turns are so short that Python's time between them would count."""

from collections.abc import Callable, Sequence

import numpy as np

from workbench.backends.base import LoopEnds, Step, Turns
from workbench.backends.cpu.executor.launch import Launch
from workbench.backends.cpu.executor.segment import NativeSegment, check_faults, clear_faults
from workbench.backends.cpu.executor.thread_pool import CLOCK, ThreadPool
from workbench.backends.cpu.kernels.repeat import GOING, NUMBER, STATE_WORDS, STOP, TIMED, Handover, repeat
from workbench.backends.memory import Frame
from workbench.tensors.types import INT64

# Work is counted as multiplications plus bytes.
_MOST_WORK_A_TURN = 1 << 21  # a longer turn gains from threads, and loses little to Python
_WORK_AT_ONCE = 1 << 25  # some milliseconds, after which Python can hear Ctrl-C
_WORK_A_STEP = 1000  # for calling it
_LAYER_BYTES_AT_ONCE = 1 << 20


def can_repeat(steps: Sequence[Step], ends: LoopEnds) -> bool:
    is_native = all(isinstance(step.work, Launch) for step in steps)
    results = (ends.going, *ends.after, *ends.layers)
    return is_native and all(view.is_dense() for view in results) and _work(steps, ends) <= _MOST_WORK_A_TURN


class NativeLoop:
    """Runs a body's steps again and again, in a frame of that body's plan."""

    def __init__(self, steps: Sequence[Step], ends: LoopEnds, get_pool: Callable[[], ThreadPool]) -> None:
        layer_bytes = sum(view.nbytes for view in ends.layers)
        self._at_once = max(min(_WORK_AT_ONCE // _work(steps, ends), _LAYER_BYTES_AT_ONCE // (layer_bytes or 1)), 1)
        self._state = np.zeros(STATE_WORDS, INT64)
        self._durations = np.zeros(len(steps), INT64)
        self._stacks = [np.empty((self._at_once, *view.shape), view.dtype) for view in ends.layers]
        self._checked = [step for step in steps if step.work.fault is not None]
        handovers = self._handovers(ends)
        kernel = repeat(
            steps=[step.work.command for step in steps],
            step_count=len(steps),
            handovers=handovers,
            handover_count=len(handovers),
            counter=ends.number,
            state=self._state,
            durations=self._durations,
            clock=CLOCK,
        )
        launch = Launch(kernel, 1, max((step.work.scratch_bytes for step in steps), default=0))
        self._segment = NativeSegment([Step("cpu", "repeat", (), (), work=launch)], get_pool)

    def run(self, frame: Frame, first: int, most: int, timed: bool) -> Turns:
        state = self._state
        state[NUMBER] = first
        state[STOP] = min(first + self._at_once, most)
        state[GOING] = 0
        state[TIMED] = timed
        self._durations[...] = 0
        clear_faults(self._checked)
        self._segment.run(frame, False)
        check_faults(self._checked)
        count = int(state[NUMBER]) - first
        return Turns(count, bool(state[GOING]), [stack[:count].copy() for stack in self._stacks], self._durations)

    def _handovers(self, ends: LoopEnds) -> list[Handover]:
        """A result may be one of the carried inputs, so all such are read before any is replaced."""
        reading = [Handover(source=ends.going, target=self._state[GOING:], nbytes=1)]
        for view, stack in zip(ends.layers, self._stacks, strict=True):
            reading.append(Handover(source=view, target=stack, nbytes=view.nbytes, stride=view.nbytes))
        replacing = []
        for before, after in zip(ends.before, ends.after, strict=True):
            spare = np.empty(after.shape, after.dtype) if after.buffer.role == "input" else None
            if spare is not None:
                reading.append(Handover(source=after, target=spare, nbytes=after.nbytes))
            replacing.append(Handover(source=after if spare is None else spare, target=before, nbytes=after.nbytes))
        return [*reading, *replacing]


def _work(steps: Sequence[Step], ends: LoopEnds) -> int:
    handed_over = sum(view.nbytes for view in (*ends.after, *ends.layers))
    return _WORK_A_STEP + handed_over + sum(_WORK_A_STEP + step.macs + _touched(step) for step in steps)


def _touched(step: Step) -> int:
    """In bytes. A gather is given a whole tensor, and reads only as much as it writes."""
    return step.nbytes if step.ops != ("Gather",) else 2 * sum(view.nbytes for view in step.writes)
