"""Damage small models at random, then load, draw, save and run them. Only `WorkbenchError` may come out,
and no `LoweringError`, which is a lowering's own fault.

    python -m tests.robustness.fuzz [--cases N] [--first N] [GROUP ...]

A case is a group and a number, which seeds it, so `--first 1234 --cases 1 tflite` repeats one with its traceback.
The groups are those in seeds.py, `files` for pictures, tensors and labels, and `graphs` for random graphs.
Cases run in child processes with caps on memory and processor time, so a crash or a hang is reported too. Linux only.
"""

import argparse
import faulthandler
import multiprocessing
import random
import signal
import sys
import traceback
import warnings
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import tests.conftest  # noqa: F401 (it turns off the telemetry of the runtimes that write the seeds)
import workbench as wb
from tests.robustness import damage, random_graphs
from tests.robustness.caps import cap_memory
from tests.robustness.seeds import GROUPS, Seed, other_files
from workbench import formats, limits
from workbench.errors import LoweringError
from workbench.graph.source import arrange
from workbench.model import Model

SECONDS = 30  # of processor time for one case, which may have to compile kernels
MACHINE_BYTES = 1 << 26  # what the product is told that it has; the cap that would stop it is far above
MOST_MACS = 10**8  # a model that is merely large is not run
STAGES = ["refused", "loaded", "planned", "ran", "FAILED"]


def damaged_model(seed, rng):
    way = rng.choice([damage.in_bytes, damage.in_structure, damage.in_graph, damage.in_graph])
    if way is damage.in_graph:
        source = formats.read(seed.file())
        for _ in range(rng.choice([1, 1, 2, 3])):
            source = way(source, rng)
        return Model(arrange(source))
    name = rng.choice([*seed.files, *list(seed.files)[:1] * 2])
    return Model(formats.read(Seed(seed.files | {name: way(name, seed.files[name], rng)}).file()))


def feed_for(model, seed, rng):
    feed = {}
    for at, info in enumerate(model.inputs):
        like = np.asarray(seed.inputs[at]) if at < len(seed.inputs) else np.arange(-3, 4).repeat(90)[::-7]
        like = like if like.dtype.kind in "biuf" else np.ones(like.shape)
        shape = like.shape if info.shape is None else info.shape
        known = like.shape if len(like.shape) == len(shape) else (5,) * len(shape)
        shape = [other if size is None else size for size, other in zip(shape, known, strict=True)]
        if np.prod([size or 1 for size in shape], dtype=float) > 1e6 or len(shape) > 32:
            return None
        array = np.resize(like, shape).astype(info.dtype)
        feed[info.name] = damage.changed(array, rng) if rng.random() < 0.15 else array
    return feed


def exercise(group, number):
    """Yields each stage that the case reaches."""
    rng = random.Random(f"{group} {number}")
    if group == "graphs":
        random_graphs.check(number)
        yield "ran"
        return
    if group == "files":
        read, name, data = rng.choice(other_files())
        with TemporaryDirectory() as folder:
            Path(folder, name).write_bytes(rng.choice([damage.in_bytes, damage.in_structure])(name, data, rng))
            read(Path(folder, name))
        yield "ran"
        return
    seed = rng.choice(GROUPS[group]())
    model = damaged_model(seed, rng)
    repr(model)
    yield "loaded"
    if number % 8 == 0:
        wb.show(model).close()
    elif number % 8 == 1:
        with TemporaryDirectory() as folder, suppress(wb.UnsupportedError):
            model.save(Path(folder, "m.onnx"))
    feed = feed_for(model, seed, rng)
    shapes = {name: x.shape for name, x in (feed or {}).items() if not x.dtype.hasobject}
    with model.compile(shapes, rng.choice([None, None, ["reference", "onnx"]]), threads=1) as session:
        yield "planned"
        plan = session._runner.latest
        if feed is not None and (plan is None or sum(step.macs for step in plan.steps) < MOST_MACS):
            with stopped_if_endless(model):
                session.run(feed)
            yield "ran"


@contextmanager
def stopped_if_endless(model):
    """A loop may run for as long as it likes, so it gets a Ctrl-C after each second of processor time."""
    if not any(body.repeats for node in model.source.all_nodes for body in node.bodies):
        yield
        return
    signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        try:
            signal.setitimer(signal.ITIMER_VIRTUAL, 1, 1)
            yield
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def outcome(group, number):
    """The last stage reached, and the traceback of what should not have happened."""
    stage = "refused"
    try:
        for stage in exercise(group, number):  # noqa: B007
            pass
    except Exception as problem:
        cause = problem
        while cause is not None and not isinstance(cause, MemoryError):
            cause = cause.__cause__
        if isinstance(problem, LoweringError):
            cause = problem.__cause__
        if cause is not None or group == "graphs" or not isinstance(problem, wb.WorkbenchError):
            return "FAILED", traceback.TracebackException.from_exception(cause or problem)
    return stage, None


def _work(group, numbers, position, counts):
    warnings.simplefilter("ignore")
    faulthandler.enable()
    faulthandler.register(signal.SIGPROF, chain=True)
    cap_memory(1 << 30)
    limits.memory_limit = lambda: MACHINE_BYTES
    seen = set()
    for position.value in numbers:
        signal.setitimer(signal.ITIMER_PROF, SECONDS)
        stage, failure = outcome(group, position.value)
        counts[STAGES.index(stage)] += 1
        if failure is not None and len(numbers) == 1:
            print(*failure.format(), sep="", flush=True)
        elif failure is not None:
            ours = [frame for frame in failure.stack if "workbench" in Path(frame.filename).parts] or failure.stack
            place = " < ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in ours[:-4:-1])
            if place not in seen or group == "graphs":
                seen.add(place)
                print(group, position.value, place, "".join(failure.format_exception_only())[:160].strip(), flush=True)


def fuzz(group, numbers):
    """How many cases reached each stage."""
    context = multiprocessing.get_context("fork")
    position, counts = context.Value("q", lock=False), context.Array("q", len(STAGES), lock=False)
    if group in GROUPS:
        GROUPS[group]()  # once, not in each child
    while numbers:
        child = context.Process(target=_work, args=(group, numbers, position, counts))
        child.start()
        child.join()
        if child.exitcode:
            print(group, position.value, "hung" if child.exitcode == -signal.SIGPROF else "crashed", flush=True)
            counts[-1] += 1
        numbers = range(position.value + 1, numbers.stop)
    return Counter(dict(zip(STAGES, counts, strict=True)))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("groups", nargs="*", default=[*GROUPS, "files", "graphs"], metavar="GROUP")
    parser.add_argument("--cases", type=int, default=5000, help="for each group")
    parser.add_argument("--first", type=int, default=0)
    options, failures = parser.parse_args(), 0
    for group in options.groups:
        counts = fuzz(group, range(options.first, options.first + options.cases))
        print(f"{group}:", ", ".join(f"{counts[stage]} {stage}" for stage in STAGES), flush=True)
        failures += counts["FAILED"]
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
