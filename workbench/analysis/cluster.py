"""The Dask side of `spread`. Only this module imports `distributed`.

The model travels as a worker plugin: the scheduler gives it once to each worker, also to one that joins late or
replaces one that died. Tasks then carry only their items, and Dask itself repeats those that were lost.
"""

import pickle
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, Generic
from uuid import uuid4
from weakref import WeakSet

import cloudpickle
from distributed import KilledWorker, WorkerPlugin, get_worker
from distributed.comm import get_address_host

from workbench.analysis.spread import Item, Result, State, in_order
from workbench.errors import InputError, WorkbenchError
from workbench.machine import available_threads


class Cluster(Generic[State]):
    def __init__(self, prepare: Callable[[int], State], client: Any) -> None:
        self._client, self._name, self._futures = client, f"workbench-{uuid4().hex}", WeakSet[Any]()
        try:
            parcel = cloudpickle.dumps(prepare)
        except (pickle.PicklingError, TypeError) as problem:
            raise InputError(f"the model or its decode function cannot be sent to workers: {problem}") from problem
        on_host = Counter[str]()
        for address, threads in client.nthreads().items():
            on_host[get_address_host(address)] += threads
        client.register_plugin(_Resident(parcel, on_host), name=self._name)

    def map(self, work: Callable[[State, Item], Result], items: Iterable[Item], batch: int = 1) -> Iterator[Result]:
        def submit(some: list[Item]) -> Any:
            self._futures.add(future := self._client.submit(_Batch(self._name, work, some), key=_key(work)))
            return future

        rest = iter(items)
        try:
            for results in in_order(submit, iter(lambda: list(islice(rest, batch)), []), self._threads):
                yield from results
        except KilledWorker as problem:
            raise WorkbenchError(f"workers keep dying on one task, perhaps for lack of memory: {problem}") from problem

    def close(self) -> None:
        if self._client.status == "running":
            self._client.cancel(list(self._futures))
            self._client.unregister_worker_plugin(self._name)

    def _threads(self) -> int:
        return max(1, sum(self._client.nthreads().values()))  # asked each time, since a cluster may grow


def share_of(cores: int, own: int, on_host: int) -> int:
    """Threads for a worker that Dask gave `own`, when all the workers of its host were given `on_host`."""
    return max(1, min(own, cores * own // max(on_host, own)))


class _Resident(WorkerPlugin):  # type: ignore[misc]
    """Unpacks in the first task rather than in `setup`, which would keep the worker from answering the scheduler."""

    def __init__(self, parcel: bytes, on_host: Mapping[str, int]) -> None:
        self._parcel, self._on_host = parcel, on_host

    def setup(self, worker: Any) -> None:
        on_host = self._on_host.get(get_address_host(worker.address), 0)
        self._threads, self._lock = share_of(available_threads(), worker.state.nthreads, on_host), threading.Lock()

    def state(self) -> Any:
        with self._lock:
            if self._parcel:
                self._state, self._parcel = pickle.loads(self._parcel)(self._threads), b""
            return self._state


class _Batch:
    """One task. As arguments, the items would be searched by Dask for tuples that look like tasks of its own."""

    def __init__(self, plugin: str, work: Callable[[Any, Any], Any], items: list[Any]) -> None:
        self._plugin, self._work, self._items = plugin, work, items

    def __call__(self) -> list[Any]:
        state = get_worker().plugins[self._plugin].state()
        return [self._work(state, item) for item in self._items]


def _key(work: object) -> str:
    return f"{getattr(work, '__name__', 'workbench').strip('_<>')}-{uuid4().hex}"
