"""The one way to change a graph: copy it node by node, letting rules replace each node as it comes."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from workbench.errors import ModelError
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Graph, Node, Op, Value, needed
from workbench.tensors.types import INT64, fits


@dataclass(frozen=True)
class Declined:
    """Why a rule that nearly applied did not, in words for the user."""

    reason: str


Replacement: TypeAlias = Value | Sequence[Value] | Declined | None
RuleFunction: TypeAlias = Callable[["Rewriter", Node], Replacement]


@dataclass(frozen=True)
class Rule:
    """`apply` sees a node whose inputs are already in the new graph, and returns what replaces its outputs."""

    ops: tuple[type[Op], ...]
    apply: RuleFunction


def rule(*ops: type[Op]) -> Callable[[RuleFunction], Rule]:
    """Make a function a rule for nodes of these operators."""
    return lambda function: Rule(ops, function)


def rewrite(
    graph: Graph, rules: Sequence[Rule], *, inputs: Mapping[Value, Value] | None = None, retype: bool = False
) -> Graph:
    """A copy of `graph` with the first rule that applies used on each node, and unused nodes gone.

    `inputs` replaces some of the graph's inputs by more specific ones; a replacement that is constant stays among the
    inputs, unread. Rules must keep each value's type unless `retype` is set.
    """
    return Rewriter(graph, rules, inputs or {}, retype).finish()


class Rewriter(GraphBuilder):
    """The builder that rules use. It counts the readers of each new value, and so sees which nodes a rule absorbed."""

    def __init__(self, graph: Graph, rules: Sequence[Rule], inputs: Mapping[Value, Value], retype: bool) -> None:
        super().__init__()
        self._old = graph
        self._rules = rules
        self._retype = retype
        self._rules_by_op: dict[type[Op], list[Rule]] = {}
        self._old_uses = Counter([*(value for node in graph.nodes for value in node.inputs), *graph.outputs])
        self._uses: Counter[Value] = Counter()
        self._sizes: dict[Hashable, Sequence[Value]] = {}
        self._new: dict[Value, Value] = {}
        for value in graph.inputs:
            self._map(value, inputs.get(value, value))

    def is_shared(self, value: Value) -> bool:
        """Whether more than one node reads `value`, counting the graph's outputs as readers."""
        return self.reader_count(value) > 1

    def reader_count(self, value: Value) -> int:
        return self._uses[value]

    def finish(self) -> Graph:
        old = self._old
        for node in old.nodes:
            try:
                self._copy(node)
            except ModelError as problem:
                raise ModelError(f"node {' + '.join(map(repr, node.origin))} ({node.op.name}): {problem}") from problem
        inputs, outputs = (tuple(self._new.get(value, value) for value in side) for side in (old.inputs, old.outputs))
        return Graph(needed(self.nodes, outputs), inputs, outputs, old.output_names, folded=old.folded | self.folded)

    def _copy(self, old: Node) -> None:
        node = Node(old.op, tuple([self._new.get(x, x) for x in old.inputs]), old.outputs, old.origin, old.notes)
        self.origin, first = node.origin, len(self.nodes)
        results = self._replace(node)
        if results is None and all(map(_is_alike, node.inputs, old.inputs)):
            self._keep_as_it_is(node, old)
            return
        replaced = results is not None
        results = results or self._infer_anew(node)
        for before, after in zip(old.outputs, results, strict=True):
            self._map(before, after)
        absorbed = self._release(node.inputs)
        if replaced:
            _credit(self.nodes[first:], [*reversed(absorbed), node])

    def _replace(self, node: Node) -> Sequence[Value] | None:
        kind = type(node.op)
        if kind not in self._rules_by_op:
            self._rules_by_op[kind] = [each for each in self._rules if issubclass(kind, each.ops)]
        for each in self._rules_by_op[kind]:
            result = each.apply(self, node)
            if isinstance(result, Declined):
                node.notes = tuple(dict.fromkeys([*node.notes, result.reason]))
            elif result is not None:
                results = [result] if isinstance(result, Value) else result
                if not self._retype and not all(map(_keeps_type, node.outputs, results)):
                    raise TypeError(f"rule {each.apply.__name__} turned {node.outputs} into {results}")
                return results
        return None

    def _keep_as_it_is(self, node: Node, old: Node) -> None:
        """There is nothing new to infer or fold, and each input keeps its number of readers."""
        node.outputs = tuple([Value(value.type, node, name=value.name) for value in old.outputs])
        self.nodes.append(node)
        for before, after in zip(old.outputs, node.outputs, strict=True):
            self._new[before] = after
            self._uses[after] = self._old_uses[before]

    def _infer_anew(self, node: Node) -> Sequence[Value]:
        if all(map(_is_list_of_sizes, node.inputs)) and node.op.foldable:
            return self._fold_sizes(node)
        results = self.add_many(node.op, *node.inputs)
        if results[0].producer is not None and results[0].producer.op is node.op:
            results[0].producer.notes = node.notes
        return results

    def _fold_sizes(self, node: Node) -> Sequence[Value]:
        """Each block of a model does the same arithmetic on its sizes, so that is worked out once."""
        key = (node.op, *(x.constant and x.constant.key for x in node.inputs))
        if key not in self._sizes:
            self._sizes[key] = self.add_many(node.op, *node.inputs)
        self.folded.update(node.origin)
        return self._sizes[key]

    def _append(self, node: Node) -> None:
        self.nodes.append(node)
        for value in node.inputs:
            self._uses[value] += 1

    def _map(self, old: Value, new: Value) -> None:
        self._new[old] = new
        self._uses[new] += self._old_uses[old]
        if new.producer is not None and not new.name:
            new.name = old.name

    def _release(self, values: Iterable[Value]) -> list[Node]:
        """Take one reader from each value, and return the nodes that nothing needs any more, last first."""
        pending = list(values)
        dead = []
        while pending:
            value = pending.pop()
            self._uses[value] -= 1
            if value.producer is not None and not any(map(self._uses.__getitem__, value.producer.outputs)):
                dead.append(value.producer)
                pending.extend(value.producer.inputs)
        return dead


def _is_alike(a: Value, b: Value) -> bool:
    return a.constant is b.constant and (a.type is b.type or a.type == b.type)


def _is_list_of_sizes(x: Value) -> bool:
    return x.constant is not None and x.dtype == INT64 and x.rank <= 1


def _keeps_type(old: Value, new: Value) -> bool:
    return old.dtype == new.dtype and (not new.type.is_static or fits(new.sizes, old.shape))


def _credit(added: Sequence[Node], replaced: Sequence[Node]) -> None:
    """Give new nodes the origins of those they replace.

    Arithmetic inherits from arithmetic and rearranging from rearranging. Otherwise a transpose that moves down the
    graph would spread its origin to every node that it passes.
    """
    for node in added:
        alike = [name for old in replaced if old.op.rearranges == node.op.rearranges for name in old.origin]
        node.origin = tuple(dict.fromkeys(alike)) or node.origin
