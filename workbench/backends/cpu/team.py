"""The threads of a session. They are plain Python threads, which spend their working time in native code.

Numba's own `parallel=True` is not used: its threading layers abort under two callers or after a fork.
"""

import ctypes
import os
import sys
import threading
from contextlib import suppress
from typing import Any

import numpy as np

from workbench.backends.cpu.kernels import loop
from workbench.errors import WorkbenchError
from workbench.limits import require_memory
from workbench.machine import available_threads
from workbench.tensors.layout import address_of, aligned_empty, working_memory
from workbench.tensors.types import Array

_PAGE = 4096


class Team:
    """Helpers start with the first job that can use them, and sleep when there is none."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._counters = aligned_empty(loop.TEAM_BYTES)
        self._counters[:] = 0
        self._scratch, self._scratch_bytes = list[Array](), 0
        self._record = np.zeros(loop.Team.size // 8, np.int64)
        self._record_at = address_of(self._record)
        self._describe(0, 0)
        self._lead, self._assist, self._cancel = (each.callable() for each in (loop.lead, loop.assist, loop.cancel))
        self._helpers: list[tuple[threading.Thread, threading.Lock]] = []
        self._process = os.getpid()

    def reserve(self, scratch_bytes: int) -> None:
        """Make sure that each thread has this much scratch memory."""
        if scratch_bytes > self._scratch_bytes:
            each = scratch_bytes + -scratch_bytes % _PAGE
            require_memory(each * self.threads, "the working space of one layer")
            # Wherever an interrupt falls, the block that the record names is alive.
            self._scratch.append(block := working_memory(each * self.threads))
            self._describe(address_of(block), each)
            self._scratch, self._scratch_bytes = [block], each

    def run(self, job: Array, job_at: int, addresses_at: int, parallel: bool) -> None:
        """Run a `loop.Job` to its end, or until an exception such as KeyboardInterrupt arrives."""
        if self._process != os.getpid():  # threads do not survive a fork, but their marks on the counters do
            self._process, self._helpers, self._counters[:] = os.getpid(), [], 0
        scratch = self._scratch  # noqa: F841 - alive to the end of the run, even if Python exits and closes the team
        if self._counters[loop.CLOSED]:
            raise WorkbenchError("this session is closed; make another with model.compile()")
        if parallel:
            self._wake()
        try:
            self._lead(self._record_at, job_at, addresses_at)
            while job[_RESUME] < job[_COUNT]:
                self._lead(self._record_at, job_at, 0)
        except BaseException:
            self._cancel(self._record_at)
            raise

    def thread_ids(self) -> list[int]:
        return [thread.native_id for thread, _ in self._helpers if thread.native_id and thread.is_alive()]

    def close(self) -> None:
        self._counters[loop.CLOSED] = 1
        for thread, alarm in self._helpers if self._process == os.getpid() else ():
            with suppress(RuntimeError):  # it is awake already
                alarm.release()
            if thread.is_alive() and thread is not threading.current_thread():
                thread.join()
        self._helpers, self._scratch = [], []

    def _describe(self, scratch_at: int, scratch_bytes: int) -> None:
        fields = {
            "counters": address_of(self._counters),
            "threads": self.threads,
            # Giving way costs a whole time slice on a busy machine, so it comes early only if our own threads queue.
            "spins": 50 if self.threads > available_threads() else 20_000,
            "clock": _CLOCK,
            "give_way": _GIVE_WAY,
        }
        self._record[1:] = loop.Team.words({**fields, "scratch": scratch_at, "scratch_bytes": scratch_bytes})

    def _wake(self) -> None:
        while len(self._helpers) < self.threads - 1:
            index, alarm = len(self._helpers) + 1, threading.Lock()
            thread = threading.Thread(target=self._help, args=(index, alarm), name=f"workbench-{index}", daemon=True)
            self._helpers.append((thread, alarm))  # first, or an interrupt could give two threads one index
            with suppress(RuntimeError):  # the system allows no more threads; the others will take this one's share
                thread.start()
        for _, alarm in self._helpers:
            if alarm.locked():
                alarm.release()

    def _help(self, index: int, alarm: threading.Lock) -> None:
        while alarm.acquire() and not self._counters[loop.CLOSED]:
            self._assist(self._record_at, index)


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


_RESUME, _COUNT = loop.Job.index("resume"), loop.Job.index("count")
_CLOCK = _address(ctypes.pythonapi["PyTime_PerfCounterRaw" if loop.CLOCK_WRITES else "_PyTime_GetPerfCounter"])
if sys.platform == "win32":
    _GIVE_WAY = _address(ctypes.windll.kernel32.SwitchToThread)
else:
    _GIVE_WAY = _address(ctypes.CDLL(None).sched_yield)
