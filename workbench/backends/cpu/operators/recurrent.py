"""The steps for a recurrent layer. Its directions, and groups of the batch's sequences, are separate tasks."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from workbench import ops
from workbench.backends.builder import ceil_div, round_up
from workbench.backends.convolutions import POINTWISE, Weights
from workbench.backends.cpu import simd
from workbench.backends.cpu.encodings import REAL, Encoding
from workbench.backends.cpu.executor.launch import Launch, together
from workbench.backends.cpu.isa import FLOAT, L2_BYTES, VECTOR
from workbench.backends.cpu.jit.params import BoundKernel
from workbench.backends.cpu.kernels import recurrent as kernels
from workbench.backends.cpu.kernels.gemm import gemm
from workbench.backends.cpu.kernels.recurrent import CELL, HIDDEN, MIDDLE, SUMS, Function, Phase, State
from workbench.backends.cpu.operators.builder import CpuStepBuilder
from workbench.backends.cpu.operators.matmul import pack_in_a_step
from workbench.backends.cpu.operators.stages import prefetch_pace
from workbench.backends.cpu.packing import packed_weights
from workbench.backends.cpu.tiling.layers import GemmConv
from workbench.backends.memory import View
from workbench.backends.movement import in_order
from workbench.graph.constant import Constant
from workbench.graph.graph import Node, Op, Value
from workbench.ops.recurrent import LENGTH_COMPLAINT, NORM_EPSILON, SMALLEST_SPAN, GateFunction
from workbench.tensors.layout import CACHE_LINE
from workbench.tensors.types import FLOAT32, INT64, Array

MOST_ROWS = 24  # sequences in a task; with more, their rows would crowd the weights out of the cache
SHARED_MACS = 1 << 18  # with less work than this, waking another thread does not pay
# Ctrl-C is heard only between tasks, so a long sequence is cut into several steps. This much takes some milliseconds.
TASK_MACS = 1 << 28
TURN_MACS = 1 << 12  # what the gates of one sequence cost in one turn at the least, as so many multiplications
LONGEST_INTEGER_SUM = 2**31 // 255**2  # products; more could overflow

_LEVELS = {"none": 0, "symmetric": 254, "asymmetric": 255}
_IDENTITY = GateFunction("Affine", 1, 0)
_FUNCTIONS: dict[str, Callable[[float, float], dict[str, Any]]] = {
    "Sigmoid": lambda alpha, beta: {"function": Function.SIGMOID},
    "Tanh": lambda alpha, beta: {"function": Function.TANH, "beta": 1},
    "ScaledTanh": lambda alpha, beta: {"function": Function.TANH, "alpha": alpha, "beta": beta},
    "Relu": lambda alpha, beta: {"function": Function.LINE, "low": 0},
    "Clip": lambda alpha, beta: {"function": Function.LINE, "low": alpha, "high": beta},
    "Affine": lambda alpha, beta: {"function": Function.LINE, "alpha": alpha, "beta": beta},
    "HardSigmoid": lambda alpha, beta: {"function": Function.LINE, "alpha": alpha, "beta": beta, "low": 0, "high": 1},
    "LeakyRelu": lambda alpha, beta: {"function": Function.LEAKY, "alpha": alpha},
    "ThresholdedRelu": lambda alpha, beta: {"function": Function.THRESHOLD, "alpha": alpha},
    "Elu": lambda alpha, beta: {"function": Function.ELU, "alpha": alpha},
    "Softsign": lambda alpha, beta: {"function": Function.SOFTSIGN},
    "Softplus": lambda alpha, beta: {"function": Function.SOFTPLUS},
}


def decline(node: Node) -> str | None:
    if not isinstance(node.op, ops.Recurrent):
        return None
    if node.output.dtype != FLOAT32:
        return f"{node.op.name} has kernels for float32, not {node.output.dtype}"
    return None if node.output.type.size else "the sequence is empty"


def emit_recurrent(builder: CpuStepBuilder, nodes: Sequence[Node]) -> int:
    node = nodes[0]
    layer = _Layer(builder, node)
    directions = [_Direction(layer, way) for way in range(layer.op.directions)]
    macs = layer.op.macs(node)
    turn_macs = layer.task_rows * (macs // (layer.steps * layer.batch * len(directions)) + TURN_MACS)
    turns = max(TASK_MACS // turn_macs, 1)
    for first in range(0, layer.steps, turns):
        end = min(first + turns, layer.steps)
        launch = together([direction.launch(first, end) for direction in directions])
        launch = replace(launch, fault=layer.fault, complaint=LENGTH_COMPLAINT)
        builder.add(layer.op.name.lower(), launch, layer.results, [node])
        step = builder.steps[-1]
        step.macs = macs * (end - first) // layer.steps
        step.writes = (layer.results, *layer.last_states)
        step.reads = tuple(view for view in step.reads if all(view.buffer is not y.buffer for y in step.writes))
    return 1


class _Layer:
    """What the directions share: the tensors, and how the scratch memory is laid out."""

    def __init__(self, builder: CpuStepBuilder, node: Node) -> None:
        assert isinstance(node.op, ops.Recurrent)
        self.builder = builder
        self.node = node
        self.op = op = node.op
        self.steps, ways, self.batch, self.width = node.output.sizes
        memory = builder.memory

        self.shares = memory[node.inputs[0]]
        if self.shares.strides[2] != FLOAT:
            self.shares = in_order(builder, self.shares, None, [node])
        self.extras = op.named(node.inputs[2:])
        small = {name: x for name, x in self.extras.items() if name != "projection"}
        self.views = {name: in_order(builder, memory[x], None, [node]) for name, x in small.items()}
        self.fault = np.zeros(3, INT64) if "lengths" in small else None
        # The directions' results are usually put side by side next. In this order, that needs no copy.
        self.results = memory.place(node.output, None if node.output in memory.graph.output_set else (0, 2, 1, 3))
        self.last_states = [memory.place(y) for y in node.outputs[1:]]

        self.slot = round_up(max(op.size, self.width) * FLOAT, VECTOR)
        # An odd number of cache lines spreads the rows over the cache's sets.
        self.row_bytes = (ceil_div((SUMS + op.gates) * self.slot, CACHE_LINE) | 1) * CACHE_LINE
        threads = builder.threads if op.macs(node) >= SHARED_MACS else 1
        groups = round_up(ceil_div(self.batch, MOST_ROWS), ceil_div(threads, ways))
        self.task_rows = ceil_div(self.batch, groups)


class _Direction:
    def __init__(self, layer: _Layer, way: int) -> None:
        self.layer = layer
        self.way = way
        self.functions = layer.op.functions(way)
        self.weights = layer.node.inputs[1]
        match layer.op:
            case ops.LSTM() as op:
                self.phases = self._lstm(op)
            case ops.GRU() as op:
                self.phases = self._gru(op)
            case _:
                self.phases = self._rnn(layer.op)

    def launch(self, first_turn: int, end_turn: int) -> Launch:
        layer = self.layer
        op = layer.op
        states = []
        for name, slot, last in zip(op.states, (HIDDEN, CELL), layer.last_states, strict=False):
            after = self._own(last)
            before = after if first_turn else self._extra(name)
            states.append(State(slot=slot, count=last.shape[2], before=before, after=after))
        grid = {}
        if isinstance(op, ops.LSTM):
            grid = {"hidden_low": op.hidden_range[0], "hidden_high": op.hidden_range[1], "hidden_step": op.hidden_step}
        bound = kernels.recur(
            phases=self.phases,
            phase_count=len(self.phases),
            states=states,
            state_count=len(states),
            shares=layer.shares.sliced({2: slice(self.way * op.gates * op.size, None)}),
            shares_time=layer.shares.strides[0],
            shares_row=layer.shares.strides[1],
            results=layer.results.sliced({1: slice(self.way, None)}),
            results_time=layer.results.strides[0],
            results_row=layer.results.strides[2],
            width=layer.width,
            lengths=layer.views.get("lengths"),
            fault=layer.fault,
            steps=layer.steps,
            backward=op.goes_backward(self.way),
            first_turn=first_turn,
            end_turn=end_turn,
            batch=layer.batch,
            task_rows=layer.task_rows,
            slot=layer.slot,
            row_bytes=layer.row_bytes,
            levels=_LEVELS[op.rounding],
            symmetric=op.rounding == "symmetric",
            smallest_span=SMALLEST_SPAN,
            **grid,
        )
        return Launch(bound, ceil_div(layer.batch, layer.task_rows), layer.task_rows * layer.row_bytes)

    def _rnn(self, op: ops.Recurrent) -> list[Phase]:
        gates = [_gate(self.functions[0], op.size, clip=op.clip)]
        cell = kernels.hidden_from_sums(gates=gates, count=op.size, slot=self.layer.slot, adds_shares=True)
        return [self._phase(HIDDEN, self.weights, range(op.size), cell)]

    def _gru(self, op: ops.GRU) -> list[Phase]:
        gates = [_gate(function, op.size, clip=op.clip) for function in self.functions]
        shared = {"gates": gates, "count": op.size, "slot": self.layer.slot}
        if op.linear_before_reset:
            cell = kernels.gru_cell(opens=True, mixes=True, reset_bias=self._extra("reset_bias"), **shared)
            return [self._phase(HIDDEN, self.weights, range(3 * op.size), cell)]
        opening = kernels.gru_cell(opens=True, mixes=False, **shared)
        mixing = kernels.gru_cell(opens=False, mixes=True, **shared)
        return [
            self._phase(HIDDEN, self.weights, range(2 * op.size), opening),
            self._phase(MIDDLE, self.weights, range(2 * op.size, 3 * op.size), mixing),
        ]

    def _lstm(self, op: ops.LSTM) -> list[Phase]:
        layer = self.layer
        open_gate, squash_candidate, squash_memory = self.functions
        gates = []
        for index, function in enumerate([open_gate, open_gate, open_gate, squash_candidate]):
            norm = {name: self._extra(name, index * op.size) for name in ("norm_scale", "norm_bias")}
            peephole = self._extra("peepholes", index * op.size) if index < 3 else None
            gates.append(_gate(function, op.size, clip=op.clip, peephole=peephole, epsilon=NORM_EPSILON, **norm))
        projection = layer.extras.get("projection")
        cell = kernels.lstm_cell(
            gates=[*gates, _gate(squash_memory, op.size)],
            count=op.size,
            slot=layer.slot,
            coupled=op.coupled,
            cell_clip=op.cell_clip,
            result=MIDDLE if projection else HIDDEN,
        )
        phases = [self._phase(HIDDEN, self.weights, range(4 * op.size), cell)]
        if projection:
            ending = kernels.hidden_from_sums(
                gates=[_gate(_IDENTITY, layer.width)],
                count=layer.width,
                slot=layer.slot,
                bias=self._extra("projection_bias"),
                adds_shares=False,
            )
            phases.append(self._phase(MIDDLE, projection, range(layer.width), ending))
        return phases

    def _phase(self, source: int, weights: Value, filters: range, cell: BoundKernel) -> Phase:
        """Multiply the slot `source` by some `filters` of [directions, filters, length], and finish with `cell`."""
        layer = self.layer
        length = weights.sizes[2]
        steps = self._weight_steps(weights)
        reads = REAL if steps is None else Encoding(simd.INT16)
        product = GemmConv(length, (layer.task_rows, 1, len(filters)), POINTWISE, None, reads=reads)
        fits_cache = product.weight_bytes <= L2_BYTES // 2
        rows = np.arange(layer.task_rows) * layer.row_bytes
        microkernel = gemm(*product.tile, reads.kind)(
            sources=rows,
            targets=rows,
            runs=[0],
            run_count=1,
            run_length=product.length,
            pace=0 if fits_cache else prefetch_pace(product.tile, layer.task_rows, product.length * FLOAT),
        )
        return Phase(
            source=source,
            length=length,
            microkernel=microkernel,
            panels=self._panels(product, weights, steps, slice(filters.start, filters.stop)),
            panel_count=ceil_div(len(filters), product.channel_tile),
            panel_filters=product.channel_tile,
            panel_bytes=(1 + product.length) * product.channel_tile * FLOAT,
            filters=len(filters),
            weight_steps=None if steps is None else self._extra("weight_steps", filters.start),
            cell=cell,
        )

    def _weight_steps(self, weights: Value) -> Constant | None:
        """If the product by these weights can be one of integers, what each filter's integers count."""
        steps = self.layer.extras.get("weight_steps")
        if steps is None or weights is not self.weights or weights.constant is None or self.layer.op.rounding == "none":
            return None
        return steps.constant if weights.sizes[2] <= LONGEST_INTEGER_SUM else None

    def _panels(self, product: GemmConv, weights: Value, steps: Constant | None, filters: slice) -> View | None:
        builder = self.layer.builder
        constant = weights.constant
        way = self.way
        if constant is None:
            matrix = self._own(builder.memory[weights]).sliced({1: filters}).transposed((0, 2, 1))
            return pack_in_a_step(builder, matrix, product.channel_tile, [self.layer.node])

        def load() -> tuple[Array, Array]:
            matrix = constant.array()[way, filters]
            if steps is not None:
                unit = steps.array()[way, filters, None]
                matrix = np.rint(matrix / np.where(unit, unit, 1))
            return matrix[..., None, None], np.zeros(len(matrix), FLOAT32)

        key = ("recurrent", constant.key, steps and steps.key, way, filters.start, filters.stop)
        return packed_weights(replace(product, weights=Weights(key, load)), builder.memory)

    def _own(self, view: View) -> View:
        """This direction's part."""
        return view.sliced({0: slice(self.way, self.way + 1)})

    def _extra(self, name: str, start: int = 0) -> View | None:
        """This direction's part of an optional input, from `start` on."""
        view = self.layer.views.get(name)
        return None if view is None else self._own(view).sliced({1: slice(start, None)})


def _gate(function: GateFunction, count: int, **more: Any) -> BoundKernel:
    return kernels.gate(count=count, **_FUNCTIONS[function.name](function.alpha, function.beta), **more)


EMITTERS: dict[type[Op], Callable[[CpuStepBuilder, Sequence[Node]], int]] = {ops.Recurrent: emit_recurrent}
