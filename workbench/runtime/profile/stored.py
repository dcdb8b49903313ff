"""The stored form of a profile: JSON with a version, which holds all but the weights and the means to run again."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import ml_dtypes  # noqa: F401  (teaches NumPy the names of bfloat16 and the other small types)
import numpy as np

from workbench.backends.base import Step
from workbench.backends.memory import Buffer, View
from workbench.errors import InputError
from workbench.graph.source import Module
from workbench.runtime.others import TITLES, OtherStep
from workbench.runtime.profile.timings import UNKNOWN_ROOFS, Outline, Roofs, Timings
from workbench.runtime.recorder import DEVICE_LANE, Event

FORMAT = "nn-workbench profile"
VERSION = 1
EVENT_FIELDS = ("name", "kind", "run", "lane", "parent", "step", "start_ns", "duration_ns")

Kind = TypeVar("Kind", bound=Timings)


def document_of(profile: Timings) -> dict[str, Any]:
    """An event is a row of `EVENT_FIELDS`, in which `parent` and `step` are positions in their lists."""
    places: dict[Event | None, int] = {event: place for place, event in enumerate(profile.events)}
    return {
        "format": FORMAT,
        "version": VERSION,
        "model": profile.name,
        "threads": profile.threads,
        "load_ns": profile.load_ns,
        "compile_ns": profile.outline.compile_ns,
        "peaks": profile.roofs._asdict(),
        "op_types": dict(profile.outline.op_types),
        "modules": dict(profile.outline.modules),
        "folded": dict(profile.outline.folded),
        "steps": [_step_record(step) for step in profile.steps],
        "counters": {name: list(map(float, counts)) for name, counts in profile.counters.items()},
        "off_core_ns": [[place, e.off_core_ns] for place, e in enumerate(profile.events) if e.off_core_ns],
        "event_fields": EVENT_FIELDS,
        "events": [
            [e.name, e.kind, e.run, e.lane, places.get(e.parent), e.step and e.step.index, e.start_ns, e.duration_ns]
            for e in profile.events
        ],
    }


def read_json(path: Path) -> object:
    try:
        return json.loads(path.read_bytes())
    except OSError as problem:
        raise InputError(problem.strerror) from problem
    except (ValueError, RecursionError) as problem:
        raise InputError(f"it is not JSON, or is cut short ({problem})") from problem


def profile_of(document: object, kind: type[Kind]) -> Kind:
    if isinstance(document, list):
        raise InputError("if it is a trace of ONNX Runtime's, pass the model that it is of, as model=wb.load(...)")
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError("only what profile.save('name.json') writes loads again; a trace is for Perfetto")
    if document.get("version") != VERSION:
        raise InputError(f"it is version {document.get('version')} and this is {VERSION}; upgrade nn-workbench")
    with damage_reported("save it again"):
        return _profile(document, kind)


@contextmanager
def damage_reported(advice: str) -> Iterator[None]:
    """For a block that reads JSON as if it had the right form."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as problem:
        cause = f"{problem} is missing" if isinstance(problem, KeyError) else problem
        raise InputError(f"it is damaged ({cause}); {advice}") from problem


def _profile(document: Mapping[str, Any], kind: type[Kind]) -> Kind:
    steps = tuple(_step(record, index) for index, record in enumerate(document["steps"]))
    off_core_ns = dict(document.get("off_core_ns", ()))
    events: list[Event] = []
    for name, what, run, lane, parent, step, start_ns, duration_ns in document["events"]:
        links = None if parent is None else events[parent], None if step is None else steps[step]
        times = int(start_ns), int(duration_ns), int(off_core_ns.get(len(events), 0))
        events.append(Event(str(name), str(what), int(run), int(lane), *links, *times))
    op_types = {name: str(op_type) for name, op_type in document["op_types"].items()}
    modules = {name: tuple(map(_module, stack)) for name, stack in document.get("modules", {}).items()}
    folded = {name: _module(record) for name, record in document.get("folded", {}).items()}
    outline = Outline(str(document["model"]), steps, op_types, int(document["compile_ns"]), modules, folded)
    counters = {name: tuple(map(float, counts)) for name, counts in document.get("counters", {}).items()}
    roofs = Roofs(*(float(document["peaks"][name]) for name in Roofs._fields))
    profile = kind(outline, tuple(events), int(document["threads"]), int(document["load_ns"]), counters, roofs)
    runs = range(len(profile.runs))
    if not runs or [run.run for run in profile.runs] != list(runs):
        raise ValueError("its runs are not numbered from 0")
    if any(e.run not in runs or e.lane not in range(DEVICE_LANE, profile.threads) or e.duration_ns < 0 for e in events):
        raise ValueError("an event has a run, a lane or a duration that cannot be")
    if any(not 0 <= e.off_core_ns <= e.duration_ns for e in events):
        raise ValueError("an event was off the core for longer than it lasted")
    if any(len(counts) != len(steps) for counts in counters.values()):
        raise ValueError("a counter does not have one value for each step")
    if roofs != UNKNOWN_ROOFS and not all(0 < peak < np.inf for peak in roofs):
        raise ValueError("its peaks are not positive numbers")
    return profile


def _module(record: Sequence[Any]) -> Module:
    path, kind = record
    return Module(str(path), str(kind))


def _step_record(step: Step) -> dict[str, Any]:
    plain = {name: getattr(step, name) for name in ("backend", "kernel", "precision", "origin", "ops", "notes")}
    turns = {"turns": step.turns} if step.turns > 1 else {}
    views = {"reads": list(map(_view_record, step.reads)), "writes": list(map(_view_record, step.writes))}
    return {
        **plain,
        "macs": int(step.macs),
        "layers": [(origin, int(macs)) for origin, macs in step.layers],
        **turns,
        **views,
    }


def _step(record: Mapping[str, Any], index: int) -> Step:
    reads, writes = (tuple(map(_view, record[side])) for side in ("reads", "writes"))
    origin, ops, notes = (tuple(map(str, record[name])) for name in ("origin", "ops", "notes"))
    backend, kernel, precision = (str(record[name]) for name in ("backend", "kernel", "precision"))
    step_class = OtherStep if backend in TITLES else Step
    layers = tuple(
        ((str(main), *map(str, rest)), max(int(macs), 1)) for (main, *rest), macs in record.get("layers", ())
    )
    macs = int(record["macs"])
    turns = max(int(record.get("turns", 1)), 1)
    return step_class(backend, kernel, reads, writes, precision, origin, ops, notes, macs, index, layers, turns)


def _view_record(view: View) -> dict[str, Any]:
    return {
        "name": view.buffer.name,
        "role": view.buffer.role,
        "buffer_bytes": int(view.buffer.nbytes),
        "dtype": view.dtype.name,
        "shape": list(map(int, view.shape)),
        "strides": list(map(int, view.strides)),
        "offset": int(view.offset),
    }


def _view(record: Mapping[str, Any]) -> View:
    buffer = Buffer(int(record["buffer_bytes"]), str(record["name"]), record["role"])
    shape, strides = (tuple(map(int, record[name])) for name in ("shape", "strides"))
    return View(buffer, np.dtype(record["dtype"]), shape, strides, int(record["offset"]))
