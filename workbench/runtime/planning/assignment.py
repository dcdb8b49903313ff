"""Which backend runs each node: the first in the session's list that claims it or does not decline it."""

import warnings
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from workbench import ops
from workbench.backends import backend_named
from workbench.backends.base import Backend
from workbench.backends.device import DeviceBackend
from workbench.backends.fusion import Group, find_groups
from workbench.backends.memory import HOST
from workbench.errors import UnsupportedError
from workbench.formats.compiled import family, is_compiled, original_name
from workbench.graph.graph import Graph, Node, needed
from workbench.graph.source import SourceGraph
from workbench.wording import some

_OPAQUE = "its inputs are not plain tensors"


@dataclass
class Assignment:
    """`groups` are in the order in which they run. `declined` has, for a node, why each earlier backend declined it."""

    groups: list[tuple[Backend, Group]] = field(default_factory=list)
    declined: dict[Node, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))

    def notes(self, node: Node) -> list[str]:
        return [f"{backend} declined: {reason or _OPAQUE}" for backend, reason in self.declined[node].items()]


class Assigner:
    """Shares the nodes of a model's graphs out among a session's backends."""

    def __init__(self, source: SourceGraph, backends: Sequence[Backend]) -> None:
        self._source = source
        self._backends = backends
        self._absent = {each.name: reason for each in backends if (reason := each.unavailable())}
        present = [each for each in backends if each.name not in self._absent]
        self.device = next((each for each in present if isinstance(each, DeviceBackend)), None)
        for name, reason in self._absent.items():
            problem = f"the {name} backend cannot run here: {reason}"
            if not present:
                raise UnsupportedError(f"{problem}. List another to fall back on, as in backends=[{name!r}, 'cpu']")
            warnings.warn(f"{problem}; running on {present[0].name}", stacklevel=6)
        self.first = present[0]
        # Whether nodes of open sizes are better planned later, when a run has found those sizes.
        self.needs_sizes = next((each.needs_sizes for each in present if each.device == HOST), False)

    def assign(self, graph: Graph) -> Assignment:
        """Offer each backend in turn the nodes that are left, and group those that it takes by its fusions."""
        assignment = Assignment()
        position = {node: at for at, node in enumerate(graph.nodes)}
        free = list(graph.nodes)
        for backend in self._backends:
            claims = [] if backend.name in self._absent else backend.claim(graph, free)
            claimed = {node for claim in claims for node in claim}
            singles = self._offer(backend, [node for node in free if node not in claimed], assignment)
            units = sorted([*claims, *([node] for node in singles)], key=lambda unit: position[unit[-1]])
            assignment.groups += [(backend, group) for group in find_groups(graph, units, backend.fusions())]
            taken = claimed.union(singles)
            free = [node for node in free if node not in taken]
        if free:
            raise UnsupportedError(self._refusal({node: assignment.declined[node] for node in free}))
        assignment.groups.sort(key=lambda pair: position[pair[1].nodes[-1]])
        return assignment

    def check(self, graph: Graph) -> None:
        """Refuse at once what no input shape could make runnable."""
        assignment = Assignment()
        free = list(_unlowered(graph))
        for backend in self._backends:
            taken = set(self._offer(backend, free, assignment))
            free = [node for node in free if node not in taken]
        if free:
            raise UnsupportedError(self._refusal({node: assignment.declined[node] for node in free}))

    def _offer(self, backend: Backend, nodes: Sequence[Node], assignment: Assignment) -> list[Node]:
        """The nodes that the backend takes. Its reasons for declining the others go into the assignment."""
        taken: dict[Node, None] = {}
        for node in nodes:
            reason = self._absent.get(backend.name) or _declined(backend, node)
            if reason is None and backend is self.device and self._is_better_on_host(node, on_device=taken):
                reason = "it only rearranges what is on the host"
            if reason is None:
                taken[node] = None
            else:
                assignment.declined[node][backend.name] = reason
        return list(taken)

    def _is_better_on_host(self, node: Node, on_device: Container[Node]) -> bool:
        """Whether the node would cross to the device for no arithmetic, when the host could see to it."""
        if not (node.op.rearranges or isinstance(node.op, ops.Slice | ops.Concat | ops.Gather)):
            return False
        makers = [x.producer for x in node.inputs if x.constant is None]
        on_host = all(maker is not None and maker not in on_device for maker in makers)
        return on_host and any(each.device == HOST and each.decline(node) is None for each in self._backends)

    def _refusal(self, refused: Mapping[Node, Mapping[str, str]]) -> str:
        sources = {node.name: node for node in self._source.all_nodes}
        kinds: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
        for node, reasons in refused.items():
            source = sources[node.origin[0]]
            version = (
                f" ({'opset' if source.dialect == 'onnx' else 'version'} {source.version})" if source.version else ""
            )
            reason = "; ".join(filter(None, dict.fromkeys(reasons.values())))
            if isinstance(node.op, ops.Foreign) and not node.op.reason:
                reason = ""
            kinds[family(source) + version, reason][source.name] = None
        # A node with no reason of its own only waits for one that has.
        causes = [kind for kind in kinds if kind[1]] or list(kinds)
        lines = []
        for operator, reason in causes:
            lines.append(f"  {operator} at {some(kinds[operator, reason])}: {reason or _OPAQUE}")
        backends = [backend.name for backend in self._backends]
        title = f"{self._source.name} has operators that backends {backends} cannot run:"
        return "\n".join([title, *lines, *self._advice(list(refused))])

    def _advice(self, refused: Sequence[Node]) -> list[str]:
        """Only what could work. For a compiled node, the reason already says what to do."""
        foreign = [node.op.source for node in refused if isinstance(node.op, ops.Foreign)]
        if compiled := [node for node in foreign if is_compiled(node)]:
            original = original_name(self._source.name, compiled[0])
            return [f"That file is probably named {original!r}."] if original else []
        if helpers := self._unlisted_takers(refused):
            backends = [*(backend.name for backend in self._backends), *helpers]
            return [f"List another backend, as in backends={backends}, or stop before them with compile(outputs=...)."]
        advice = [
            "No backend can run them all. Stop before them with compile(outputs=...), or add them with wb.extend."
        ]
        if any(node.op_type.startswith("com.microsoft.") for node in foreign):
            advice.append("ONNX Runtime may run its own operators: try compile(runtime='onnxruntime').")
        return advice

    def _unlisted_takers(self, refused: Sequence[Node]) -> list[str]:
        """The backends that would between them take all these nodes, or none. `reference` runs all that `cpu` does."""
        takers = []
        for name in ("reference", "onnx"):
            backend = backend_named(name, 1)
            left = [node for node in refused if _declined(backend, node) is not None]
            if len(left) < len(refused):
                takers.append(name)
            refused = left
        return [] if refused else takers


def _declined(backend: Backend, node: Node) -> str | None:
    """The runtime itself makes the step for a node that has bodies, and any backend on the host can hold that."""
    if isinstance(node.op, ops.Nested):
        return None if backend.device == HOST else "branches and loops run on the host"
    return backend.decline(node)


def _unlowered(graph: Graph) -> Iterator[Node]:
    """At any depth, without those that may yet be lowered once the inputs have shapes."""
    for node in needed(graph.nodes, graph.outputs):
        if isinstance(node.op, ops.Foreign) and node.op.lower_again is None:
            yield node
        for body in node.op.bodies:
            yield from _unlowered(body)
