"""A profile as tables. Times are means over the runs, since only means add up."""

from collections.abc import Iterable, Sequence
from statistics import fmean, median

from workbench.errors import InputError
from workbench.runtime.profile.timings import Share, Timings
from workbench.runtime.recorder import Event
from workbench.runtime.table import Column, Row, Table

_TIME = (Column("mean_ns", "Mean", "ns", adds_up=True), Column("share", "Share", "fraction", adds_up=True))
_SPREAD = (Column("min_ns", "Min", "ns"), Column("median_ns", "Median", "ns"), Column("max_ns", "Max", "ns"))
_WORK = (
    Column("macs", "MACs", "count", adds_up=True),
    Column("flops", "FLOP/s", "count"),
    Column("bytes", "Traffic", "bytes", adds_up=True),
    Column("idle", "Idle", "fraction"),
)


def by_node(profile: Timings) -> Table:
    columns = (Column("name", "Node"), Column("type", "Type"), *_TIME, *_SPREAD, *_WORK, *_counters(profile))
    words = (
        Column("backend", "Backend"),
        Column("kernel", "Kernel"),
        Column("fused", "Fused"),
        Column("notes", "Notes"),
    )
    rows = [
        {
            "name": share.name,
            **_measures(profile, share),
            "backend": _joined(step.backend for step in share.steps),
            "kernel": _joined(step.kernel for step in share.steps),
            "fused": ", ".join(share.nodes[1:]),
            "notes": _joined((note for step in share.steps for note in step.notes), "; "),
        }
        for share in sorted(profile.shares, key=lambda share: -share.mean_ns)
    ]
    return Table("Time by node", (*columns, *words), rows)


def by_type(profile: Timings) -> Table:
    columns = (Column("type", "Type"), Column("steps", "Steps", "integer", adds_up=True), *_TIME, *_SPREAD, *_WORK)
    rows = [{"steps": len(share.steps) or None, **_measures(profile, share)} for share in profile.shares_by_type()]
    return Table("Time by operator type", (*columns, *_counters(profile)), rows)


def sequence(profile: Timings, run: int) -> Table:
    if run not in range(len(profile.runs)):
        raise InputError(f"there is no run {run!r}; the runs are numbered from 0 to {len(profile.runs) - 1}")
    columns = (Column("name", "Event"), Column("kind", "Kind"), Column("kernel", "Kernel"))
    times = (Column("start_ns", "Start", "ns"), Column("duration_ns", "Duration", "ns"))
    rows = [
        {
            "name": "  " * _depth(event) + event.name,
            "kind": event.kind,
            "kernel": event.step and f"{event.step.backend} {event.step.kernel}",
            "start_ns": event.start_ns - profile.runs[run].start_ns,
            "duration_ns": event.duration_ns,
            "nodes": event.step.origin if event.step else (),
        }
        for event in profile.events
        if event.run == run and event.kind != "work"
    ]
    return Table(f"Sequence of run {run}", (*columns, *times), rows)


def side_by_side(a: Sequence[Share], b: Sequence[Share], title: str, heading: str) -> Table:
    """The shares of two profiles, matched by name, with the greatest change first."""
    sides: tuple[dict[str, float], dict[str, float]] = ({}, {})
    nodes: dict[str, tuple[str, ...]] = {}
    for times, shares in zip(sides, (a, b), strict=True):
        for share in shares:
            times[share.name] = times.get(share.name, 0) + share.mean_ns
            nodes[share.name] = tuple(dict.fromkeys((*nodes.get(share.name, ()), *share.nodes)))
    rows: list[Row] = []
    for name, origin in nodes.items():
        before, after = sides[0].get(name), sides[1].get(name)
        ratio = after / before if before and after else None
        change = (after or 0) - (before or 0)
        rows.append({"name": name, "a_ns": before, "b_ns": after, "change_ns": change, "ratio": ratio, "nodes": origin})
    titles = {"a_ns": "A", "b_ns": "B", "change_ns": "B - A"}
    times_of = (Column(key, text, "ns", adds_up=True) for key, text in titles.items())
    columns = (Column("name", heading), *times_of, Column("ratio", "B / A", "count"))
    return Table(title, columns, sorted(rows, key=lambda row: -abs(row["change_ns"])))


def _measures(profile: Timings, share: Share) -> Row:
    waited = sum(profile.idle_ns[step] for step in share.steps)
    return {
        "type": share.op_type,
        "mean_ns": share.mean_ns,
        "share": share.mean_ns / max(fmean(profile.run_ns), 1),
        "min_ns": min(share.run_ns),
        "median_ns": median(share.run_ns),
        "max_ns": max(share.run_ns),
        "macs": share.macs or None,
        "flops": share.flops or None,
        "bytes": share.nbytes or None,
        "idle": waited / max(share.mean_ns, 1) if share.steps else None,
        **{name: sum(counts[step.index] for step in share.steps) or None for name, counts in profile.counters.items()},
        "nodes": share.nodes,
    }


def _counters(profile: Timings) -> list[Column]:
    return [Column(name, name, "count", adds_up=True) for name in profile.counters]


def _joined(words: Iterable[str], glue: str = " + ") -> str:
    return glue.join(dict.fromkeys(words))


def _depth(event: Event) -> int:
    return 0 if event.parent is None else 1 + _depth(event.parent)
