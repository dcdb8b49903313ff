"""Which neighbouring nodes may run as one step, and why two of them may not.

A backend lists its fusions by name. `find_groups` follows them through the graph. What depends on strides is settled
later, when the group's steps are built. Either way, the reason for a miss ends up in the step's notes.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from workbench.graph.graph import Graph, Node, Value
from workbench.wording import some


@dataclass(frozen=True)
class Fusion:
    """A `follower` that reads the result of a `leader`, which then never has to be stored whole.

    `obstacle` is given the two nodes. It says why they must stay apart, in words for the user, or gives None.
    """

    name: str
    leader: Callable[[Node], bool]
    follower: Callable[[Node], bool]
    obstacle: Callable[[Node, Node], str | None]


@dataclass
class Group:
    """Nodes that run together, in the place of the last. `missed` says why the first did not join the one before."""

    nodes: list[Node]
    missed: str | None = None


def missed_note(fusion: str, leader: Node, reason: str) -> str:
    """The note on the step of a node that did not fuse with `leader`."""
    return f"not fused with {_name(leader)} ({fusion}): {reason}"


def changes_shape(leader: Node, follower: Node) -> str | None:
    """The obstacle to an elementwise follower."""
    return None if follower.output.shape == leader.output.shape else "it broadcasts that result to a larger shape"


def find_groups(graph: Graph, units: Iterable[Sequence[Node]], fusions: Sequence[Fusion]) -> list[Group]:
    """Join one backend's units, which come in the graph's order. A unit is a node, or a subgraph that it claimed."""
    by_last: dict[Node, Group] = {}
    taken: set[Node] = set()
    for unit in units:
        follower = unit[0]
        group = Group([])
        for value in follower.inputs:
            leader = value.producer
            if leader is None or (fusion := _fusion_of(leader, follower, fusions)) is None:
                continue
            reason = _obstacle(graph, value, follower, taken) or fusion.obstacle(leader, follower)
            if reason is None and leader in by_last:
                group = by_last.pop(leader)
                break
            if reason is not None:
                group.missed = group.missed or missed_note(fusion.name, leader, reason)
        group.nodes += unit
        by_last[unit[-1]] = group
        taken.update(unit)
    return list(by_last.values())


def _fusion_of(leader: Node, follower: Node, fusions: Sequence[Fusion]) -> Fusion | None:
    return next((each for each in fusions if each.leader(leader) and each.follower(follower)), None)


def _obstacle(graph: Graph, value: Value, follower: Node, taken: set[Node]) -> str | None:
    """What stops every fusion: the leader's result has to be stored anyway."""
    if value.producer not in taken:
        return "that runs on another backend"
    if graph.sole_reader(value) is follower:
        return None
    if value in graph.output_set:
        return "that result is an output"
    others = [reader.origin[0] for reader in graph.readers[value][:3] if reader is not follower and reader.origin]
    return f"that result is also read by {some(others[:1])}" if others else "that result is read twice"


def _name(node: Node) -> str:
    return repr(node.origin[0]) if node.origin else node.op.name
