"""Sets apart the nodes whose sizes depend on the data, so that each group can be planned once a run has its sizes.

Some nodes *find* a size as they run: NonZero, non-maximum suppression, a loop, a slice at a computed place. Kernels
need sizes, so the nodes after those *wait*. Waiting nodes are gathered into `Deferred` groups, each as large as it can
be while its inputs alone settle all its sizes.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from workbench import ops
from workbench.graph.bodies import enclosed, free_values
from workbench.graph.constant import SMALL
from workbench.graph.graph import Graph, Node, Value
from workbench.passes.patterns import made_by
from workbench.tensors.types import BOOL, is_float

_FIND_SIZES = (ops.NonZero, ops.NonMaxSuppression, ops.Foreign, ops.Nested, ops.SequenceOp)
_MOST_SIZES = 64  # numbers in a value that counts as a list of sizes
# These only move or choose numbers, or round them in the one way that IEEE 754 allows.
_EXACT = (
    *(ops.Shape, ops.Concat, ops.Split, ops.Slice, ops.Gather, ops.Expand, ops.Tile, ops.Pad, ops.Cast),
    *(ops.Where, ops.Floor, ops.Ceil, ops.Abs, ops.Neg, ops.Min, ops.Max, ops.ReduceMin, ops.ReduceMax),
    *(ops.Add, ops.Sub, ops.Mul, ops.Div, ops.GatherElements, ops.GatherND, ops.TopK),
)


def defer_open_sizes(graph: Graph) -> Graph:
    """The graph with each group of waiting nodes as one node."""
    if not any(map(_has_open_sizes, graph.nodes)):
        return graph
    stages = _Stages(graph)
    by_stage = defaultdict(list)
    for node in graph.nodes:
        by_stage[stages.of[node]].append(node)
    nodes = []
    for stage, members in sorted(by_stage.items()):
        nodes += [stages.deferred(group) for group in _connected(members)] if _waits(stage) else members
    whole = enclosed(nodes, graph.inputs, graph.outputs, folded=graph.folded)
    return replace(whole, output_names=graph.output_names)


def _waits(stage: int) -> bool:
    return stage % 2 == 1


class _Stages:
    """Gives each node its earliest stage. Those that wait have odd stages, and all others even ones."""

    def __init__(self, graph: Graph) -> None:
        self.of: dict[Node, int] = {}
        self._graph = graph
        self._from_sizes: set[Value] = set()  # the values that become constants once sizes are known
        for node in graph.nodes:
            self.of[node] = self._stage(node)
            if self._computes_on_sizes(node):
                self._from_sizes.update(node.outputs)

    def deferred(self, group: Sequence[Node]) -> Node:
        graph = self._graph
        members = set(group)
        made = (y for node in group for y in node.outputs)
        outputs = tuple(y for y in made if y in graph.output_set or not members.issuperset(graph.readers[y]))
        # As an input, the seed of a large tensor is not spread into a large constant for each size.
        seeds = [node.inputs[0] for node in group if _spreads(node) and node.inputs[0].constant is not None]
        inputs = (*free_values(group), *dict.fromkeys(seeds))
        settings = {x for node in group for x in _settings(node)}
        deciding = tuple(at for at, x in enumerate(inputs) if x in settings or self._is_list_of_sizes(x))
        op = ops.Deferred(_body(group, inputs, outputs), deciding, exact=all(map(_is_exact, group)))
        return Node(op, inputs, outputs, tuple(dict.fromkeys(name for node in group for name in node.origin)))

    def _stage(self, node: Node) -> int:
        data_settings = [x for x in _settings(node) if x not in self._from_sizes]
        earliest = max((self._stage_of(x) for x in node.inputs), default=0)
        if self._finds_sizes(node, data_settings):
            waits = False
        elif _has_open_sizes(node):
            waits = True
            # A group is planned for the values of such settings, so an earlier stage has to compute them.
            earliest = max([earliest, *(self._stage_of(x) + 1 for x in data_settings)])
        else:  # a small node stays with the group that feeds it, so that the group can go on behind it
            waits = _waits(earliest) and all(x.type.size <= SMALL for x in (*node.inputs, *node.outputs))
        return earliest if _waits(earliest) == waits else earliest + 1

    def _stage_of(self, x: Value) -> int:
        return 0 if x.producer is None else self.of[x.producer]

    def _finds_sizes(self, node: Node, data_settings: Sequence[Value]) -> bool:
        if isinstance(node.op, _FIND_SIZES) or any(x.dtype.kind in "OSU" for x in (*node.inputs, *node.outputs)):
            return True
        if isinstance(node.op, ops.Slice | ops.Range) and data_settings:  # or `x[i : i + 1]` needs a plan for each i
            return True
        is_settled = all(x.type.is_static for x in node.inputs) and not _settings(node)
        return is_settled and _has_open_sizes(node)

    def _computes_on_sizes(self, node: Node) -> bool:
        if isinstance(node.op, ops.Shape):
            return True
        is_known = all(x.constant is not None or x in self._from_sizes for x in node.inputs)
        return is_known and node.op.foldable and not _spreads(node)

    def _is_list_of_sizes(self, x: Value) -> bool:
        if x not in self._from_sizes or x.producer is None:
            return False
        return isinstance(x.producer.op, ops.Shape) or (x.type.is_static and x.type.size <= _MOST_SIZES)


def _body(group: Sequence[Node], inputs: Sequence[Value], outputs: Sequence[Value]) -> Graph:
    """A constant among the inputs is an input only to the nodes that spread it."""
    stand_ins = {x: Value(x.type, name=x.name) for x in inputs if x.constant is not None}
    nodes = [
        replace(node, inputs=(stand_ins.get(node.inputs[0], node.inputs[0]), *node.inputs[1:]))
        if _spreads(node)
        else node
        for node in group
    ]
    return enclosed(nodes, [stand_ins.get(x, x) for x in inputs], outputs)


def _settings(node: Node) -> list[Value]:
    """The inputs whose values decide the result's shape, and are not constant."""
    return [x for at, x in enumerate(node.inputs) if at in node.op.shape_operands and x.constant is None]


def _has_open_sizes(node: Node) -> bool:
    return bool(_settings(node)) or not all(x.type.is_static for x in (*node.inputs, *node.outputs))


def _spreads(node: Node) -> bool:
    return isinstance(node.op, ops.Expand | ops.Tile) and not node.output.type.is_static


def _is_exact(node: Node) -> bool:
    """Whether every backend gives the very same bits."""
    op = node.op
    if not any(is_float(x.dtype) for x in (*node.inputs, *node.outputs)):
        return op.rearranges or isinstance(op, (*_EXACT, ops.Elementwise, ops.Range, ops.Reduce))
    if isinstance(op, ops.Add | ops.Sub) and any(made_by(x, ops.Mul) for x in node.inputs):
        return False  # a kernel may multiply and add with one rounding
    is_comparison = isinstance(op, ops.Elementwise) and node.output.dtype == BOOL
    return op.rearranges or is_comparison or isinstance(op, _EXACT)


def _connected(nodes: Sequence[Node]) -> Iterator[list[Node]]:
    """The nodes, in their order, in groups between which no value passes."""
    position = {node: at for at, node in enumerate(nodes)}
    neighbours = defaultdict(list)
    for node in nodes:
        for maker in (x.producer for x in node.inputs if x.producer in position):
            neighbours[node].append(maker)
            neighbours[maker].append(node)
    seen = set()
    for node in nodes:
        group = []
        waiting = [node]
        while waiting:
            if (each := waiting.pop()) not in seen:
                seen.add(each)
                group.append(each)
                waiting += neighbours[each]
        if group:
            yield sorted(group, key=position.__getitem__)
