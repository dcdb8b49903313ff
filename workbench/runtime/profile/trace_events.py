"""A profile in the Trace Event format, which Perfetto and chrome://tracing open."""

from typing import Any

from workbench.runtime.profile.timings import Timings
from workbench.runtime.recorder import DEVICE_LANE, Event

_PROCESS = 1


def trace_of(profile: Timings) -> dict[str, Any]:
    """Each event is a complete ("X") event on its thread's track, in microseconds, and comes after its parent."""
    records = [_metadata("process_name", 0, name=profile.name)]
    for lane in range(profile.threads):
        records.append(_metadata("thread_name", lane, name=f"thread {lane}"))
        records.append(_metadata("thread_sort_index", lane, sort_index=lane))
    if profile.device_steps:
        records.append(_metadata("thread_name", profile.threads, name="GPU"))
    records += [_complete(profile, event) for event in profile.events]
    other = {"load_ns": profile.load_ns, "compile_ns": profile.outline.compile_ns}
    return {"traceEvents": records, "displayTimeUnit": "ns", "otherData": other}


def _metadata(what: str, lane: int, **args: Any) -> dict[str, Any]:
    return {"name": what, "ph": "M", **_track(lane), "args": args}


def _complete(profile: Timings, event: Event) -> dict[str, Any]:
    args: dict[str, Any] = {"run": event.run}
    if event.off_core_ns:
        args["off_core_ns"] = event.off_core_ns
    if event.kind != "work" and (step := event.step) is not None:
        args |= {"step": step.index, "type": profile.outline.op_type(step), "nodes": step.origin}
        args |= {name: getattr(step, name) for name in ("backend", "kernel", "precision", "layout", "notes")}
        args |= {"macs": int(step.macs), "bytes": int(step.nbytes)}
        args |= {name: float(counts[step.index]) for name, counts in profile.counters.items()}
    times = {"ts": event.start_ns / 1000, "dur": event.duration_ns / 1000}
    track = _track(profile.threads if event.lane == DEVICE_LANE else event.lane)
    return {"name": event.name, "cat": event.kind, "ph": "X", **times, **track, "args": args}


def _track(lane: int) -> dict[str, int]:
    return {"pid": _PROCESS, "tid": lane + 1}  # thread 0 is the idle task to a viewer of system traces
