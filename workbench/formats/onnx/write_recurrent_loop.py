"""An LSTM or an RNN that ONNX's own cannot stand for, as a loop over time.

Those are the ones with a projection, a layer norm, a bounded cell or a rounded state, which come from TFLite or from a
quantizer. The formulas are those of `ops/recurrent.py`.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from workbench import ops
from workbench.formats.control import loop
from workbench.formats.decompositions.recurrent import rounded_to_bytes
from workbench.formats.decompositions.stacking import stack
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Node, Value
from workbench.ops.recurrent import NORM_EPSILON, GateFunction
from workbench.passes.gradients.terms import Term
from workbench.tensors.types import INT64

_FORMULAS: dict[str, Callable[[Term, float, float], Term]] = {
    "Sigmoid": lambda x, alpha, beta: x.then(ops.Sigmoid()),
    "Tanh": lambda x, alpha, beta: x.then(ops.Tanh()),
    "Relu": lambda x, alpha, beta: x.then(ops.Relu()),
    "Softplus": lambda x, alpha, beta: x.then(ops.Softplus()),
    "Softsign": lambda x, alpha, beta: x / (1 + x.then(ops.Abs())),
    "Elu": lambda x, alpha, beta: x.then(ops.Elu(alpha)),
    "LeakyRelu": lambda x, alpha, beta: x.then(ops.LeakyRelu(alpha)),
    "ThresholdedRelu": lambda x, alpha, beta: x.where(x > alpha),
    "Affine": lambda x, alpha, beta: alpha * x + beta,
    "HardSigmoid": lambda x, alpha, beta: x.then(ops.HardSigmoid(alpha, beta)),
    "ScaledTanh": lambda x, alpha, beta: alpha * (beta * x).then(ops.Tanh()),
    "Clip": lambda x, alpha, beta: x.then(ops.Clip(alpha, beta)),
}
_BACKWARD = ([-1], [-np.iinfo(INT64).max], [0], [-1])  # a slice that turns the first axis round


def as_loops(b: GraphBuilder, node: Node) -> list[Value]:
    """The results of an LSTM or an RNN, from one loop for each direction."""
    assert isinstance(node.op, ops.Recurrent)
    directions = [_one_direction(b, node, node.op, way) for way in range(node.op.directions)]
    hidden_states, *last_states = zip(*directions, strict=True)
    return [stack(b, hidden_states, 1), *(stack(b, parts, 0) for parts in last_states)]


def _one_direction(b: GraphBuilder, node: Node, op: ops.Recurrent, way: int) -> list[Value]:
    given = {"weights": node.inputs[1], **op.named(node.inputs[2:])}
    lengths = given.pop("lengths", None)
    tensors = {name: b.add(ops.Gather(), x, np.array(way)) for name, x in given.items()}
    for name in "weights", "projection":
        if name in tensors:
            tensors[name] = b.add(ops.Transpose((1, 0)), tensors[name])
    cell = _Cell(op, op.functions(way), tensors)
    shares = Term(b, node.inputs[0])
    if op.directions > 1:
        shares = shares.slice(2, way * op.gates * op.size, (way + 1) * op.gates * op.size)
    steps = b.add(ops.Reshape(), shares.length(0).value, [])

    def zeros(width: Term) -> Value:
        return shares.constant(0).then(ops.Expand(), shares.length(1).then(ops.Concat(0), width)).value

    widths = {"hidden": Term(b, node.inputs[1]).length(2), "cell": shares.constant([op.size], np.int64)}
    first = [tensors.get(name) or zeros(widths[name]) for name in op.states]

    def body(inner: GraphBuilder, turn: Value, states: Sequence[Value]) -> list[Value]:
        time = Term(inner, steps) - 1 - turn if op.goes_backward(way) else Term(inner, turn)
        before = [Term(inner, state) for state in states]
        after = cell.advance(Term(inner, shares.value).then(ops.Gather(), time), before)
        result = after[0]
        if lengths is not None:
            live = time < Term(inner, lengths).then(ops.Cast(INT64)).reshape([-1, 1])
            result = result.where(live)
            after = [new.where(live, old) for new, old in zip(after, before, strict=True)]
        return [inner.constant(True), *(state.value for state in after), result.value]

    *last, results = loop(b, steps, None, first, body)
    return [b.add(ops.Slice(), results, *_BACKWARD) if op.goes_backward(way) else results, *last]


@dataclass(frozen=True)
class _Cell:
    """One direction. Its `tensors` have no axis for that, and those that are matrices are transposed."""

    op: ops.Recurrent
    functions: Sequence[GateFunction]
    tensors: Mapping[str, Value]

    def advance(self, shares: Term, states: Sequence[Term]) -> list[Term]:
        sums = shares + self._product(states[0], "weights")
        if isinstance(self.op, ops.LSTM):
            return self._lstm(self.op, sums, states[1])
        return [self._activated(0, _bounded(sums, -self.op.clip, self.op.clip))]

    def _lstm(self, op: ops.LSTM, sums: Term, memory: Term) -> list[Term]:
        admit = self._activated(0, self._before_activation(sums, 0, memory))
        forget = 1 - admit if op.coupled else self._activated(0, self._before_activation(sums, 2, memory))
        memory = forget * memory + admit * self._activated(1, self._before_activation(sums, 3, None))
        memory = _bounded(memory, -op.cell_clip, op.cell_clip)
        hidden = self._activated(0, self._before_activation(sums, 1, memory)) * self._activated(2, memory)
        if "projection" in self.tensors:
            hidden = self._product(hidden, "projection")
            if "projection_bias" in self.tensors:
                hidden += self.tensors["projection_bias"]
        hidden = _bounded(hidden, *op.hidden_range)
        if op.hidden_step:
            hidden = (hidden / op.hidden_step).then(ops.Round()) * op.hidden_step
        return [hidden, memory]

    def _before_activation(self, sums: Term, gate: int, seen: Term | None) -> Term:
        own = (gate * self.op.size, (gate + 1) * self.op.size)

        def part(name: str) -> Term:
            return Term(sums.builder, self.tensors[name]).slice(0, *own)

        x = sums.slice(1, *own)
        if seen is not None and "peepholes" in self.tensors:
            x += part("peepholes") * seen
        if "norm_scale" in self.tensors:
            x = x.then(ops.Normalize(1, NORM_EPSILON)) * part("norm_scale") + part("norm_bias")
        return _bounded(x, -self.op.clip, self.op.clip)

    def _activated(self, index: int, x: Term) -> Term:
        name, alpha, beta = self.functions[index]
        return _FORMULAS[name](x, alpha, beta)

    def _product(self, rows: Term, matrix: str) -> Term:
        rounded = rounded_to_bytes(rows.builder, rows.value, self.op.rounding, [1])
        return rows.call(ops.MatMul(), rounded, self.tensors[matrix])


def _bounded(x: Term, low: float, high: float) -> Term:
    return x.then(ops.Clip(low, high)) if math.isfinite(low) or math.isfinite(high) else x
