"""The same work on many items, in order, on this machine's threads or on the workers of a Dask cluster.

    with spread(lambda threads: model.compile(threads=threads), client) as workers:
        for outputs in workers.map(Session.run, inputs):
            ...

Only a few items are under way at a time, so memory does not grow with their number.
"""

import math
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any, Generic, Protocol, TypeVar

from workbench.errors import InputError
from workbench.machine import available_threads

State = TypeVar("State")
Item = TypeVar("Item")
Result = TypeVar("Result")
Held = TypeVar("Held", covariant=True)

MOST_COPIES = 8
AHEAD = 4  # tasks under way for each thread, so that one slow task does not leave the others idle


class Workers(Protocol[Held]):
    def map(
        self,
        work: Callable[[Held, Item], Result],
        items: Iterable[Item],
        batch: int = 1,
        lost: Callable[[Item], Result] | None = None,
    ) -> Iterator[Result]:
        """`work(state, item)` for each item, in their order.

        A cluster sends `batch` items in one task. If its workers keep dying on an item, `lost(item)` is the result.
        """

    def close(self) -> None:
        """Drop the work that has not begun, and every worker's state."""


def spread(
    prepare: Callable[[int], State], client: Any = None, *, threads: int | None = None, copies: int = MOST_COPIES
) -> closing[Workers[State]]:
    """Workers that each call `prepare(threads)` once, with their share of the machine, and keep what it returns.

    With a `distributed.Client` they are its workers, whose threads share one state. Without, they are up to `copies`
    threads here, which divide `threads` among them.
    """
    if client is None:
        return closing(_Threads(prepare, threads or available_threads(), copies))
    if not hasattr(client, "register_plugin"):
        raise InputError(f"client must be a distributed.Client, not {type(client).__name__}; pass Client(cluster)")
    from workbench.analysis.parallel.cluster import Cluster

    return closing(Cluster(prepare, client))


def in_order(
    submit: Callable[[Item], Any], items: Iterable[Item], threads: Callable[[], int]
) -> Iterator[tuple[Item, Any]]:
    """Each item with the future that `submit` made of it, with enough more under way to keep `threads()` busy."""
    under_way = deque[tuple[Item, Any]]()
    for item in items:
        under_way.append((item, submit(item)))
        if len(under_way) >= AHEAD * threads():
            yield under_way.popleft()
    while under_way:
        yield under_way.popleft()


class _Threads(Generic[State]):
    """Several narrow sessions outrun one wide one, whose threads would all wait for one that a decoder displaced."""

    def __init__(self, prepare: Callable[[int], State], threads: int, copies: int) -> None:
        self._prepare = prepare
        self._share = math.ceil(threads / copies)
        self._count = threads // self._share
        self._own = threading.local()
        self._pool = ThreadPoolExecutor(self._count, "workbench-spread")

    def map(
        self,
        work: Callable[[State, Item], Result],
        items: Iterable[Item],
        batch: int = 1,
        lost: Callable[[Item], Result] | None = None,
    ) -> Iterator[Result]:
        started = in_order(lambda item: self._pool.submit(self._do, work, item), items, lambda: self._count)
        return (future.result() for _, future in started)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _do(self, work: Callable[[State, Item], Result], item: Item) -> Result:
        if not hasattr(self._own, "state"):
            self._own.state = self._prepare(self._share)
        return work(self._own.state, item)
