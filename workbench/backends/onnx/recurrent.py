"""RNN, GRU and LSTM. Those of onnx.reference ignore sequence lengths, clipping and the choice of activations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np
from onnx.reference.op_run import OpRun

from workbench import ops
from workbench.tensors.types import Array

Activation: TypeAlias = Callable[[Array], Array]

# Each function, with the defaults of those that it takes of alpha and beta.
ACTIVATIONS: dict[str, tuple[Callable[..., Any], tuple[float, ...]]] = {
    "relu": (ops.Relu().evaluate, ()),
    "tanh": (np.tanh, ()),
    "sigmoid": (ops.Sigmoid().evaluate, ()),
    "softplus": (ops.Softplus().evaluate, ()),
    "softsign": (lambda x: x / (1 + np.abs(x)), ()),
    "elu": (lambda x, alpha: ops.Elu(alpha).evaluate(x), (1,)),
    "leakyrelu": (lambda x, alpha: ops.LeakyRelu(alpha).evaluate(x), (0.01,)),
    "thresholdedrelu": (lambda x, alpha: np.where(x > alpha, x, 0), (1,)),
    "affine": (lambda x, alpha, beta: alpha * x + beta, (1, 0)),
    "hardsigmoid": (lambda x, alpha, beta: ops.HardSigmoid(alpha, beta).evaluate(x), (0.2, 0.5)),
    "scaledtanh": (lambda x, alpha, beta: alpha * np.tanh(beta * x), (1, 1)),
}


@dataclass(frozen=True)
class _Cell:
    """What the steps of one direction share. The weights and the bias are those on the hidden state."""

    weights: Array
    bias: Array
    peepholes: Array | None
    activations: Sequence[Activation]
    limit: float

    def gate(self, index: int, x: Array) -> Array:
        return self.activations[index](np.clip(x, -self.limit, self.limit))


class _Recurrent(OpRun):
    """Tensors have time, then the direction, then the batch; with `layout` the batch comes first."""

    default_activations: ClassVar[tuple[str, ...]]
    state_count: ClassVar[int] = 1

    def advance(self, cell: _Cell, x: Array, state: Sequence[Array]) -> Sequence[Array]:
        """The next state, hidden part first, from the input's share of every gate."""
        raise NotImplementedError

    def _run(self, *inputs: Any, direction: str, layout: int = 0, **options: Any) -> tuple[Array, ...]:
        dtype = inputs[0].dtype
        wide = np.result_type(inputs[0].dtype, np.float32)
        (x, w, r) = inputs[:3]
        (bias, lengths, h, c, peepholes) = (*inputs[3:], *[None] * 5)[:5]
        if layout:
            x, h, c = x.swapaxes(0, 1), *(None if item is None else item.swapaxes(0, 1) for item in (h, c))
        (steps, batch, _) = x.shape
        (directions, gates, hidden) = r.shape
        bias = np.zeros((directions, 2 * gates), wide) if bias is None else bias.astype(wide)
        lengths = np.full(batch, steps) if lengths is None else lengths
        states = [np.zeros((directions, batch, hidden), wide) if item is None else item.astype(wide) for item in (h, c)]
        states = states[: self.state_count]
        y = np.zeros((steps, directions, batch, hidden), wide)
        for way, activations in enumerate(self._activations(directions, options)):
            own = None if peepholes is None else peepholes[way].astype(wide)
            cell = _Cell(r[way].T.astype(wide), bias[way, gates:], own, activations, options.get("clip") or np.inf)
            shares = x.astype(wide) @ w[way].T.astype(wide) + bias[way, :gates]
            for time in range(steps)[:: -1 if way or direction == "reverse" else 1]:
                live = time < lengths
                after = self.advance(cell, shares[time, live], [state[way, live] for state in states])
                for state, new in zip(states, after, strict=True):
                    state[way, live] = new
                y[time, way, live] = after[0]
        results = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)] if layout else [y, *states]
        return tuple(result.astype(dtype) for result in results[: len(self.onnx_node.output)])

    def _activations(self, directions: int, options: dict[str, Any]) -> list[list[Activation]]:
        """Those of each direction. Each takes the next alpha and the next beta, if it needs them."""
        supplies = [iter(options.get(name) or ()) for name in ("activation_alpha", "activation_beta")]

        def bound(name: str) -> Activation:
            function, defaults = ACTIVATIONS[name.lower()]
            numbers = [next(supply, default) for supply, default in zip(supplies, defaults, strict=False)]
            return lambda x: function(x, *numbers)

        each = len(self.default_activations)
        functions = [bound(name) for name in options.get("activations") or self.default_activations * directions]
        return [functions[way * each : (way + 1) * each] for way in range(directions)]


class RNN(_Recurrent):
    default_activations = ("tanh",)

    def advance(self, cell: _Cell, x: Array, state: Sequence[Array]) -> Sequence[Array]:
        return [cell.gate(0, x + state[0] @ cell.weights + cell.bias)]


class GRU(_Recurrent):
    default_activations = ("sigmoid", "tanh")
    linear_before_reset: int

    def advance(self, cell: _Cell, x: Array, state: Sequence[Array]) -> Sequence[Array]:
        (h,) = state
        cut = 2 * h.shape[1]
        update, reset = np.split(cell.gate(0, x[:, :cut] + h @ cell.weights[:, :cut] + cell.bias[:cut]), 2, 1)
        weights = cell.weights[:, cut:]
        bias = cell.bias[cut:]
        recalled = reset * (h @ weights + bias) if self.linear_before_reset else (reset * h) @ weights + bias
        return [(1 - update) * cell.gate(1, x[:, cut:] + recalled) + update * h]


class LSTM(_Recurrent):
    default_activations = ("sigmoid", "tanh", "tanh")
    state_count = 2
    input_forget: int

    def advance(self, cell: _Cell, x: Array, state: Sequence[Array]) -> Sequence[Array]:
        h, c = state
        admit, output, forget, candidate = np.split(x + h @ cell.weights + cell.bias, 4, 1)
        peep_admit, peep_output, peep_forget = (0, 0, 0) if cell.peepholes is None else cell.peepholes.reshape(3, -1)
        admit = cell.gate(0, admit + peep_admit * c)
        forget = 1 - admit if self.input_forget else cell.gate(0, forget + peep_forget * c)
        c = forget * c + admit * cell.gate(1, candidate)
        return [cell.gate(0, output + peep_output * c) * cell.activations[2](c), c]
