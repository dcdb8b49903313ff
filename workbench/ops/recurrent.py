"""Recurrent layers: the part of an LSTM, a GRU or a plain RNN that must go through time, one step after another.

The input's share of the gates depends on no state, so a lowering computes it beforehand with one `MatMul`.
In the shapes here, T is time, B the batch, D the number of directions, G that of gates, and H the layer's `size`.
P is the size of the hidden state, which is H unless an LSTM projects it.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np

from workbench.errors import require
from workbench.graph.graph import Node, Op, Value
from workbench.ops.axes import agree, same_dtype
from workbench.tensors.types import Array, Shape, TensorType, is_float

__all__ = ["GRU", "LSTM", "RNN", "Recurrent"]

T = TypeVar("T")
Direction: TypeAlias = Literal["forward", "reverse", "bidirectional"]
Rounding: TypeAlias = Literal["none", "symmetric", "asymmetric"]

NORM_EPSILON = 1e-8
SMALLEST_SPAN = 1e-30  # keeps a row of zeros from dividing by zero when it is rounded
LENGTH_COMPLAINT = "a sequence's length is {}, but must be from 0 to {}"

_FORMULAS: dict[str, Callable[[Array, float, float], Any]] = {
    "Sigmoid": lambda x, alpha, beta: 1 / (1 + np.exp(-x)),
    "Tanh": lambda x, alpha, beta: np.tanh(x),
    "Relu": lambda x, alpha, beta: np.maximum(x, 0),
    "Softplus": lambda x, alpha, beta: np.logaddexp(x, 0),
    "Softsign": lambda x, alpha, beta: x / (1 + np.abs(x)),
    "Elu": lambda x, alpha, beta: np.where(x < 0, alpha * np.expm1(x), x),
    "LeakyRelu": lambda x, alpha, beta: np.where(x < 0, alpha * x, x),
    "ThresholdedRelu": lambda x, alpha, beta: np.where(x <= alpha, 0, x),
    "Affine": lambda x, alpha, beta: alpha * x + beta,
    "HardSigmoid": lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1),
    "ScaledTanh": lambda x, alpha, beta: alpha * np.tanh(beta * x),
    "Clip": lambda x, alpha, beta: np.clip(x, alpha, beta),
}


class GateFunction(NamedTuple):
    """The activation of a gate, by its name in ONNX. `Clip` is ours, and its bounds are `alpha` and `beta`."""

    name: str
    alpha: float = 0.0
    beta: float = 0.0

    def __call__(self, x: Array) -> Any:
        return _FORMULAS[self.name](x, self.alpha, self.beta)


SIGMOID = GateFunction("Sigmoid")
TANH = GateFunction("Tanh")
RELU = GateFunction("Relu")


class _Cell(NamedTuple):
    """What all the steps of one direction share."""

    weights: Array
    functions: Sequence[GateFunction]
    extras: Mapping[str, Array]


@dataclass(frozen=True)
class Recurrent(Op):
    """The inputs are the input's `shares` of the gates [T, B, D * G * H], the `weights` [D, G * H, P], and `extras`.

    The results are the hidden state after each step [T, D, B, P], and the last of each state.

    `extras` names the optional inputs that the node has. Any layer takes `lengths` (int32 [B]) and a first `hidden`
    state [D, B, P], which is zero otherwise. Past its length, a sequence keeps its state and gives zeros.
    `activations` has those of each direction in turn, or nothing for the usual ones. `clip` bounds what they are given.
    With `rounding`, each row is rounded to 8 bits over its own range before it is multiplied by weights. The extra
    `weight_steps` [D, G * H] changes no result. It promises that each filter is whole numbers within 255 of zero, times
    its step, so that a backend may multiply integers.
    """

    size: int
    direction: Direction = "forward"
    activations: tuple[GateFunction, ...] = ()
    clip: float = math.inf
    rounding: Rounding = "none"
    extras: tuple[str, ...] = ()

    gates: ClassVar[int]
    usual_activations: ClassVar[tuple[GateFunction, ...]]
    states: ClassVar[tuple[str, ...]] = ("hidden",)

    @property
    def directions(self) -> int:
        return 2 if self.direction == "bidirectional" else 1

    def goes_backward(self, way: int) -> bool:
        return way == 1 or self.direction == "reverse"

    def functions(self, way: int) -> tuple[GateFunction, ...]:
        """The activations of one direction."""
        each = len(self.usual_activations)
        return self.activations[way * each : (way + 1) * each] or self.usual_activations

    def named(self, extras: Sequence[T]) -> dict[str, T]:
        """The inputs that follow the weights, by name."""
        return dict(zip(self.extras, extras, strict=True))

    def infer(self, shares: Value, weights: Value, *extras: Value) -> tuple[TensorType, ...]:
        given = self.named(extras)
        ways = self.directions
        count = ways * len(self.usual_activations)
        require(self.size > 0, f"the hidden size cannot be {self.size}")
        require(len(self.activations) in (0, count), f"it needs {count} activations, not {len(self.activations)}")
        require(is_float(shares.dtype), f"it cannot compute in {shares.dtype}")
        same_dtype(shares, weights, *(x for name, x in given.items() if name != "lengths"))
        require("lengths" not in given or given["lengths"].dtype == np.int32, "the lengths must be int32")

        steps, batch, _ = _fitted(shares, (None, None, ways * self.gates * self.size), "input's share of the gates")
        width = None if "projection" in given else self.size
        width = _fitted(weights, (ways, self.gates * self.size, width), "recurrent weights")[2]
        for name, x in given.items():
            dims = _fitted(x, self._shapes(batch, width)[name], name.replace("_", " "))
            if name == "lengths":
                batch = dims[0]
        shapes = self._shapes(batch, width)
        results = [(steps, ways, batch, width), *(shapes[name] for name in self.states)]
        return tuple(TensorType(shares.dtype, shape) for shape in results)

    def evaluate(self, shares: Array, weights: Array, *extras: Array) -> tuple[Array, ...]:
        given = self.named(extras)
        steps, batch, _ = shares.shape
        width = weights.shape[2]
        lengths = given.pop("lengths", np.full(batch, steps))
        for length in lengths:
            if not 0 <= length <= steps:
                raise ValueError(LENGTH_COMPLAINT.format(length, steps))
        shapes: dict[str, Any] = self._shapes(batch, width)
        states = [given[name].copy() if name in given else np.zeros(shapes[name], shares.dtype) for name in self.states]
        y = np.zeros((steps, self.directions, batch, width), shares.dtype)
        for way, own_shares in enumerate(np.split(shares, self.directions, 2)):
            cell = _Cell(weights[way], self.functions(way), {name: x[way] for name, x in given.items()})
            for time in range(steps)[:: -1 if self.goes_backward(way) else 1]:
                live = time < lengths
                after = self._advance(cell, own_shares[time, live], [state[way, live] for state in states])
                for state, new in zip(states, after, strict=True):
                    state[way, live] = new
                y[time, way, live] = after[0]
        return y, *states

    def macs(self, node: Node) -> int:
        steps, batch, _ = node.inputs[0].sizes
        projection = self.named(node.inputs[2:]).get("projection")
        return steps * batch * (node.inputs[1].type.size + (projection.type.size if projection else 0))

    def _shapes(self, batch: int | None, width: int | None) -> dict[str, Shape]:
        """Those of the extras."""
        ways = self.directions
        return {"lengths": (batch,), "hidden": (ways, batch, width), "weight_steps": (ways, self.gates * self.size)}

    def _advance(self, cell: _Cell, shares: Array, states: Sequence[Array]) -> Sequence[Array]:
        """The states after one step."""
        raise NotImplementedError

    def _product(self, rows: Array, weights: Array) -> Any:
        return _rounded(rows, self.rounding) @ weights.T

    def _clipped(self, x: Array) -> Any:
        return np.clip(x, -self.clip, self.clip)


class RNN(Recurrent):
    gates = 1
    usual_activations = (TANH,)

    def _advance(self, cell: _Cell, shares: Array, states: Sequence[Array]) -> Sequence[Array]:
        return [cell.functions[0](self._clipped(shares + self._product(states[0], cell.weights)))]


@dataclass(frozen=True)
class GRU(Recurrent):
    """The gates are update, reset and candidate.

    The reset gate scales the hidden state, or with `linear_before_reset` that state's share of the candidate. The extra
    `reset_bias` [D, H] is then a part of that share.
    """

    linear_before_reset: bool = False

    gates = 3
    usual_activations = (SIGMOID, TANH)

    def _shapes(self, batch: int | None, width: int | None) -> dict[str, Shape]:
        return super()._shapes(batch, width) | {"reset_bias": (self.directions, self.size)}

    def _advance(self, cell: _Cell, shares: Array, states: Sequence[Array]) -> Sequence[Array]:
        (hidden,) = states
        open_gate, squash = cell.functions
        cut = 2 * self.size
        gates = open_gate(self._clipped(shares[:, :cut] + self._product(hidden, cell.weights[:cut])))
        update, reset = np.split(gates, 2, 1)
        if self.linear_before_reset:
            recalled = reset * (self._product(hidden, cell.weights[cut:]) + cell.extras.get("reset_bias", 0))
        else:
            recalled = self._product(reset * hidden, cell.weights[cut:])
        candidate = squash(self._clipped(shares[:, cut:] + recalled))
        return [(1 - update) * candidate + update * hidden]


@dataclass(frozen=True)
class LSTM(Recurrent):
    """The gates are input, output, forget and candidate. If they are `coupled`, forget is 1 - input.

    It takes more extras: a first `cell` state [D, B, H]; `peepholes` [D, 3 * H], through which the first three gates
    see the cell; `norm_scale` and `norm_bias` [D, 4 * H], for a layer norm in each gate; and a `projection` [D, P, H]
    of the hidden state, with its `projection_bias` [D, P].

    `cell_clip` bounds the cell. The hidden state is kept in `hidden_range`, and on multiples of any `hidden_step`.
    """

    coupled: bool = False
    cell_clip: float = math.inf
    hidden_range: tuple[float, float] = (-math.inf, math.inf)
    hidden_step: float = 0.0

    gates = 4
    usual_activations = (SIGMOID, TANH, TANH)
    states = ("hidden", "cell")

    def _shapes(self, batch: int | None, width: int | None) -> dict[str, Shape]:
        ways = self.directions
        return super()._shapes(batch, width) | {
            "cell": (ways, batch, self.size),
            "peepholes": (ways, 3 * self.size),
            "norm_scale": (ways, 4 * self.size),
            "norm_bias": (ways, 4 * self.size),
            "projection": (ways, width, self.size),
            "projection_bias": (ways, width),
        }

    def _advance(self, cell: _Cell, shares: Array, states: Sequence[Array]) -> Sequence[Array]:
        hidden, memory = states
        open_gate, squash_candidate, squash_memory = cell.functions
        extras = cell.extras
        sums = shares + self._product(hidden, cell.weights)

        def before_activation(gate: int, seen: Array | None) -> Any:
            own = slice(gate * self.size, (gate + 1) * self.size)
            x = sums[:, own]
            if seen is not None and "peepholes" in extras:
                x = x + extras["peepholes"][own] * seen
            if "norm_scale" in extras:
                x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + NORM_EPSILON)
                x = x * extras["norm_scale"][own] + extras["norm_bias"][own]
            return self._clipped(x)

        admit = open_gate(before_activation(0, memory))
        forget = 1 - admit if self.coupled else open_gate(before_activation(2, memory))
        memory = forget * memory + admit * squash_candidate(before_activation(3, None))
        memory = np.clip(memory, -self.cell_clip, self.cell_clip)
        hidden = open_gate(before_activation(1, memory)) * squash_memory(memory)
        if "projection" in extras:
            hidden = self._product(hidden, extras["projection"]) + extras.get("projection_bias", 0)
        hidden = np.clip(hidden, *self.hidden_range)
        if self.hidden_step:
            hidden = np.rint(hidden / self.hidden_step) * self.hidden_step
        return [hidden, memory]


def _fitted(x: Value, wanted: Shape, what: str) -> Shape:
    """The sizes that x has or must have. None in `wanted` is any size."""
    if x.shape is None:
        return wanted
    require(x.rank == len(wanted), f"the {what} must have {len(wanted)} axes, not be {x.type}")
    about = f"the sizes of the {what}, {x.type}, and those that the layer needs"
    return tuple(agree(pair, about) for pair in zip(x.dims, wanted, strict=True))


def _rounded(rows: Array, rounding: Rounding) -> Any:
    """Each row on 8-bit steps, of which one is zero."""
    if rounding == "none":
        return rows
    low = rows.min(1, keepdims=True, initial=0)
    high = rows.max(1, keepdims=True, initial=0)
    levels = 255
    if rounding == "symmetric":
        high = np.maximum(high, -low)
        low = -high
        levels = 254
    step = np.maximum(high - low, SMALLEST_SPAN) / levels
    first = np.rint(low / step)
    return np.clip(np.rint(rows / step), first, first + levels) * step
