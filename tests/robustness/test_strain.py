"""Long use and bad luck. Ctrl-C, eight threads, a plain fork and a damaged cache are tested beside their modules."""

import ctypes
import functools
import gc
import io
import multiprocessing
import os
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from tests.cpu.test_targets import SMALL_RUN, kernels_compiled
from tests.graphs import assert_close
from tests.robustness.caps import output_of, python, start
from tests.robustness.seeds import SAMPLES
from tests.runtime.test_session import small_model
from tests.systems import needs_fork, needs_linux, needs_posix
from workbench.backends.cpu.executor.command_buffer import compile_kernels

# A limit on the size of files gives each write the short count and the error that a full disk does.
FULL_DISK = """
import resource, signal, sys
sys.dont_write_bytecode = True
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
"""


def usage():
    """Resident megabytes, Python's objects, threads and open files."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or what the allocator keeps of freed memory swings the figure by 10 MB
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6
    counts = (len(list(Path("/proc/self", part).iterdir())) for part in ("task", "fd"))
    return np.array([resident, len(gc.get_objects()), *counts])


def growths():
    """Prints how much each kind of long use adds, after a shorter one has filled what is meant to fill."""
    session, x = small_model().compile(threads=2), np.ones((1, 3, 64, 64), np.float32)

    def run(_):
        session.run(x)

    def load_and_close(_):
        with wb.load(SAMPLES / "denoiser.onnx").compile(threads=2) as other:
            other.run(x[..., :32, :32])

    def resize(turn):
        session.run(np.ones((1, 3, 300 - turn, 100), np.float32))

    for action, count in ((run, 10_000), (load_and_close, 200), (resize, 200)):
        for turn in range(0, count, 10):
            action(turn)
        before = usage()
        for turn in range(count):
            action(turn)
        print(action.__name__, *usage() - before)


@pytest.mark.slow
@needs_linux("/proc")
def test_memory_and_threads_stay_flat():
    lines = python("-c", "from tests.robustness.test_strain import growths; growths()").splitlines()
    assert len(lines) == 3
    for line in lines:
        megabytes, objects, threads, files = map(float, line.split()[1:])
        assert megabytes < 8 and objects < 150 and threads == files == 0, line


@pytest.mark.slow
@needs_posix("limit on the size of a file")
def test_two_processes_fill_one_cache_after_the_disk_was_full(tmp_path):
    count = int(python("-c", FULL_DISK + SMALL_RUN, NUMBA_CACHE_DIR=str(tmp_path)))
    assert count > 0 and not list(tmp_path.glob("*/*"))
    both = [start("-c", SMALL_RUN, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)]
    assert sum(int(output_of(process)) for process in both) >= count
    assert len(list(tmp_path.glob("*/*"))) == count and kernels_compiled(tmp_path) == 0


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@needs_fork
def test_a_fork_while_another_thread_is_in_a_run(rng):
    session, x = small_model().compile(threads=2), rng.standard_normal((1, 3, 200, 200), np.float32)
    want, inside, leave = session.run(x)[0], threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: session.run(x, before=lambda _: (inside.set(), leave.wait())))
    other.start()
    assert inside.wait(120)
    child = multiprocessing.get_context("fork").Process(target=lambda: assert_close(session.run(x)[0], want))
    child.start()
    leave.set()
    other.join()
    child.join(60)
    status = child.exitcode
    child.kill()
    assert status == 0


def test_a_system_that_gives_no_more_threads(rng, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    model, x = small_model(), rng.standard_normal((1, 3, 200, 200), np.float32)
    monkeypatch.setattr(threading.Thread, "start", refuse)
    with model.compile(threads=4, backends=["cpu"]) as session:
        assert_close(session.run(x)[0], model.compile(backends=["reference"]).run(x)[0])


def test_a_long_first_compile_shows_progress(monkeypatch):
    class Slow:
        function, is_cached = small_model, False
        is_ready, address = staticmethod(lambda: False), functools.cached_property(lambda _: time.sleep(0.6))

    class Terminal(io.StringIO):
        isatty = staticmethod(lambda: True)

    monkeypatch.setattr("sys.stderr", shown := Terminal())
    compile_kernels([Slow(), Slow()])
    assert "Compiling kernels for this machine" in shown.getvalue()


def test_the_cycle_collector_is_left_as_it_was_found():
    with pytest.raises(wb.ModelError):
        wb.load(b"no model")
    assert gc.isenabled()
    gc.disable()
    try:
        wb.samples.denoiser()
        assert not gc.isenabled()
    finally:
        gc.enable()
