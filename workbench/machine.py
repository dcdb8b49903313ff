"""How much of the machine this process may use, which in a container is less than it can see."""

import os
import sys
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

CGROUP = Path("/sys/fs/cgroup")


def available_threads() -> int:
    """As many as the CPU affinity and the cgroup's quota allow."""
    quotas = [_numbers(folder / "cpu.max") for folder in _cgroups()]
    quotas.append(_numbers(CGROUP / "cpu/cpu.cfs_quota_us") + _numbers(CGROUP / "cpu/cpu.cfs_period_us"))
    # A fraction of a core is rounded down: a thread that is throttled holds the others up.
    shares = [quota[0] // quota[1] for quota in quotas if len(quota) == 2 and min(quota) > 0]
    return max(1, min([_allowed_cores(), *shares]))


def core_wait_ns(thread: int | None = None) -> int:
    """For how long in all a thread has been ready to run but had no core. It is 0 except on Linux.

    `thread` is the system's id of one of this process's threads; by default, the caller.
    """
    folder = "/proc/thread-self" if thread is None else f"/proc/self/task/{thread}"
    try:
        with open(f"{folder}/schedstat", "rb", buffering=0) as file:  # noqa: PTH123 (this is called while timing)
            return int(file.read(128).split()[1])
    except OSError:
        return 0


def core_waits_ns() -> dict[int, int]:
    """The `core_wait_ns` of each of this process's threads, by the system's id."""
    threads = [int(path.name) for path in Path("/proc/self/task").glob("*")]
    return {thread: core_wait_ns(thread) for thread in threads}


def memory_limit() -> int:
    """The bytes of memory that the machine has, or that the cgroup allows."""
    import psutil

    limits = [psutil.virtual_memory().total, *_numbers(CGROUP / "memory/memory.limit_in_bytes")]
    for folder in _cgroups():
        limits += _numbers(folder / "memory.max")
    return int(min(limits))


def memory_held() -> int:
    """The bytes that this process has in memory, less the pages of files, which the system can take back.

    macOS does not tell those apart, so there they count.
    """
    import psutil

    memory = psutil.Process().memory_info()
    if sys.platform == "win32":
        return int(min(memory.rss, memory.vms))  # `vms` is all that is private to the process, in memory or not
    return int(memory.rss - getattr(memory, "shared", 0))


def peak_memory() -> int:
    """The most bytes that this process has had in memory."""
    if sys.platform == "win32":
        import psutil

        return int(psutil.Process().memory_info().peak_wset)
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _allowed_cores() -> int:
    """Those of the process's affinity. macOS has none, nor has a Windows process that spans over 64 cores."""
    allowed: Collection[int] = ()
    if hasattr(os, "sched_getaffinity"):
        allowed = os.sched_getaffinity(0)
    elif sys.platform == "win32":
        import psutil

        allowed = psutil.Process().cpu_affinity()
    return len(allowed) or os.cpu_count() or 1


def _cgroups() -> list[Path]:
    """This process's version 2 cgroup and those above it, any of which may set a limit."""
    own = Path()
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            own = Path(line.removeprefix("0::/")) if line.startswith("0::/") else own
    return [CGROUP / part for part in (own, *own.parents)]


def _numbers(path: Path) -> list[int]:
    """Empty if the file is absent or says "max"."""
    try:
        return [int(word) for word in path.read_text().split()]
    except (OSError, ValueError):
        return []
