"""What the side panel says of a model, a module, a node or a step."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from weakref import WeakKeyDictionary

import numpy as np

from workbench.backends.base import OPEN_SIZES, Step
from workbench.graph.source import Module, SourceNode
from workbench.runtime.plan import Plan
from workbench.runtime.profile import Profile
from workbench.runtime.profile.modules import nested_shares
from workbench.tensors.types import describe
from workbench.views.graph.diagram import Box
from workbench.views.graph.written import Written
from workbench.views.inner_steps import likeness, steps_at_any_depth
from workbench.views.text import format_bytes, format_count, format_ns
from workbench.wording import brief

LONGEST_VALUE = 240
MOST_ROWS = 40
_MODULE_TIMES: WeakKeyDictionary[Profile, dict[str, float]] = WeakKeyDictionary()
_NOT_REACHED = "it is in a body that did not run"
_FATES = {
    "step": "no kernel of this runtime could be traced to it",
    "folded": "computed ahead of time",
    "aliased": "needs no kernel: it only renames memory",
    "dead": "not run: no output needs it",
}


@dataclass(frozen=True)
class Row:
    """A click on the row selects the source node or module `node`, or shows the source tensor `tensor`."""

    label: str
    value: str = ""
    node: str | None = None
    tensor: str | None = None


@dataclass(frozen=True)
class Panel:
    """`node` is the whole name of the source node or module that it describes, if it does."""

    title: str
    subtitle: str = ""
    warning: str = ""
    sections: dict[str, list[Row]] = field(default_factory=dict)
    node: str | None = None


def model_panel(written: Written, macs: int | None) -> Panel:
    """`macs` is None while some sizes are open."""
    model = written.model
    source = written.model.source
    weights = written.parameters(source.all_nodes)
    totals = [
        Row("Nodes", f"{len(source.all_nodes):,}"),
        Row("Parameters", format_count(sum(kind.size for kind in weights))),
        Row("Weights", format_bytes(sum(kind.nbytes for kind in weights))),
        *([Row("MACs", format_count(macs) + _what_macs_count(written))] if macs else []),
    ]
    operators = Counter(node.op_type for node in source.all_nodes).most_common()
    sections = {
        "Cannot run": [Row(box.title, box.problem, node=box.name) for box in written.boxes if box.problem],
        "Size": totals,
        "Inputs": _tensors(written, source.inputs, source.signature.input_alias),
        "Outputs": _tensors(written, source.outputs, source.signature.output_alias),
        "Other signatures": [Row(key) for key in source.signature.others],
        "Operators": [Row(op_type, f"{count:,}") for op_type, count in operators],
        "Properties": [Row(name, _words(value)) for name, value in model.metadata.properties.items()],
    }
    return Panel(model.name, source.format, sections=tidy(sections))


def box_panel(written: Written, box: Box | None, name: str | None, plan: Plan | None, profile: Profile | None) -> Panel:
    """For the source node `name` in `box`. Some boxes have no node, and as executed some nodes have no box."""
    box = box or Box("node", "", "")
    if box.is_end:
        part_of = _part_of(written.nodes[box.within.holder.name]) if box.within else []
        sections = {"Tensor": _tensors(written, [box.name]), "Part of": part_of}
        return Panel(box.kind.capitalize(), box.name, sections=tidy(sections))
    steps = _steps_of(box, name, plan, profile)
    ran = [row for step in steps for row in _step_rows(step, profile)]
    if name is None:
        return Panel(box.title, sections={"Kernel": ran})
    node = written.nodes[name]
    if plan and not steps and not node.bodies:
        ran = [Row("None", _NOT_REACHED if box.is_idle else _FATES[plan.fates[name]])]
    roles = [body.role for body in node.bodies]
    fusing = (step for step in steps if step.kernel != OPEN_SIZES)
    fused = dict.fromkeys(other for step in fusing for other in step.origin if other != name)
    folded = [other for other in box.nodes if other != name and other not in fused]
    sections = {
        "Module": _module_rows([*node.modules[-2:], *filter(None, [node.folded])]),
        "Part of": _part_of(written.model.source.holders.get(name)),
        **_body_sections(written, name, profile),
        "Kernel": ran,
        "Fused with": [Row(written.nodes[other].op_type, brief(other), node=other) for other in fused],
        "Attributes": [Row(key, _words(value)) for key, value in node.attributes.items() if key not in roles],
        "Inputs": _tensors(written, node.inputs),
        "Outputs": _tensors(written, node.outputs),
        "Folded in": [Row(written.nodes[other].op_type, brief(other), node=other) for other in folded],
    }
    return Panel(node.op_type, brief(name), written.problem(name), tidy(sections), name)


def module_panel(written: Written, path: str, profile: Profile | None) -> Panel:
    modules = written.modules
    nodes = modules.nodes(path)
    times = _module_times(profile) if profile else {}

    def time(of: str) -> str:
        return f"{format_ns(times[of])} · {profile.part(times[of]):.1%}" if profile and of in times else ""

    names = {node.name for node in nodes}
    macs = written.total_macs(names)
    totals = [
        Row("Median time", time(path)),
        Row("Nodes", f"{len(nodes):,}"),
        Row("Parameters", format_count(sum(kind.size for kind in written.parameters(nodes)) or None)),
        Row("MACs", format_count(macs or None)),
    ]
    pairs = dict.fromkeys((outer, inner) for node in nodes for outer, inner in pairwise(node.modules))
    children = dict.fromkeys(inner for outer, inner in pairs if outer.path == path)
    own = [node for node in nodes if node.module == path or (node.folded and node.folded.path == path)]
    sections = {
        "Size": [row for row in totals if row.value],
        "Results": _tensors(written, modules.results(path)),
        "Submodules": [Row(_short_name(inner, path), time(inner.path), node=inner.path) for inner in children],
        "Its own nodes": [Row(node.op_type, brief(node.name), node=node.name) for node in own],
        "Part of": _module_rows(dict.fromkeys(outer for outer, inner in pairs if inner.path == path)),
    }
    return Panel(modules.types[path] or "Module", path, sections=tidy(sections), node=path)


def tidy(sections: Mapping[str, Sequence[Row]]) -> dict[str, list[Row]]:
    """With the empty sections left out and the long ones cut."""
    return {
        heading: [*rows[:MOST_ROWS], *[Row(f"and {len(rows) - MOST_ROWS:,} more")] * (len(rows) > MOST_ROWS)]
        for heading, rows in sections.items()
        if rows
    }


def _module_times(profile: Profile) -> dict[str, float]:
    """A saved page asks for the panel of every module, so they are worked out once."""
    if profile not in _MODULE_TIMES:
        _MODULE_TIMES[profile] = {share.name: share.median_ns for share in nested_shares(profile)}
    return _MODULE_TIMES[profile]


def _steps_of(box: Box, name: str | None, plan: Plan | None, profile: Profile | None) -> list[Step]:
    """Those of a box, or else of a source node. A profile has steps of its own for those inside bodies."""
    known = profile.steps if profile else steps_at_any_depth(plan) if plan else ()
    if box.step is not None:
        alike = (step for step in known if box.within and likeness(step) == likeness(box.step))
        return [next(alike, box.step)]
    steps = [step for step in known if name in step.origin]
    return [step for step in steps if step.kernel != OPEN_SIZES] or steps


def _what_macs_count(written: Written) -> str:
    frames = [frame for box in written.boxes for frame in box.frames]
    limits = {
        "the larger branch": any(frame.is_side for frame in frames),
        "one turn of a loop": any(frame.repeats for frame in frames),
        "no layer whose size depends on the data": written.has_open_macs(),
    }
    words = " and ".join(limit for limit, applies in limits.items() if applies)
    return f" (counting {words})" if words else ""


def _part_of(holder: SourceNode | None) -> list[Row]:
    return [Row(holder.op_type, brief(holder.name), node=holder.name)] if holder else []


def _body_sections(written: Written, name: str, profile: Profile | None) -> dict[str, list[Row]]:
    """For a branch or a loop: the totals of each body, and what it carries from turn to turn."""
    sections = {}
    for body, frame in zip(written.nodes[name].bodies, written.frames(name), strict=True):
        nodes = body.graph.all_nodes
        names = {node.name for node in nodes}
        time = sum(ns for step, ns in profile.step_medians.items() if step.name in names) if profile else 0
        totals = [
            Row("In a run", frame.how_often),
            Row("Median time", f"{format_ns(time)} · {profile.part(time):.1%}" if profile and time else ""),
            Row("Nodes", f"{len(nodes):,}"),
            Row("Parameters", format_count(sum(kind.size for kind in written.parameters(nodes)) or None)),
            Row("MACs of a turn" if body.repeats else "MACs", format_count(written.total_macs(names) or None)),
        ]
        sections[frame.role.capitalize()] = [row for row in totals if row.value]
        read = (x for x in body.own_inputs if x in written.readers)
        if carried := [x for x in read if written.passing.changing.get(x) == "carried"]:
            sections["Carried from turn to turn"] = _tensors(written, carried)
    return sections


def _short_name(module: Module, parent: str) -> str:
    name = module.path.removeprefix(parent).lstrip("./")
    return f"{name} ({module.type})" if module.type else name


def _module_rows(modules: Iterable[Module]) -> list[Row]:
    return [Row(kind or "Module", path, node=path) for path, kind in modules if path]


def _step_rows(step: Step, profile: Profile | None) -> list[Row]:
    rows = [Row("Kernel", step.kernel), Row("Backend", f"{step.backend} · {step.precision} · {step.layout}")]
    median_ns = profile.step_medians.get(step, 0) if profile else 0
    if profile and median_ns:
        rows.append(Row("Median time", f"{format_ns(median_ns)} · {profile.part(median_ns):.1%}"))
    if step.turns > 1:
        rows.append(Row("Turns", f"{step.turns:,}, which the time and the MACs are summed over"))
    if step.macs:
        rate = f" · {2 * step.macs / median_ns:.3g} GFLOP/s" if median_ns else ""
        rows.append(Row("MACs", format_count(step.macs) + rate))
    return rows + [Row("Note", note) for note in step.notes]


def _tensors(written: Written, names: Iterable[str], alias: Callable[[str], str] = lambda _: "") -> list[Row]:
    rows = []
    for name in filter(written.values.__contains__, names):
        value = written.values[name]
        words = "unknown type" if value.dtype.hasobject and value.shape is None else describe(value.dtype, value.shape)
        if value.constant is not None and value.type.size <= 8:
            words += f" = {_words(value.data)}"
        rows.append(Row(alias(name) or name, f"{words} {value.type.quant or ''}".strip(), tensor=name))
    return rows


def _words(value: object) -> str:
    if isinstance(value, np.ndarray):
        return _words(value.tolist()) if value.size <= 16 else describe(value.dtype, value.shape)
    if isinstance(value, list | tuple):
        text = f"[{', '.join(map(_words, value[:LONGEST_VALUE]))}]"
    else:
        text = f"{value:.6g}" if isinstance(value, float) else str(value)
    return text if len(text) <= LONGEST_VALUE else text[:LONGEST_VALUE] + "…"
