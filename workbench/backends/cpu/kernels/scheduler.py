"""The native loop that runs a segment's steps on several threads, without the GIL.

Each thread takes the tasks in its own share of a step, so that it meets the data it wrote in the step before, and then
helps with the others' shares. A step is over when its tasks are, not when every thread has arrived: one that is asleep
or has no core holds nobody up. The *main* thread is the one that called `session.run`, and the others are *workers*.
"""

import sys
from typing import Annotated

from workbench.backends.cpu import simd
from workbench.backends.cpu.jit.compiler import inline, kernel, record_type
from workbench.backends.cpu.jit.params import NULL, Address, CFunction, Int64Address, Params, TableOf
from workbench.backends.cpu.kernels.contracts import TaskKernel
from workbench.tensors.layout import CACHE_LINE

# The shared counters of a pool of threads, each on a cache line of its own.
JOB, POSTED, INSIDE, CANCELLED, CLOSED = (CACHE_LINE * line for line in range(5))
COUNTER_BYTES = 5 * CACHE_LINE

SLICE_NS = 30_000_000  # the main thread returns to Python this often, so that Ctrl-C is heard
SPIN_NS = 400_000  # a worker spins this long for another job before it sleeps
CPU_CLOCK_NS = 200_000  # a timed thread reads its CPU clock at most this often, since that is a system call
STAMPS = 3  # for each share of a step
FLUSH_DENORMALS = 0x9FC0  # numbers under 1e-38 count as zero; x86 is a hundred times slower with them
CLOCK_WRITES = sys.version_info >= (3, 13)  # from then on, the clock writes its result through a pointer


class Timed(Params):
    clock: CFunction  # the C function under time.perf_counter_ns


class PoolParams(Timed):
    counters: Address
    threads: int
    cpu_clock: int  # the id of the clock that runs only while a thread has a core; 0 if there is no fine one
    clock_gettime: CFunction
    sched_yield: CFunction
    spins: int  # before a waiting thread offers its core to others
    scratch: Address = NULL
    scratch_bytes: int  # for each thread


class Command(Params):
    """Call a kernel once for each task."""

    kernel: TaskKernel
    tasks: int


class JobParams(Params):
    steps: Int64Address  # the `Command` of each step
    count: int
    fixups: Int64Address  # rows of (where an address is kept, the frame's slot, offset)
    fixup_count: int
    progress: Address  # for each step, a line counting finished tasks and a line for each thread's share
    stamps: Int64Address  # [steps, threads, (start, end, time off the core)]
    resume: int = 0  # the step at which the main thread left off, or `count` when all are done
    timed: bool = False


JOB_RECORD = record_type(JobParams)
COMMAND_RECORD = record_type(Command)
COMMAND_BYTES = Command.size


@inline
def now(pool: Timed) -> int:
    slot = simd.stack_memory(8)
    result = simd.call(pool.clock, (slot,))
    return int(simd.read(slot, 0) if CLOCK_WRITES else result)


@inline
def time_on_core(pool: PoolParams) -> int:
    timespec = simd.stack_memory(16)
    simd.call(pool.clock_gettime, (pool.cpu_clock, timespec))
    return int(simd.read(timespec, 0) * 1_000_000_000 + simd.read(timespec, 1))


@inline
def spin_wait(pool: PoolParams, spins: int) -> int:
    if spins < pool.spins:
        simd.pause()
    else:
        simd.call(pool.sched_yield, (0,))
    return spins + 1


@inline
def work(pool: PoolParams, job: JobParams, thread: int, first: int, deadline: int) -> int:
    """Work from step `first` on, and return the step at which the deadline passed, or the number of steps."""
    threads = pool.threads
    scratch = pool.scratch + thread * pool.scratch_bytes
    watches_core = job.timed and pool.cpu_clock != 0
    wall_mark = 0  # both clocks, when they were last read together
    core_mark = 0
    for step in range(first, job.count):
        command = simd.record_at(job.steps + step * COMMAND_BYTES, COMMAND_RECORD)
        tasks = command.tasks
        finished = job.progress + step * (1 + threads) * CACHE_LINE
        started = now(pool) if job.timed else 0
        if watches_core and started - wall_mark > CPU_CLOCK_NS:
            wall_mark = started
            core_mark = time_on_core(pool)
        late = False
        for turn in range(threads if tasks > 1 else 1):
            owner = (thread + turn) % threads
            done = 0
            begin = (tasks * owner + threads - 1) // threads
            end = (tasks * (owner + 1) + threads - 1) // threads
            taken = finished + (1 + owner) * CACHE_LINE
            while not late and begin + simd.atomic_read(taken) < end:
                task = begin + simd.atomic_add(taken, 1)
                if task < end:
                    simd.invoke(command.kernel, (task, scratch))
                    done += 1
                late = now(pool) > deadline if thread == 0 else simd.atomic_read(pool.counters + CANCELLED) != 0
            if done == 0:
                continue
            if job.timed:
                share = job.stamps + (step * threads + thread) * STAMPS * 8
                simd.write(share, 0, simd.read(share, 0) or started)
                ended = now(pool)
                if watches_core and ended - wall_mark > CPU_CLOCK_NS:
                    on_core = time_on_core(pool) - core_mark
                    ended = now(pool)  # the system often takes the core away as that call returns
                    simd.write(share, 2, simd.read(share, 2) + max(ended - wall_mark - on_core, 0))
                    wall_mark = ended
                    core_mark += on_core
                simd.write(share, 1, ended)
            if simd.atomic_add(finished, done) + done == tasks:
                break
        spins = 0
        while not late and simd.atomic_read(finished) < tasks:
            spins = spin_wait(pool, spins)
            late = simd.atomic_read(pool.counters + CANCELLED) != 0
        if late:
            return step
    return job.count


@inline
def retire_job(pool: PoolParams) -> None:
    """Take the job down, and wait until no worker can touch its memory."""
    simd.atomic_write(pool.counters + JOB, 0)
    spins = 0
    while simd.atomic_read(pool.counters + INSIDE):
        spins = spin_wait(pool, spins)


@kernel
def run_main(pool: PoolParams, job_at: int, addresses: int) -> None:
    """On the main thread: start the job with the frame's `addresses`, or go on with it if they are 0."""
    job = simd.record_at(job_at, JOB_RECORD)
    if addresses:
        for row in range(0, 3 * job.fixup_count, 3):
            base = simd.read(addresses, simd.read(job.fixups, row + 1))
            simd.write(simd.read(job.fixups, row), 0, base + simd.read(job.fixups, row + 2))
        for line in range(job.count * (1 + pool.threads)):
            simd.write(job.progress + line * CACHE_LINE, 0, 0)
        job.resume = 0
        simd.atomic_write(pool.counters + JOB, job_at)
        simd.atomic_add(pool.counters + POSTED, 1)
    mode = simd.set_float_mode(FLUSH_DENORMALS)
    job.resume = work(pool, job, 0, job.resume, now(pool) + SLICE_NS)
    simd.set_float_mode(mode)
    if job.resume == job.count:
        retire_job(pool)


@kernel
def run_worker(pool: PoolParams, thread: int) -> None:
    """On a worker's thread: join each job that is posted, and return once none has come for a while."""
    mode = simd.set_float_mode(FLUSH_DENORMALS)
    seen = -1
    spins = 0
    sleep_at = now(pool) + SPIN_NS
    while now(pool) < sleep_at and not simd.atomic_read(pool.counters + CLOSED):
        posted = simd.atomic_read(pool.counters + POSTED)
        if posted == seen:
            spins = spin_wait(pool, spins)
            continue
        simd.atomic_add(pool.counters + INSIDE, 1)
        job_at = simd.atomic_read(pool.counters + JOB)
        if job_at:
            work(pool, simd.record_at(job_at, JOB_RECORD), thread, 0, 0)
        simd.atomic_add(pool.counters + INSIDE, -1)
        seen = posted
        spins = 0
        sleep_at = now(pool) + SPIN_NS
    simd.set_float_mode(mode)


@kernel
def cancel(pool: PoolParams) -> None:
    """Stop the workers after their present tasks."""
    simd.atomic_write(pool.counters + CANCELLED, 1)
    retire_job(pool)
    simd.atomic_write(pool.counters + CANCELLED, 0)


class CommandListParams(Params):
    commands: Annotated[int, TableOf(Command)]


@kernel
def command_list(p: CommandListParams, task: int, scratch: int) -> None:
    """The tasks of several commands, none of which needs another's result, as one step."""
    at = p.commands
    while task >= simd.record_at(at, COMMAND_RECORD).tasks:
        task -= simd.record_at(at, COMMAND_RECORD).tasks
        at += COMMAND_BYTES
    simd.invoke(simd.record_at(at, COMMAND_RECORD).kernel, (task, scratch))
