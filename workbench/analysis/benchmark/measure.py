"""`wb.benchmark`: how long a session takes, how much memory it needs, and whether its answers are right."""

import math
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from itertools import cycle
from time import perf_counter_ns
from typing import Any

import numpy as np

from workbench.analysis.benchmark.accuracy import Accuracy, measure_accuracy
from workbench.analysis.benchmark.expected import Expected, expected_arrays
from workbench.errors import InputError, UnsupportedError
from workbench.graph.graph import Value
from workbench.machine import peak_memory
from workbench.runtime.counters import event_names
from workbench.runtime.feeds import Feed, arrays_of
from workbench.runtime.others import OURS, TITLES
from workbench.runtime.outputs import Outputs
from workbench.runtime.profile import Profile
from workbench.runtime.session import Session
from workbench.tensors.fills import random_tensor
from workbench.tensors.types import Array, TensorInfo, describe
from workbench.wording import plural, printable, quantity

FORMAT = "nn-workbench benchmark"
VERSION = 1


@dataclass(frozen=True, eq=False, repr=False)
class Benchmark:
    """`run_ns` has each timed run. `outputs` and `first_ns` are those of one more run, made before the warm-up.

    `peak_bytes` is the most that the whole process has had in memory.
    """

    model: str
    backends: tuple[str, ...]  # those that had a step, or another runtime, which has no arena
    threads: int
    inputs: dict[str, str]  # the dtype and shape of each
    load_ns: int
    compile_ns: int
    first_ns: int
    warmup: int
    run_ns: tuple[int, ...]
    arena_bytes: int
    peak_bytes: int
    outputs: Outputs
    profile: Profile | None
    accuracy: Accuracy | None

    @property
    def prepare_ns(self) -> int:
        """The time to load and to compile."""
        return self.load_ns + self.compile_ns

    @property
    def min_ns(self) -> int:
        """The quickest timed run."""
        return min(self.run_ns)

    @property
    def median_ns(self) -> float:
        """The median of the timed runs."""
        return float(np.median(self.run_ns))

    @property
    def p90_ns(self) -> float:
        """The time that nine runs in ten are within."""
        return float(np.percentile(self.run_ns, 90))

    @property
    def max_ns(self) -> int:
        """The slowest timed run."""
        return max(self.run_ns)

    @property
    def mean_ns(self) -> float:
        """The mean of the timed runs."""
        return float(np.mean(self.run_ns))

    def to_dict(self) -> dict[str, Any]:
        """The figures as strict JSON can hold them, so an infinite bias is None."""
        names = ["model", "backends", "threads", "inputs", "load_ns", "compile_ns", "prepare_ns", "first_ns", "warmup"]
        names += ["run_ns", "min_ns", "median_ns", "p90_ns", "max_ns", "mean_ns", "arena_bytes", "peak_bytes"]
        document = {"format": FORMAT, "version": VERSION, **{name: getattr(self, name) for name in names}}
        if self.profile is not None:
            document |= {"by_node": list(self.profile.by_node()), "by_type": list(self.profile.by_type())}
        if (accuracy := self.accuracy) is not None:
            whole = {name: getattr(accuracy, name) for name in ("bias", "cosine", "mismatches", "tolerance")}
            document["accuracy"] = _finite(whole) | {"outputs": [_finite(asdict(y)) for y in accuracy.outputs]}
        return document

    def __repr__(self) -> str:
        def times(*names: str) -> str:
            return ", ".join(f"{name} {quantity(getattr(self, f'{name}_ns'), 'ns')}" for name in names)

        memory = [f"arena {quantity(self.arena_bytes, 'bytes')}"] if TITLES.keys().isdisjoint(self.backends) else []
        memory.append(f"the process's peak {quantity(self.peak_bytes, 'bytes')}")
        rows = [
            ("inputs", ", ".join(f"{name!r} {kind}" for name, kind in self.inputs.items())),
            ("prepare", f"{quantity(self.prepare_ns, 'ns')}: {times('load', 'compile')}"),
            ("warm-up", f"{plural(1 + self.warmup, 'run')}, the {times('first')}"),
            (plural(len(self.run_ns), "run"), times("min", "median", "p90", "max", "mean")),
            ("memory", "; ".join(memory)),
            *(("accuracy", line) for line in (repr(self.accuracy).split("\n") if self.accuracy else ())),
        ]
        backends = " and ".join(self.backends) or "no backend"
        heading = f"{printable(self.model)} on {backends}, {plural(self.threads, 'thread')}"
        return "\n".join([heading, *(f"  {label:9} {text}" for label, text in rows)])


def benchmark(
    session: Session,
    inputs: Feed | None = None,
    *,
    loops: int = 10,
    warmup: int = 3,
    seed: int = 0,
    cores: Iterable[int] | None = None,
    profile: bool = False,
    counters: Iterable[str] = (),
    expected: Expected | None = None,
    tolerance: float = 1e-4,
) -> Benchmark:
    """Time `loops` calls of `session.run`, after a first call and `warmup` more.

    Args:
        inputs: as `run` takes them. By default they are drawn from `seed`, in the shapes of the session's latest plan.
        cores: bind the session's threads to these in turn, the caller's first, until this returns. Linux only.
        profile: add a `Profile` of `loops` further runs, for tables by node and by type.
        counters: Linux perf events, such as "cycles" and "instructions", to count in that profile.
        expected: outputs to check against: an array or a tensor file, a dict of those by output name, or a file in
            MindSpore Lite's text format. The result's `accuracy.failures()` then applies limits.
        tolerance: how far an element may be off before it is a mismatch.
    """
    if not isinstance(session, Session):
        raise InputError(f"benchmark takes a session, not a {type(session).__name__}; make one with model.compile()")
    for name, count, least in (("loops", loops, 1), ("warmup", warmup, 0)):
        if not isinstance(count, int | np.integer) or count < least:
            raise InputError(f"{name} must be a whole number of at least {least}, not {count!r}")
    if cores is not None and session.runtime != OURS:
        raise UnsupportedError(
            f"only our own threads can be bound to cores; start Python under taskset for {session.runtime}"
        )
    events = event_names(counters)
    ends = session.graph.inputs
    if inputs is None:
        inputs = random_inputs(_sized_inputs(session), seed)
    arrays = arrays_of(inputs, ends)
    feed = {x.name: array for x, array in zip(ends, arrays, strict=True)}  # converted once, not in every run

    started = perf_counter_ns()
    outputs = session.run(feed)  # which also plans for these shapes and starts the threads
    first_ns = perf_counter_ns() - started
    plan = session.plan
    accuracy = None
    if expected is not None:
        by_name = dict(zip(outputs.names, outputs, strict=True))
        accuracy = measure_accuracy(by_name, expected_arrays(expected, by_name), tolerance)
    with _bound(session.thread_ids(), None if cores is None else list(cores)):
        run_ns = [_time_run(session, feed) for _ in range(warmup + loops)][warmup:]
        peak_bytes = peak_memory()
        details = session.profile(feed, loops, counters=events) if profile or events else None
    return Benchmark(
        model=plan.source.name,
        backends=tuple(dict.fromkeys(step.backend for step in plan.steps)),
        threads=session.threads,
        inputs={x.name: str(x.type) for x in plan.graph.inputs},
        load_ns=session.load_ns,
        compile_ns=plan.compile_ns,
        first_ns=first_ns,
        warmup=int(warmup),
        run_ns=tuple(run_ns),
        arena_bytes=int(plan.arena_bytes),
        peak_bytes=peak_bytes,
        outputs=outputs,
        profile=details,
        accuracy=accuracy,
    )


def random_inputs(inputs: Iterable[Value | TensorInfo], seed: int) -> dict[str, Array]:
    """Floats in [0, 1), and bytes over their whole range. Wider integers are often indices, so they are 0 or 1.

    An open batch size counts as 1.
    """
    feed = {}
    for at, x in enumerate(inputs):
        if x.dtype.hasobject or x.shape is None or None in x.shape[1:] or x.shape == (None,):
            kind = describe(x.dtype, x.shape)
            raise InputError(f"input {x.name!r} is {kind}, which cannot be drawn at random; give its shape or its data")
        bounds = (0, 1) if x.dtype.kind in "iu" and x.dtype.itemsize > 1 else ()
        shape = [1 if size is None else size for size in x.shape]
        feed[x.name] = random_tensor(shape, x.dtype, *bounds, seed=seed + at)
    return feed


def _sized_inputs(session: Session) -> Sequence[Value]:
    try:
        return session.plan.graph.inputs
    except InputError:  # there is no plan yet
        return session.graph.inputs


def _time_run(session: Session, feed: Feed) -> int:
    started = perf_counter_ns()
    session.run(feed)
    return perf_counter_ns() - started


@contextmanager
def _bound(threads: Sequence[int], cores: Sequence[int] | None) -> Iterator[None]:
    with ExitStack() as stack:
        if cores is not None:
            if sys.platform != "linux":
                raise UnsupportedError("threads can be bound to cores only on Linux")
            allowed = os.sched_getaffinity(0)
            if not cores or not allowed.issuperset(cores):
                raise InputError(f"cannot bind to cores {cores}; this process may use {sorted(allowed)}")
            for thread, core in zip(threads, cycle(cores)):
                stack.callback(os.sched_setaffinity, thread, os.sched_getaffinity(thread))
                os.sched_setaffinity(thread, {core})
        yield


def _finite(record: dict[str, Any]) -> dict[str, Any]:
    return {key: None if value == math.inf else value for key, value in record.items()}
