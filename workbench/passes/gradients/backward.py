"""The pass: walk a graph from its end, and add the nodes that carry a gradient back through each node."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

import numpy as np

from workbench import ops
from workbench.errors import UnsupportedError
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Graph, Node, Value, needed
from workbench.passes.gradients.table import Rule, Site, rules_of
from workbench.passes.gradients.terms import Term
from workbench.tensors.types import FLOAT32, INT64, DType, TensorType, is_float
from workbench.wording import some

# What is computed for each asked tensor, from its real values and its gradient.
Report: TypeAlias = Callable[[Term, Term], Sequence[Term]]

NOTE = "computes a gradient"

_SQUASHES = (ops.Softmax, ops.LogSoftmax, ops.Sigmoid)
_CONVERSIONS = (ops.Cast, ops.Quantize, ops.Dequantize)
_PICKS = (ops.Slice, ops.Split, ops.Gather, ops.GatherElements, ops.GatherND, ops.TopK, ops.ReduceMax, ops.Where)
_COPIES = (ops.Concat, ops.Expand, ops.Tile, ops.Pad, ops.Resize)


def gradient_alone(x: Term, gradient: Term) -> Sequence[Term]:
    return [gradient]


def differentiate(graph: Graph, scores: int, report: Report = gradient_alone, *, of_logits: bool = False) -> Graph:
    """The gradient of a specialised graph's first `scores` outputs, with respect to each of its other outputs.

    The new graph has one more input for each score: its *seed*, which weighs its elements. So one plan serves every
    element. Its outputs are the scores, and then the report on each of the others. A quantized tensor counts as the
    real numbers that it stands for. With `of_logits`, a Softmax or a Sigmoid that ends the graph is left out.

    Raises `UnsupportedError`, which names them all, if there are nodes on the way that have no rule.
    """
    results = graph.outputs[:scores]
    asked = graph.outputs[scores:]
    backward = _Backward(graph, np.dtype(np.float64) if results[0].dtype == np.float64 else FLOAT32)
    names = graph.output_names
    seeds = [
        Value(TensorType(backward.dtype, y.shape), name=f"seed of {name}")
        for name, y in zip(names, results, strict=False)
    ]
    for y, seed in zip(results, seeds, strict=True):
        backward.start(y, seed)
    backward.carry(_varying(graph, asked), _endings(results) if of_logits else set())

    outputs = list(results)
    output_names = list(names[:scores])
    for name, x in zip(names[scores:], asked, strict=True):
        for at, term in enumerate(report(*backward.finish(x))):
            outputs.append(term.value)
            output_names.append(f"gradient of {name}" + "'" * at)
    for node in backward.builder.nodes:
        node.notes = (NOTE,)
    nodes = needed([*graph.nodes, *backward.builder.nodes], outputs)
    return Graph(nodes, (*graph.inputs, *seeds), tuple(outputs), tuple(output_names), folded=graph.folded)


class _Backward:
    """The gradients so far. That of an integer tensor is per step, until `finish` turns it into real units."""

    def __init__(self, graph: Graph, dtype: DType) -> None:
        self.builder = GraphBuilder()
        self.dtype = dtype
        self._graph = graph
        self._gradients: dict[Value, Term] = {}
        self._reals: dict[Value, Term] = {}
        self._weights: set[Value] = set()  # those that nodes compute from constants, as they do quantized weights
        for node in graph.nodes:
            if not isinstance(node.op, ops.Foreign) and all(x.constant or x in self._weights for x in node.inputs):
                self._weights.update(node.outputs)

    def start(self, y: Value, seed: Value) -> None:
        self._credit(y)
        g = Term(self.builder, seed)
        self._add(y, g * self._scale(y) if y.type.quant else g)

    def carry(self, varying: set[Value], skipped: set[Node]) -> None:
        """Take the gradients back to all of `varying`. They pass through the `skipped` nodes unchanged."""
        lacking: dict[str, list[str]] = {}
        for node in reversed(self._graph.nodes):
            if varying.isdisjoint(node.inputs) or not any(y in varying and y in self._gradients for y in node.outputs):
                continue
            self.builder.origin = node.origin
            try:
                self._through(node, varying, {0: _unchanged} if node in skipped else rules_of(node))
            except UnsupportedError as problem:
                lacking.setdefault(f"{node.op.name} ({problem})", []).extend(node.origin)
                for x in varying.intersection(node.inputs):  # go on, to find the others
                    self._gradients[x] = Term(self.builder, Value(TensorType(self.dtype, x.shape)))
        if lacking:
            lines = (f"  {what}: {some(list(dict.fromkeys(reversed(names))))}" for what, names in lacking.items())
            raise UnsupportedError("\n".join(["a gradient cannot pass through these nodes:", *lines]))

    def finish(self, x: Value) -> tuple[Term, Term]:
        """The real numbers that `x` stands for, and their gradient."""
        self._credit(x)
        g = self._gradient(x)
        if x.type.quant is None:
            return self._real(x), g
        return self._real(self.builder.add(ops.Dequantize(x.type.quant), x)), g / self._scale(x)

    def _through(self, node: Node, varying: set[Value], rules: dict[int, Rule] | None) -> None:
        if rules is None:
            raise UnsupportedError("it has no rule")
        gradients = [self._gradient(y) for y in node.outputs]
        for at, rule in rules.items():
            x = node.inputs[at]
            if x in varying:
                self._add(x, _fitted(rule(Site(node, at, gradients, self._real)), Term(self.builder, x)))

    def _add(self, x: Value, g: Term) -> None:
        self._gradients[x] = self._gradients[x] + g if x in self._gradients else g

    def _gradient(self, x: Value) -> Term:
        if x in self._gradients:
            return self._gradients[x]
        return Term(self.builder, self.builder.constant(0, self.dtype)).zeros(Term(self.builder, x))

    def _real(self, x: Value) -> Term:
        if x not in self._reals:
            term = Term(self.builder, self._folded(x))
            self._reals[x] = term if x.dtype == self.dtype else term.then(ops.Cast(self.dtype))
        return self._reals[x]

    def _folded(self, x: Value) -> Value:
        """Weights as a constant, so that a backend can pack them."""
        node = x.producer
        if node is None or x not in self._weights:
            return x
        return self.builder.fold(node.op, [self._folded(each) for each in node.inputs])[node.outputs.index(x)]

    def _scale(self, x: Value) -> Value:
        assert x.type.quant
        return self.builder.constant(x.type.quant.arrays(x.rank)[0], self.dtype)

    def _credit(self, x: Value) -> None:
        """New nodes count as the work of the node that makes `x`, or of the first that reads it."""
        nodes = [x.producer] if x.producer else self._graph.readers.get(x, [])
        self.builder.origin = nodes[0].origin if nodes else ()


def _varying(graph: Graph, asked: Iterable[Value]) -> set[Value]:
    """The values that may change smoothly with the asked ones. Flags and indices, which are int64, do not."""
    varying = set(asked)
    for node in graph.nodes:
        rules = rules_of(node)
        if not varying.isdisjoint(node.inputs if rules is None else [node.inputs[at] for at in rules]):
            varying.update(y for y in node.outputs if y.dtype not in (bool, INT64))
    return varying


def _endings(results: Iterable[Value]) -> set[Node]:
    """The nodes that squash logits into scores, and the quantizers around them, which would saturate a sure score."""
    found = set()
    seen = set()
    pending = [(y, False) for y in results]
    while pending:
        value, is_squashed = entry = pending.pop()
        node = value.producer
        if node is None or entry in seen:
            continue
        seen.add(entry)
        squashes = isinstance(node.op, _SQUASHES) and not is_squashed
        if squashes or isinstance(node.op, ops.Quantize):
            found.add(node)
        if squashes or node.op.rearranges or isinstance(node.op, _CONVERSIONS + _PICKS + _COPIES):
            numbers = (x for x in node.inputs if is_float(x.dtype) or x is node.inputs[0])
            pending.extend((x, is_squashed or squashes) for x in numbers)
    return found


def _unchanged(s: Site) -> Term:
    return s.g / s.g.constant(s.op.quant.arrays(s.g.rank)[0]) if isinstance(s.op, ops.Quantize) else s.g


def _fitted(g: Term, x: Term) -> Term:
    """`g` in the shape of `x`: summed where `x` was broadcast, and repeated where `g` has a size of 1."""
    g = g.sum(range(g.rank - x.rank), keepdims=False)
    sizes = zip(reversed(g.value.dims), reversed(x.value.dims), strict=False)
    g = g.sum(g.rank - at for at, (size, wanted) in enumerate(sizes, 1) if wanted == 1 != size)
    if g.value.shape == x.value.shape:
        return g
    g = g.then(ops.Expand(), x.shape)
    return g.reshape(x.shape) if x.value.type.is_static and not g.value.type.is_static else g
