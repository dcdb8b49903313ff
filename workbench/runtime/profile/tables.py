"""A profile as tables. Rows are ranked, and their shares and rates worked out, by their median time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from workbench.errors import InputError
from workbench.runtime.others import OURS
from workbench.runtime.profile.timings import Share, Timings, ranked
from workbench.runtime.recorder import Event
from workbench.runtime.table import Column, Row, Table

_TIME = (Column("median_ns", "Median", "ns", adds_up=True), Column("share", "Share", "fraction", adds_up=True))
_SPREAD = (Column("min_ns", "Min", "ns"), Column("mean_ns", "Mean", "ns", adds_up=True), Column("max_ns", "Max", "ns"))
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
        for share in ranked(profile.shares)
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


def side_by_side(a: Timings, b: Timings, *, types: bool) -> Table:
    """Two profiles by node or by operator type, with the greatest change first.

    Where the two plans fuse differently, a row takes in as many nodes as it needs to hold the same work on both sides.
    """
    shares = [(side, s) for side, p in enumerate((a, b)) for s in (p.shares_by_type() if types else p.shares)]
    rows: list[Row] = []
    for group in _linked([(share.name,) if types else share.nodes or (share.name,) for _, share in shares]):
        members = [shares[at] for at in group]
        before, after = (sum(share.median_ns for side, share in members if side == which) for which in (0, 1))
        nodes = tuple(dict.fromkeys(name for _, share in members for name in share.nodes))
        times = {"a_ns": before or None, "b_ns": after or None, "change_ns": after - before}
        ratio = after / before if before and after else None
        rows.append({"name": members[0][1].name, "count": len(nodes) or None, **times, "ratio": ratio, "nodes": nodes})
    columns = (
        Column("name", "Type" if types else "First node"),
        Column("count", "Nodes", "integer"),
        Column("a_ns", "A", "ns", adds_up=True),
        Column("b_ns", "B", "ns", adds_up=True),
        Column("change_ns", "B - A", "ns", adds_up=True),
        Column("ratio", "B / A", "count"),
    )
    return Table(f"{a.name} (A) and {b.name} (B)", columns, sorted(rows, key=lambda row: -abs(row["change_ns"])))


def _linked(names: Sequence[Sequence[str]]) -> Iterator[list[int]]:
    """The positions in `names`, in groups such that no two groups have a name in common."""
    holders = defaultdict(list)
    for at, each in enumerate(names):
        for name in each:
            holders[name].append(at)
    for each in names:
        group = set()
        waiting = list(each)
        while waiting:
            for at in holders.pop(waiting.pop(), ()):
                if at not in group:
                    group.add(at)
                    waiting += names[at]
        if group:
            yield sorted(group)


def _measures(profile: Timings, share: Share) -> Row:
    waited = sum(profile.idle_ns[step] for step in share.steps)
    return {
        "type": share.op_type,
        "mean_ns": share.mean_ns,
        "share": profile.part(share.median_ns),
        "min_ns": share.min_ns,
        "median_ns": share.median_ns,
        "max_ns": share.max_ns,
        "macs": share.macs or None,
        "flops": share.flops or None,
        "bytes": share.nbytes or None,
        "idle": waited / max(share.median_ns, 1) if share.steps and profile.runtime == OURS else None,
        **{name: sum(counts[step.index] for step in share.steps) or None for name, counts in profile.counters.items()},
        "nodes": share.nodes,
    }


def _counters(profile: Timings) -> list[Column]:
    return [Column(name, name, "count", adds_up=True) for name in profile.counters]


def _joined(words: Iterable[str], glue: str = " + ") -> str:
    return glue.join(dict.fromkeys(words))


def _depth(event: Event) -> int:
    return 0 if event.parent is None else 1 + _depth(event.parent)
