"""The native loop that runs a segment's steps on several threads, without the GIL.

Each thread takes the tasks in its own share of a step, so that it meets the data it wrote in the step before, and then
helps with the others' shares. A step is over when its tasks are, not when every thread has arrived: one that is asleep
or has no core holds nobody up.
"""

import sys

from workbench.backends.cpu import simd
from workbench.backends.cpu.jit import Params, inline, kernel
from workbench.tensors.layout import CACHE_LINE

# The shared counters of a team of threads, each on a cache line of its own.
JOB, POSTED, INSIDE, CANCELLED, CLOSED = (CACHE_LINE * line for line in range(5))
TEAM_BYTES = 5 * CACHE_LINE

PATIENCE_NS = 30_000_000  # the caller's thread returns to Python this often, so that Ctrl-C is heard
LINGER_NS = 400_000  # a helper spins this long for another job before it sleeps
FLUSH_DENORMALS = 0x9FC0  # numbers under 1e-38 count as zero; x86 is a hundred times slower with them
CLOCK_WRITES = sys.version_info >= (3, 13)  # its result, where it used to return it


class Team(Params):
    counters: int
    threads: int
    clock: int  # the C function under time.perf_counter_ns
    give_way: int  # sched_yield
    spins: int  # before a waiting thread offers its core to others
    scratch: int
    scratch_bytes: int  # for each thread


class Job(Params):
    steps: int  # rows of (routine, number of tasks)
    count: int
    fixups: int  # rows of (where an address is kept, the frame's slot, offset)
    fixup_count: int
    progress: int  # for each step, a line counting finished tasks and a line for each thread's share
    stamps: int  # [steps, threads, (start, end)]
    resume: int  # the step at which the caller's thread left off, or `count` when all are done
    timed: int


JOB_RECORD = Job.record


@inline
def now(team: Team) -> int:
    slot = simd.stack_memory(8)
    result = simd.call(team.clock, slot)
    return int(simd.read(slot, 0) if CLOCK_WRITES else result)


@inline
def idle(team: Team, spins: int) -> int:
    if spins < team.spins:
        simd.pause()
    else:
        simd.call(team.give_way, 0)
    return spins + 1


@inline
def work(team: Team, job: Job, thread: int, first: int, deadline: int) -> int:
    """Work from step `first` on, and return the step at which the deadline passed, or the number of steps."""
    threads, scratch = team.threads, team.scratch + thread * team.scratch_bytes
    for step in range(first, job.count):
        routine, tasks = simd.read(job.steps, 2 * step), simd.read(job.steps, 2 * step + 1)
        finished = job.progress + step * (1 + threads) * CACHE_LINE
        started, late = now(team) if job.timed else 0, False
        for turn in range(threads if tasks > 1 else 1):
            owner, done = (thread + turn) % threads, 0
            begin, end = (tasks * owner + threads - 1) // threads, (tasks * (owner + 1) + threads - 1) // threads
            taken = finished + (1 + owner) * CACHE_LINE
            while not late and begin + simd.atomic_read(taken) < end:
                task = begin + simd.atomic_add(taken, 1)
                if task < end:
                    simd.invoke(routine, (task, scratch))
                    done += 1
                late = now(team) > deadline if thread == 0 else simd.atomic_read(team.counters + CANCELLED) != 0
            if done == 0:
                continue
            if job.timed:
                share = job.stamps + (step * threads + thread) * 16
                simd.write(share, 0, simd.read(share, 0) or started)
                simd.write(share, 1, now(team))
            if simd.atomic_add(finished, done) + done == tasks:
                break
        spins = 0
        while not late and simd.atomic_read(finished) < tasks:
            spins = idle(team, spins)
            late = simd.atomic_read(team.counters + CANCELLED) != 0
        if late:
            return step
    return job.count


@inline
def withdraw(team: Team) -> None:
    """Take the job down, and wait until no helper can touch its memory."""
    simd.atomic_write(team.counters + JOB, 0)
    spins = 0
    while simd.atomic_read(team.counters + INSIDE):
        spins = idle(team, spins)


@kernel
def lead(team: Team, job_at: int, addresses: int) -> None:
    """On the caller's thread: start the job with the frame's `addresses`, or go on with it if they are 0."""
    job = simd.record_at(job_at, JOB_RECORD)
    if addresses:
        for row in range(0, 3 * job.fixup_count, 3):
            base = simd.read(addresses, simd.read(job.fixups, row + 1))
            simd.write(simd.read(job.fixups, row), 0, base + simd.read(job.fixups, row + 2))
        for line in range(job.count * (1 + team.threads)):
            simd.write(job.progress + line * CACHE_LINE, 0, 0)
        job.resume = 0
        simd.atomic_write(team.counters + JOB, job_at)
        simd.atomic_add(team.counters + POSTED, 1)
    mode = simd.set_float_mode(FLUSH_DENORMALS)
    job.resume = work(team, job, 0, job.resume, now(team) + PATIENCE_NS)
    simd.set_float_mode(mode)
    if job.resume == job.count:
        withdraw(team)


@kernel
def assist(team: Team, thread: int) -> None:
    """On a helper's thread: join each job that is posted, and return once none has come for a while."""
    mode = simd.set_float_mode(FLUSH_DENORMALS)
    seen, spins, bedtime = -1, 0, now(team) + LINGER_NS
    while now(team) < bedtime and not simd.atomic_read(team.counters + CLOSED):
        posted = simd.atomic_read(team.counters + POSTED)
        if posted == seen:
            spins = idle(team, spins)
            continue
        simd.atomic_add(team.counters + INSIDE, 1)
        job_at = simd.atomic_read(team.counters + JOB)
        if job_at:
            work(team, simd.record_at(job_at, JOB_RECORD), thread, 0, 0)
        simd.atomic_add(team.counters + INSIDE, -1)
        seen, spins, bedtime = posted, 0, now(team) + LINGER_NS
    simd.set_float_mode(mode)


@kernel
def cancel(team: Team) -> None:
    """Stop the helpers after their present tasks."""
    simd.atomic_write(team.counters + CANCELLED, 1)
    withdraw(team)
    simd.atomic_write(team.counters + CANCELLED, 0)


class Several(Params):
    parts: int  # rows of (routine, number of tasks)


@kernel
def several(p: Several, task: int, scratch: int) -> None:
    """The tasks of several routines, none of which needs another's result, as one step."""
    part = p.parts
    while task >= simd.read(part, 1):
        task -= simd.read(part, 1)
        part += 16
    simd.invoke(simd.read(part, 0), (task, scratch))
