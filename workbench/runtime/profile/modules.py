"""A profile's time by the author's modules.

A step's time goes to the module of the node that names it. A step that chains several layers is timed only as a whole,
so its time is shared among them by their multiplications.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from workbench.errors import InputError
from workbench.graph.source import Module
from workbench.runtime.profile.timings import Share, Timings

NO_MODULE = "(no module)"
NO_CLASS = "(no class)"


def shares_by_module(profile: Timings, depth: int | None) -> list[Share]:
    """Each has its path as `name` and its class as `op_type`. A module below `depth` counts for the one around it."""
    if depth is not None and (type(depth) is not int or depth < 1):
        raise InputError(f"depth must be None, a whole number from 1, or 'type', not {depth!r}")
    groups = defaultdict(list)
    for share in _by_layer(profile):
        groups[(_stack(profile, share)[:depth] or (_stand_in(share),))[-1].path].append(share)
    types = profile.outline.module_types
    return [_merged(path, types.get(path, ""), shares) for path, shares in groups.items()]


def shares_by_class(profile: Timings) -> list[Share]:
    """By the class of the innermost module. What the network does outside any module goes by the network's class."""
    groups = defaultdict(list)
    for share in _by_layer(profile):
        stack = profile.outline.modules.get(share.name, ()) if share.steps else ()
        groups[(stack[-1].type or NO_CLASS) if stack else _stand_in(share).path].append(share)
    return [_merged(kind, kind, shares) for kind, shares in groups.items()]


def nested_shares(profile: Timings) -> list[Share]:
    """Every module with all that runs inside it, each before its submodules, in the order in which they start."""
    groups = defaultdict(list)
    for share in _by_layer(profile):
        for module in _stack(profile, share) or [_stand_in(share)]:
            groups[module.path].append(share)
    types = profile.outline.module_types
    return [_merged(path, types.get(path, ""), shares) for path, shares in groups.items()]


def _by_layer(profile: Timings) -> Iterator[Share]:
    for share in profile.shares:
        layers = [layer for step in share.steps for layer in step.layers]
        if not layers:
            yield share
        total = sum(macs for _, macs in layers)
        for origin, macs in layers:
            portion = macs / total
            series = tuple([round(time * portion) for time in times] for times in share.series)
            yield Share(origin[0], share.op_type, share.steps, series, (portion,) * len(share.steps))


def _stack(profile: Timings, share: Share) -> Sequence[Module]:
    return profile.outline.stack_of_node(share.name) if share.steps else ()


def _stand_in(share: Share) -> Module:
    """For time that is in no module: that of other nodes, of copies, or between steps."""
    return Module(NO_MODULE if share.nodes else share.op_type)


def _merged(name: str, kind: str, shares: Sequence[Share]) -> Share:
    steps = tuple(step for share in shares for step in share.steps)
    portions = tuple(portion for share in shares for _, portion in share.parts())
    return Share(name, kind, steps, tuple(times for share in shares for times in share.series), portions)
