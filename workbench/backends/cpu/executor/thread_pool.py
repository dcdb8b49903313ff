"""The threads of a session. They are plain Python threads, which spend their working time in native code.

Numba's own `parallel=True` is not used: its threading layers abort under two callers or after a fork.
"""

import ctypes
import os
import sys
import threading
import time
from contextlib import suppress

from workbench.backends.cpu.executor.command_buffer import CommandBuffer
from workbench.backends.cpu.kernels import scheduler
from workbench.errors import WorkbenchError
from workbench.limits import require_memory
from workbench.machine import available_threads
from workbench.tensors.layout import aligned_empty, working_memory
from workbench.tensors.types import Array

POOL_KERNELS = (scheduler.run_main, scheduler.run_worker, scheduler.cancel)

_PAGE = 4096
# How long a waiting thread spins before it offers its core to others. Offering it costs a whole time slice on a busy
# machine, so that comes early only if the pool has more threads than there are cores.
_SPINS = 20_000
_SPINS_IF_CROWDED = 50
_RESUME = scheduler.JobParams.index("resume")
_COUNT = scheduler.JobParams.index("count")
CLOCK = ctypes.pythonapi["PyTime_PerfCounterRaw" if scheduler.CLOCK_WRITES else "_PyTime_GetPerfCounter"]
if sys.platform == "win32":
    _SCHED_YIELD = ctypes.windll.kernel32.SwitchToThread
    _CLOCK_GETTIME = _SCHED_YIELD  # never called
    _CPU_CLOCK = 0
else:
    _SCHED_YIELD = ctypes.CDLL(None).sched_yield
    _CLOCK_GETTIME = ctypes.CDLL(None).clock_gettime
    # In some sandboxes this clock moves only every few milliseconds, which is of no use for one step.
    _CPU_CLOCK = time.CLOCK_THREAD_CPUTIME_ID if len({time.thread_time_ns() for _ in range(30)}) > 2 else 0


class ThreadPool:
    """The caller's thread and `threads - 1` workers, which start with the first job that can use them.

    Between jobs a worker sleeps on a lock of its own, and releasing that lock wakes it.
    """

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._counters = aligned_empty(scheduler.COUNTER_BYTES)
        self._counters[:] = 0
        self._scratch: list[Array] = []
        self._scratch_bytes = 0
        self._record = self._describe(None, 0)
        self._run_main, self._run_worker, self._cancel = (kernel.callable() for kernel in POOL_KERNELS)
        self._workers: list[tuple[threading.Thread, threading.Lock]] = []
        self._process = os.getpid()

    def reserve(self, scratch_bytes: int) -> None:
        """Make sure that each thread has this much scratch memory."""
        if scratch_bytes > self._scratch_bytes:
            each = scratch_bytes + -scratch_bytes % _PAGE
            require_memory(each * self.threads, "the working space of one layer")
            block = working_memory(each * self.threads)
            # In this order, the block that the record names is alive wherever an interrupt falls.
            self._scratch.append(block)
            self._record.words[:] = self._describe(block, each).words
            self._scratch = [block]
            self._scratch_bytes = each

    def run(self, job: CommandBuffer, addresses_at: int, parallel: bool) -> None:
        """Run a job to its end, or until an exception such as KeyboardInterrupt arrives."""
        if self._process != os.getpid():  # threads do not survive a fork, but their marks on the counters do
            self._workers = []
            self._counters[: scheduler.CLOSED] = 0
            self._process = os.getpid()
        scratch = self._scratch  # noqa: F841 - alive to the end of the run, even if Python exits and closes the pool
        if self._counters[scheduler.CLOSED]:
            raise WorkbenchError("this session is closed; make another with model.compile()")
        if parallel:
            self._wake_workers()
        pool = self._record.address
        try:
            self._run_main(pool, job.address, addresses_at)
            while job.words[_RESUME] < job.words[_COUNT]:
                self._run_main(pool, job.address, 0)
        except BaseException:
            self._cancel(pool)
            raise

    def thread_ids(self) -> list[int]:
        return [thread.native_id for thread, _ in self._workers if thread.native_id and thread.is_alive()]

    def close(self) -> None:
        self._counters[scheduler.CLOSED] = 1
        for thread, asleep in self._workers if self._process == os.getpid() else ():
            with suppress(RuntimeError):  # it is awake already
                asleep.release()
            if thread.is_alive() and thread is not threading.current_thread():
                thread.join()
        self._workers = []
        self._scratch = []

    def _describe(self, scratch: Array | None, scratch_bytes: int) -> CommandBuffer:
        record = scheduler.PoolParams(
            counters=self._counters,
            threads=self.threads,
            clock=CLOCK,
            cpu_clock=_CPU_CLOCK,
            clock_gettime=_CLOCK_GETTIME,
            sched_yield=_SCHED_YIELD,
            spins=_SPINS_IF_CROWDED if self.threads > available_threads() else _SPINS,
            scratch=scratch,
            scratch_bytes=scratch_bytes,
        )
        return CommandBuffer([record])

    def _wake_workers(self) -> None:
        while len(self._workers) < self.threads - 1:
            index = len(self._workers) + 1
            asleep = threading.Lock()
            thread = threading.Thread(target=self._work, args=(index, asleep), name=f"workbench-{index}", daemon=True)
            self._workers.append((thread, asleep))  # first, or an interrupt could give two threads one index
            with suppress(RuntimeError):  # the system allows no more threads; the others will take this one's share
                thread.start()
        for _, asleep in self._workers:
            if asleep.locked():
                asleep.release()

    def _work(self, index: int, asleep: threading.Lock) -> None:
        while asleep.acquire() and not self._counters[scheduler.CLOSED]:
            self._run_worker(self._record.address, index)
