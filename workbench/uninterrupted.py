"""Work that must not be left half done: importing a library, compiling a kernel, making a plan.

Two things can cut such work short. Ctrl-C raises an exception at any line of the main thread, and Numba and NumPy do
not recover from one in their import or their compiler. A fork copies the locks that other threads hold, but not the
threads, so the child would wait for them for ever.
"""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from contextvars import copy_context
from importlib import import_module
from types import ModuleType
from typing import TypeVar

T = TypeVar("T")

_WAKE_SECONDS = 0.05  # on Windows, Ctrl-C does not end a wait
_changed = threading.Condition()
_delaying: dict[object, int] = {}  # each open `forks_delayed` block, and its thread


@contextmanager
def forks_delayed() -> Iterator[None]:
    """A block whose end another thread waits for before it forks."""
    block = object()
    try:
        with _changed:
            _delaying[block] = threading.get_ident()
        yield
    finally:
        _delaying.pop(block, None)
        with _changed:
            _changed.notify_all()


def uninterrupted(work: Callable[[], T]) -> T:
    """The result of `work`. Ctrl-C ends the caller's wait at once, while the work goes on to its end."""
    if threading.current_thread() is not threading.main_thread():  # signals are handled only there
        with forks_delayed():
            return work()
    outcome: Future[T] = Future()

    def report() -> None:
        try:
            outcome.set_result(uninterrupted(work))
        except BaseException as problem:
            outcome.set_exception(problem)

    worker = threading.Thread(target=copy_context().run, args=(report,), name="workbench-preparing")
    try:
        worker.start()
    except RuntimeError:  # the system allows no more threads
        return work()
    while not outcome.done():
        wait([outcome], _WAKE_SECONDS)
    worker.join()
    return outcome.result()


def on_threads(work: Callable[[T], object], items: Sequence[T], threads: int) -> None:
    """Call `work` for each item, on this thread and on `threads - 1` more. None of them outlives the call.

    After an exception or Ctrl-C, the items that have not been started are left.
    """
    waiting = deque(items)
    problems: list[BaseException] = []

    def take_items() -> None:
        try:
            while (item := take(waiting)) is not None:
                work(item)
        except BaseException as problem:
            waiting.clear()
            problems.append(problem)

    started = []
    try:
        with suppress(RuntimeError):  # the system allows no more threads
            for _ in range(threads - 1):
                thread = threading.Thread(target=take_items, name="workbench-preparing")
                thread.start()
                started.append(thread)
        take_items()
    finally:
        waiting.clear()
        for thread in started:
            thread.join()
    if problems:
        raise problems[0]


def take(waiting: deque[T]) -> T | None:
    """The first item of a queue that several threads share, or None if it is empty."""
    with suppress(IndexError):
        return waiting.popleft()
    return None


def import_whole(name: str) -> ModuleType:
    """`importlib.import_module`, uninterrupted."""
    if name in sys.modules:  # perhaps this thread is still importing it, and another thread would wait for that
        return import_module(name)
    return uninterrupted(lambda: import_module(name))


def _before_fork() -> None:
    _changed.acquire()
    own = threading.get_ident()
    _changed.wait_for(lambda: set(_delaying.values()) <= {own})


def _after_fork() -> None:
    with suppress(RuntimeError):  # Ctrl-C came before the lock was taken
        _changed.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
