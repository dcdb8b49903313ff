"""What some systems lack, as marks for the tests that need it, and other ways to do the rest."""

import ctypes
import os
import signal
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from workbench.backends.cpu.executor.thread_pool import ThreadPool

WINDOWS = sys.platform == "win32"


def _can_make_links():
    with TemporaryDirectory() as folder, suppress(OSError):
        Path(folder, "link").symlink_to("file")
        return Path(folder, "link").is_symlink()  # Wine reports success and makes none
    return False


def needs_linux(what):
    return pytest.mark.skipif(sys.platform != "linux", reason=f"only Linux has {what}")


def needs_posix(what):
    return pytest.mark.skipif(WINDOWS, reason=f"Windows has no {what}")


CAN_MAKE_LINKS = _can_make_links()
needs_fork = needs_posix("fork")
needs_links = pytest.mark.skipif(not CAN_MAKE_LINKS, reason="symbolic links cannot be made here")


def forbid(address, nbytes):
    """Make whole pages inaccessible, so that touching one ends the process."""
    pages = ctypes.c_void_p(address), ctypes.c_size_t(nbytes)
    if WINDOWS:
        no_access, before = 1, ctypes.c_ulong()
        assert ctypes.windll.kernel32.VirtualProtect(*pages, no_access, ctypes.byref(before))
    else:
        assert ctypes.CDLL(None).mprotect(*pages, 0) == 0


def set_home(monkeypatch, folder):
    """Make `~` mean this folder."""
    monkeypatch.setenv("USERPROFILE" if WINDOWS else "HOME", os.fspath(folder))


@contextmanager
def signal_in_a_run(handler):
    """Send the main thread one signal while it is in the cpu backend's kernels. The run must begin at once."""
    number = signal.SIGBREAK if WINDOWS else signal.SIGVTALRM
    before = signal.signal(number, handler)
    try:
        with _raised_by_a_thread(number) if WINDOWS else _timer_of_processor_time(0.01):
            yield
    finally:
        signal.signal(number, before)


@contextmanager
def _timer_of_processor_time(seconds):
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


@contextmanager
def _raised_by_a_thread(number):
    """Windows has no timer that sends a signal."""
    ended = threading.Event()

    def watch():
        while not ended.is_set():
            if sys._current_frames()[threading.main_thread().ident].f_code is ThreadPool.run.__code__:
                signal.raise_signal(number)
                break
            time.sleep(0.001)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()
