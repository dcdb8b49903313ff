"""What we need of another runtime: to compile a network, run it, and say what its kernels were and took."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import get_native_id
from time import perf_counter_ns
from types import ModuleType
from typing import Any, ClassVar, NamedTuple, TypeAlias

from workbench.errors import UnsupportedError, WorkbenchError
from workbench.machine import core_waits_ns
from workbench.runtime.others import TITLES
from workbench.runtime.others.network import Network
from workbench.tensors.types import Array, Shape, TensorType
from workbench.uninterrupted import import_whole

Feeds: TypeAlias = Mapping[str, Array]
Compiled: TypeAlias = Callable[[Feeds], Sequence[Array]]  # from a network's `read_inputs` to its `computed_outputs`


@dataclass(eq=False)
class Kernel:
    """One kernel as its runtime describes it. `op_type` is in that runtime's words, and `title` is for people.

    `mentions` are the network's nodes that its name points to. `neighbours` are the kernels that read its result or
    made its input: if it only moves data, it serves the first of them that has nodes.
    """

    name: str
    op_type: str
    title: str
    mentions: Sequence[str]
    result: TensorType | None
    precision: str
    notes: tuple[str, ...] = ()
    neighbours: list["Kernel"] = field(default_factory=list, repr=False)


class Call(NamedTuple):
    """One call of a kernel, on the clock of its run."""

    kernel: Kernel
    start_ns: int
    duration_ns: int
    on_device: bool = False


class TimedRun(NamedTuple):
    """`waited_ns` is how long the caller's thread was kept from its core, and `longest_wait_ns` any one thread."""

    start_ns: int
    duration_ns: int
    calls: Sequence[Call] = ()
    waited_ns: int = 0
    longest_wait_ns: int = 0


class Timed(NamedTuple):
    """`kernels` are in the order in which they run."""

    kernels: Sequence[Kernel]
    runs: Sequence[TimedRun]


class Engine:
    """A runtime with a session's settings, which a subclass checks when it is made.

    One that `fixes_sizes` compiles a network for each size of its inputs. Otherwise `shapes` is None.
    """

    name: ClassVar[str]
    fixes_sizes: ClassVar[bool]

    def __init__(self, threads: int, options: Mapping[str, Any]) -> None:
        self.threads = threads

    def compile(self, network: Network, shapes: Sequence[Shape | None] | None) -> Compiled:
        raise NotImplementedError

    def time(self, network: Network, shapes: Sequence[Shape | None] | None, feeds: Feeds, runs: int) -> Timed:
        """Compile the network again with the runtime's profiler on, which slows it, and run it `runs` times."""
        raise NotImplementedError

    def library(self) -> ModuleType:
        try:
            return import_whole(self.name)
        except ModuleNotFoundError as problem:
            extra = f"pip install 'nn-workbench[{self.name}]'"
            raise UnsupportedError(f"runtime={self.name!r} needs {TITLES[self.name]}: {extra}") from problem

    @contextmanager
    def reported(self, kind: type[WorkbenchError], what: str) -> Iterator[None]:
        """Raise the runtime's errors, which have no common base, as ours."""
        try:
            yield
        except (WorkbenchError, MemoryError):
            raise
        except Exception as problem:
            raise kind(f"{TITLES[self.name]} {what}: {str(problem).strip()}") from problem


def watched(run: Callable[[], object]) -> TimedRun:
    """Call `run`, and note how long it took and how long its threads had to wait for a core."""
    before = core_waits_ns()
    started = perf_counter_ns()
    run()
    duration = perf_counter_ns() - started
    after = core_waits_ns()
    waits = {thread: after[thread] - before[thread] for thread in before.keys() & after.keys()}
    return TimedRun(started, duration, (), waits.get(get_native_id(), 0), max(waits.values(), default=0))
