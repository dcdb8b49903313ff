"""A profile as tables. Rows are ranked, and their shares and rates worked out, by their median time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Literal

from workbench.errors import InputError
from workbench.graph.source import is_pytorch_stack
from workbench.runtime.others import OURS
from workbench.runtime.profile.modules import nested_shares, shares_by_class, shares_by_module
from workbench.runtime.profile.timings import OFF_CORE, Share, Timings, ranked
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
_CHANGE = (
    Column("a_ns", "A", "ns", adds_up=True),
    Column("b_ns", "B", "ns", adds_up=True),
    Column("change_ns", "B - A", "ns", adds_up=True),
    Column("ratio", "B / A", "count"),
)


def by_node(profile: Timings) -> Table:
    outline = profile.outline
    names = [Column("name", "Node"), Column("type", "Type")]
    if any(map(is_pytorch_stack, outline.modules.values())):  # a scope shows in the node's name already
        names.append(Column("module", "Module"))
    columns = (*names, *_TIME, *_SPREAD, *_WORK, *_counters(profile))
    words = (
        Column("backend", "Backend"),
        Column("kernel", "Kernel"),
        Column("fused", "Fused"),
        Column("notes", "Notes"),
    )
    rows = [
        {
            "name": share.name,
            "module": "".join(module.path for step in share.steps[:1] for module in outline.stack(step)[-1:]),
            **_measures(profile, share),
            "selects": (*share.nodes, *outline.paths(share.nodes)),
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


def by_module(profile: Timings, depth: int | Literal["type"] | None) -> Table:
    figures = (Column("steps", "Steps", "integer", adds_up=True), *_TIME, *_SPREAD, *_WORK, *_counters(profile))
    if depth == "type":
        rows = [{"name": share.name, **_module_row(profile, share)} for share in ranked(shares_by_class(profile))]
        return Table("Time by module class", (Column("type", "Class"), *figures), rows)
    shares = sorted(shares_by_module(profile, depth), key=lambda share: (share.name == OFF_CORE, -share.median_ns))
    rows = [{"name": share.name, **_module_row(profile, share)} for share in shares]
    return Table("Time by module", (Column("name", "Module"), Column("type", "Class"), *figures), rows)


def module_tree(profile: Timings) -> Table:
    """Every module with all that runs inside it, in the order of the run. So the rows do not add up."""
    figures = (Column("steps", "Steps", "integer"), *_TIME, *_SPREAD, *_WORK)
    columns = (Column("name", "Module"), Column("type", "Class"), *(replace(c, adds_up=False) for c in figures))
    rows = [{"name": share.name, **_module_row(profile, share)} for share in nested_shares(profile)]
    return Table("Time by module, with submodules", columns, rows)


def module_trees(a: Timings, b: Timings) -> Table:
    """`module_tree` for two profiles."""
    first, second = ({share.name: share for share in nested_shares(profile)} for profile in (a, b))
    rows = []
    for name, share in (first | second).items():
        before, after = (side[name].median_ns if name in side else 0 for side in (first, second))
        rows.append({"name": name, "type": share.op_type, **_change(before, after), **_links(share, a, b)})
    columns = (Column("name", "Module"), Column("type", "Class"), *(replace(c, adds_up=False) for c in _CHANGE))
    return Table(_title_of_two(a, b), columns, rows)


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
    # A node that is fused away on both sides links nothing, or conversions would chain a whole network into one row.
    mains = {share.name for _, share in shares}
    links = [[share.name] if types else [share.name, *filter(mains.__contains__, share.nodes)] for _, share in shares]
    for group in _linked(links):
        members = [shares[at] for at in group]
        before, after = (sum(share.median_ns for side, share in members if side == which) for which in (0, 1))
        nodes = tuple(dict.fromkeys(name for _, share in members for name in share.nodes))
        name = max((share for _, share in members), key=lambda share: share.macs).name
        rows.append({"name": name, "count": len(nodes) or None, **_change(before, after), "nodes": nodes})
    columns = (Column("name", "Type" if types else "Main node"), Column("count", "Nodes", "integer"), *_CHANGE)
    rows.sort(key=lambda row: (row["name"] == OFF_CORE, -abs(row["change_ns"])))
    return Table(_title_of_two(a, b), columns, rows)


def _title_of_two(a: Timings, b: Timings) -> str:
    first, second = (each.name if a.runtime == b.runtime else f"{each.name} in {each.runtime}" for each in (a, b))
    return f"{first} (A) and {second} (B)"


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


def _change(before: float, after: float) -> Row:
    ratio = after / before if before and after else None
    return {"a_ns": before or None, "b_ns": after or None, "change_ns": after - before, "ratio": ratio}


def _module_row(profile: Timings, share: Share) -> Row:
    return {"steps": len(set(share.steps)) or None, **_measures(profile, share), **_links(share, profile)}


def _links(share: Share, *profiles: Timings) -> Row:
    """A click on a module's row selects the module."""
    is_module = any(share.name in profile.outline.module_types for profile in profiles)
    return {"nodes": share.nodes, "selects": (share.name,) if is_module else share.nodes}


def _measures(profile: Timings, share: Share) -> Row:
    waited = sum(profile.idle_ns[step] * portion for step, portion in share.parts())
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
        **{name: _count(share, counts) or None for name, counts in profile.counters.items()},
        "nodes": share.nodes,
    }


def _count(share: Share, counts: Sequence[float]) -> float:
    return sum(counts[step.index] * portion for step, portion in share.parts())


def _counters(profile: Timings) -> list[Column]:
    return [Column(name, name, "count", adds_up=True) for name in profile.counters]


def _joined(words: Iterable[str], glue: str = " + ") -> str:
    return glue.join(dict.fromkeys(words))


def _depth(event: Event) -> int:
    return 0 if event.parent is None else 1 + _depth(event.parent)
