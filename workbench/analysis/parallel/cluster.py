"""The Dask side of `spread`. Only this module imports `distributed`.

The model travels as a worker plugin: the scheduler gives it once to each worker, also to one that joins late or
replaces one that died. Tasks then carry only their items, and Dask itself repeats those that were lost.
"""

import pickle
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from importlib import import_module
from itertools import islice
from typing import Any, Generic
from uuid import uuid4
from weakref import WeakSet

import cloudpickle
from distributed import KilledWorker, WorkerPlugin, get_worker
from distributed.comm import get_address_host

from workbench.analysis.parallel.spread import Item, Result, State, in_order
from workbench.errors import InputError, UnsupportedError, WorkbenchError
from workbench.machine import available_threads


class Cluster(Generic[State]):
    """Whatever fails, it leaves no plugin and no task behind. A plugin that stayed would fail in each new worker."""

    def __init__(self, prepare: Callable[[int], State], client: Any) -> None:
        self._client = client
        self._name = f"workbench-{uuid4().hex}"
        self._futures = WeakSet[Any]()
        if client.status != "running":
            raise InputError(f"the Dask client is {client.status}; make a new one")
        try:
            parcel = cloudpickle.dumps(prepare)
        except (pickle.PicklingError, TypeError) as problem:
            raise InputError(f"the model or its decode function cannot be sent to workers: {problem}") from problem
        _check_installed(client)
        on_host = Counter[str]()
        for address, threads in client.nthreads().items():
            on_host[get_address_host(address)] += threads
        try:
            client.register_plugin(_Resident(parcel, on_host), name=self._name)
        except BaseException as problem:
            self.close()
            if isinstance(problem, Exception):
                raise WorkbenchError(f"the model could not be given to the workers: {problem!r}") from problem
            raise

    def map(
        self,
        work: Callable[[State, Item], Result],
        items: Iterable[Item],
        batch: int = 1,
        lost: Callable[[Item], Result] | None = None,
    ) -> Iterator[Result]:
        def submit(some: list[Item]) -> Any:
            self._futures.add(future := self._client.submit(_Batch(self._name, work, some), key=_key(work)))
            return future

        def results_of(some: list[Item], future: Any) -> list[Result]:
            try:
                return list(future.result())
            except KilledWorker as problem:
                if lost is None:
                    message = f"workers keep dying on one task, perhaps for lack of memory: {problem}"
                    raise WorkbenchError(message) from problem
            if len(some) == 1:
                return [lost(some[0])]
            return [result for item in some for result in results_of([item], submit([item]))]  # to find which it was

        rest = iter(items)
        for some, future in in_order(submit, iter(lambda: list(islice(rest, batch)), []), self._threads):
            yield from results_of(some, future)

    def close(self) -> None:
        if self._client.status != "running":
            return
        try:
            self._client.cancel(list(self._futures))
        finally:
            # The scheduler forgets the plugin first. What is raised after that is from a worker that never had it.
            with suppress(KeyError, ValueError, OSError):
                self._client.unregister_worker_plugin(self._name)

    def _threads(self) -> int:
        return max(1, sum(self._client.nthreads().values()))  # asked each time, since a cluster may grow


def _check_installed(client: Any) -> None:
    def import_error() -> str:  # being local, it travels as code and not as a name in this package
        try:
            import_module("workbench.analysis.parallel.cluster")
        except Exception as problem:
            return repr(problem)
        return ""

    errors = {"the scheduler": client.run_on_scheduler(import_error)}
    errors |= {f"the worker {address}": error for address, error in client.run(import_error).items()}
    for where, error in errors.items():
        if error:
            raise UnsupportedError(f"{where} cannot import nn-workbench ({error}); install this version of it there")


def share_of(cores: int, own: int, on_host: int) -> int:
    """Threads for a worker that Dask gave `own`, when all the workers of its host were given `on_host`."""
    return max(1, min(own, cores * own // max(on_host, own)))


class _Resident(WorkerPlugin):  # type: ignore[misc]
    """Unpacks in the first task rather than in `setup`, which would keep the worker from answering the scheduler."""

    def __init__(self, parcel: bytes, on_host: Mapping[str, int]) -> None:
        self._parcel = parcel
        self._on_host = on_host

    def setup(self, worker: Any) -> None:
        on_host = self._on_host.get(get_address_host(worker.address), 0)
        self._threads, self._lock = share_of(available_threads(), worker.state.nthreads, on_host), threading.Lock()

    def state(self) -> Any:
        with self._lock:
            if self._parcel:
                try:
                    prepare = pickle.loads(self._parcel)
                except (ImportError, AttributeError) as problem:
                    raise UnsupportedError(
                        f"a worker lacks what the model or its decode function needs ({problem}); install it there"
                    ) from problem
                self._state = prepare(self._threads)
                self._parcel = b""
            return self._state


class _Batch:
    """One task. As arguments, the items would be searched by Dask for tuples that look like tasks of its own."""

    def __init__(self, plugin: str, work: Callable[[Any, Any], Any], items: list[Any]) -> None:
        self._plugin = plugin
        self._work = work
        self._items = items

    def __call__(self) -> list[Any]:
        state = get_worker().plugins[self._plugin].state()
        return [self._work(state, item) for item in self._items]


def _key(work: object) -> str:
    return f"{getattr(work, '__name__', 'workbench').strip('_<>')}-{uuid4().hex}"
