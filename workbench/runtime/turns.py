"""Who may use a session's memory and threads, and when they are freed."""

import os
from collections.abc import Callable
from threading import Lock, RLock
from typing import Any, TypeVar
from weakref import WeakMethod, WeakSet

from workbench.errors import WorkbenchError

T = TypeVar("T")

_ALL: "WeakSet[Turns]" = WeakSet()


class Turns:
    """The states of a session: idle, busy with one piece of work, or closed.

    Another thread waits for its turn. The thread that is busy cannot wait for itself, yet it may come back in the
    middle of its work, through a signal handler or a custom operator. It is then refused. If it comes back to close
    the session, the work ends first. `free` is the session's method that lets go of everything.
    """

    def __init__(self, free: Callable[[], None]) -> None:
        self.closed = False
        self._free = WeakMethod(free)  # so that a session that is dropped goes at once
        self._make_locks()
        _ALL.add(self)

    def take(self, work: Callable[..., T], *arguments: Any) -> T:
        """Call `work` with the session to itself.

        This is not a `with` block, because Ctrl-C could fall between the lines of an `__enter__` written in Python.
        """
        with self._turn:
            if self._busy.locked():
                self.check_open()
                raise WorkbenchError(
                    "this session is in the middle of a run on the same thread; a signal handler or a custom operator "
                    "needs a session of its own"
                )
            try:
                with self._busy:
                    self.check_open()
                    return work(*arguments)
            finally:
                if self.closed:
                    self.close()

    def close(self) -> None:
        with self._turn:
            self.closed = True
            if not self._busy.locked() and (free := self._free()) is not None:
                with self._busy:
                    free()

    def check_open(self) -> None:
        if self.closed:
            raise WorkbenchError("this session is closed; make another with model.compile()")

    def _make_locks(self) -> None:
        self._turn = RLock()
        self._busy = Lock()


def _after_fork() -> None:
    """A thread that had its turn at a fork does not exist in the child, and would never give it up."""
    for turns in _ALL:
        if turns._turn.acquire(blocking=False):
            turns._turn.release()
        else:
            turns._make_locks()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
