"""Run the quantized graph beside the float one, and find the layers that must stay in float."""

from collections.abc import Sequence
from dataclasses import dataclass

from workbench import ops
from workbench.analysis.compare.distance import distances
from workbench.analysis.quantize.ranges import MACS_PER_PASS, Harm
from workbench.analysis.quantize.rounding import Rounding, is_product
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Graph, Node, Value
from workbench.passes.patterns import made_by, with_constant
from workbench.runtime.part import Part
from workbench.runtime.session import Session
from workbench.tensors.types import FLOAT32, Array

_DECODERS = (ops.Softmax, ops.LogSoftmax, ops.Sigmoid, ops.Exp, ops.Round, ops.Floor, ops.Foreign)
_PASSES_PER_RETURN = 4  # to take a tensor from integers to float and back, and to change its layout both ways


def with_raw_outputs(graph: Graph) -> Graph:
    """After the graph's own outputs, the tensors from which those are decoded.

    A softmax hides errors, and sorting blows them up, so choices go by what comes before. The first token of a
    transformer's features is listed by itself too: it is one row in hundreds, and often the only one that is used.
    """
    early: set[Value] = set()  # what a later product depends on
    for node in reversed(graph.nodes):
        if is_product(node) or not early.isdisjoint(node.outputs):
            early.update(node.inputs)
    learnt: set[Value] = set()  # what depends on a product
    decoded: set[Value] = set()
    raw: list[Value] = []
    for node in graph.nodes:
        if isinstance(node.op, ops.Shape) or not (is_product(node) or learnt.intersection(node.inputs)):
            continue
        learnt.update(node.outputs)
        decodes = isinstance(node.op, _DECODERS) or any(y.dtype != FLOAT32 for y in node.outputs)
        if (decodes and early.isdisjoint(node.outputs)) or decoded.intersection(node.inputs):
            decoded.update(node.outputs)
            raw += node.inputs
    raw = [y for y in dict.fromkeys([*raw, *graph.outputs]) if y in learnt and y not in decoded and y.dtype == FLOAT32]

    b = GraphBuilder()
    for y in list(filter(_holds_tokens, raw)):
        b.origin = ("first token",)
        raw.append(b.add(ops.Slice(), y, [0], [1], [1], [1]))
    names = (*graph.output_names, *(f"raw output {at}" for at in range(len(raw))))
    return Graph((*graph.nodes, *b.nodes), graph.inputs, (*graph.outputs, *raw), names)


def _holds_tokens(y: Value) -> bool:
    while pair := with_constant(made_by(y, ops.Add, ops.Mul)):
        y = pair[0]
    return made_by(y, ops.Normalize) is not None and y.shape is not None and y.rank == 3


@dataclass(frozen=True)
class Errors:
    """Of the worst output, and of the worst raw output."""

    output: float
    raw: float


class Check:
    """Compares graphs with a float one. All have their raw outputs after `own` outputs of the model."""

    def __init__(self, session: Session, graph: Graph, own: int, inputs: Sequence[Sequence[Array]]) -> None:
        self._session = session
        self._own = own
        self._inputs = inputs
        self._latest = Part(session, graph)
        self._expected = [self._latest(arrays) for arrays in inputs]
        self._numeric = [at for at, y in enumerate(graph.outputs) if not y.dtype.hasobject]

    def errors(self, graph: Graph) -> Errors:
        run = Part(self._session, graph)
        expected = ([outputs[at] for at in self._numeric] for outputs in self._expected)
        actual = ([outputs[at] for at in self._numeric] for outputs in map(run, self._inputs))
        errors = dict(zip(self._numeric, distances(expected, actual), strict=True))
        self._latest = run  # its packed weights live on, for the next graph to share
        own = [error for at, error in errors.items() if at < self._own]
        raw = [error for at, error in errors.items() if at >= self._own]
        return Errors(max(own or raw, default=0), max(raw or own, default=0))


def most_harmful(graph: Graph, rounding: Rounding, harm: Harm, share: float, bargain: float) -> set[Node]:
    """The nodes whose return to float takes the most harm away, for at most this share of the float model's time.

    Each must take away a share of the harm that is `bargain` times its share of the time. A tensor stops being rounded
    only if the node that makes it and all that read it are in float.
    """
    products = [node for node in graph.nodes if node in rounding.integer and is_product(node)]
    harms = {
        frozenset([node]): float(harm.of_weights(node, [harm.ranges[rounding.ranges[node.inputs[0]]]])[0])
        for node in products
    }
    for source in rounding.sources:
        sharing = [x for x, other in rounding.ranges.items() if other is source]
        nodes = {node for x in sharing for node in graph.readers[x] if node in rounding.integer}
        group = frozenset([*nodes, *filter(None, [rounding.results.get(source)])])
        harms[group] = harms.get(group, 0) + harm.of_tensor(source, harm.ranges[source])
    total = sum(harms.values())

    def time(node: Node) -> float:
        layer = harm.sensitivity.layers.get(node)
        size = sum(harm.sensitivity.tensors[x].size for x in node.inputs if x in harm.sensitivity.tensors)
        passes = 0 if isinstance(node.op, ops.MatMul) else _PASSES_PER_RETURN
        return (layer.macs if layer else 0) + passes * MACS_PER_PASS * size

    whole = max(sum(map(time, rounding.integer)), 1)
    times = {node: max(time(node), 1) / whole for node in rounding.integer}
    kept: set[Node] = set()
    while True:
        left = {group - kept: 0.0 for group in harms if group - kept}
        touching: dict[Node, list[frozenset[Node]]] = {}
        for group, amount in harms.items():
            if rest := group - kept:
                left[rest] += amount
        for group in left:
            touching.setdefault(next(iter(group)), []).append(group)
        room = share - sum(times[node] for node in kept)
        offers = []
        for group in left:
            gain = sum(left[other] for node in group for other in touching.get(node, ()) if other <= group)
            price = sum(times[node] for node in group)
            if price <= room and gain > total * max(bargain * price, 0.002):
                offers.append((gain / price, group))
        if not offers:
            return kept
        kept |= max(offers, key=lambda offer: offer[0])[1]
