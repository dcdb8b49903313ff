"""Compiling several kernels side by side. Numba has one lock for a whole process, so that takes more processes.

A *helper* is this module, run as a program. It reads the name of a kernel from each line of its input, compiles that
kernel into the cache, and answers with an empty line. Whatever a helper fails to do, the main process does itself.
"""

import os
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from workbench.backends.cpu.jit.cache import folder
from workbench.backends.cpu.jit.compiler import Kernel
from workbench.machine import available_threads, memory_limit
from workbench.uninterrupted import take

MOST_HELPERS = 7
KERNELS_A_HELPER = 4  # a helper takes as long to start as a few kernels take to compile
MEMORY_A_HELPER = 1 << 30  # it uses a fifth of this


def compile_kernels(kernels: Iterable[Kernel]) -> None:
    """Compile those that are neither in memory nor on disk, with a progress bar if it takes a while."""
    missing = [kernel for kernel in dict.fromkeys(kernels) if not kernel.is_ready()]
    if not missing:
        return
    from workbench.progress_bar import progress_bar  # a warm start has no need of tqdm

    # The longest go first, so that all processes end at about the same time.
    missing.sort(key=lambda kernel: -len(kernel.function.__code__.co_code))
    waiting = deque(missing)
    helpers = [threading.Thread(target=_keep_busy, args=(waiting,), daemon=True) for _ in range(_helper_count(missing))]
    with suppress(RuntimeError):  # the system allows no more threads
        for helper in helpers:
            helper.start()
    title = "Compiling kernels for this machine"
    try:
        with progress_bar(total=len(missing), desc=title, unit="kernel", leave=False, delay=1, disable=None) as bar:
            while (kernel := take(waiting)) is not None:
                _ = kernel.address
                bar.update(len(missing) - len(waiting) - bar.n)
    finally:
        waiting.clear()
    for helper in helpers:
        while helper.is_alive():
            helper.join(0.05)  # on Windows, Ctrl-C does not end a wait
    for kernel in missing:
        _ = kernel.address


def _helper_count(missing: list[Kernel]) -> int:
    if not sys.executable or not all(kernel.is_cached for kernel in missing) or not cache_is_writable():
        return 0
    limits = available_threads() - 1, len(missing) // KERNELS_A_HELPER, memory_limit() // MEMORY_A_HELPER - 1
    return min(*limits, MOST_HELPERS)


def cache_is_writable() -> bool:
    with suppress(OSError):
        folder().mkdir(parents=True, exist_ok=True)
    return os.access(folder(), os.W_OK)


def _keep_busy(waiting: deque[Kernel]) -> None:
    """Start a helper, and give it one kernel after another."""
    search_path = [str(Path(__file__).parents[4]), *filter(None, sys.path)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(search_path), "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-P", "-m", __name__]
    pipe = subprocess.PIPE
    with (
        suppress(OSError),
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment) as helper,
    ):
        assert helper.stdin is not None and helper.stdout is not None
        while helper.stdout.readline() and (kernel := take(waiting)) is not None:
            words = [kernel.function.__module__, kernel.definition, *map(str, kernel.constants)]
            helper.stdin.write(" ".join(words).encode() + b"\n")
            helper.stdin.flush()
        helper.kill()  # which is quicker than waiting for Python to tidy up


def _serve() -> None:
    import_module("workbench.backends.cpu.jit.frontend")
    print(flush=True)
    for line in sys.stdin:
        module, definition, *constants = line.split()
        found = getattr(import_module(module), definition)
        kernel = found(*map(int, constants)) if constants else found
        kernel.compile()
        print(flush=True)


if __name__ == "__main__":
    _serve()
