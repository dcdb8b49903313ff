"""Running a generator on a thread of its own, a few items ahead of whoever takes them."""

import threading
from collections import deque
from collections.abc import Generator
from contextlib import closing
from typing import Generic, Self, TypeVar

T = TypeVar("T")

_WAKE_SECONDS = 0.05  # on Windows, Ctrl-C does not end a wait


class Ahead(Generic[T]):
    """An iterator over `items`. What they raise is raised here, after the items that came before it."""

    def __init__(self, items: Generator[T, None, None], depth: int, name: str) -> None:
        self._depth = depth
        self._ready = deque[T]()
        self._changed = threading.Condition()
        self._has_ended = False
        self._problem: BaseException | None = None
        self._thread = threading.Thread(target=self._produce, args=[items], name=name, daemon=True)
        self._thread.start()

    @property
    def is_ready(self) -> bool:
        """Whether `next` would not have to wait."""
        return bool(self._ready) or self._has_ended

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> T:
        with self._changed:
            while not self.is_ready:
                self._changed.wait(_WAKE_SECONDS)
            if not self._ready:
                raise self._problem or StopIteration
            self._changed.notify_all()
            return self._ready.popleft()

    def stop(self) -> None:
        """Drop what is ready. The thread closes the generator after the item that it is making."""
        with self._changed:
            self._has_ended = True
            self._ready.clear()
            self._changed.notify_all()

    def join(self) -> None:
        if self._thread is not threading.current_thread():  # the garbage collector may close a stream on any thread
            self._thread.join()

    def _produce(self, items: Generator[T, None, None]) -> None:
        try:
            with closing(items):
                for item in items:
                    with self._changed:
                        self._changed.wait_for(lambda: len(self._ready) < self._depth)
                        if self._has_ended:
                            return
                        self._ready.append(item)
                        self._changed.notify_all()
        except BaseException as problem:
            self._problem = problem
        finally:
            with self._changed:
                self._has_ended = True
                self._changed.notify_all()
