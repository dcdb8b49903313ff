"""The loop over time of a recurrent layer, and the gates of its cells.

A task takes some sequences of the batch through time, in one direction. Each sequence has a *row* of scratch memory,
which holds its states and its gates in slots of whole vectors. A time step is one or two *phases*. A phase multiplies
one slot of every row by packed weights, with the GEMM microkernel, and then finishes each row with a cell's kernel.
"""

import math
from enum import IntEnum
from typing import Annotated, TypeAlias

from workbench.backends.cpu import simd
from workbench.backends.cpu.isa import FLOAT, LANES, VECTOR
from workbench.backends.cpu.jit.compiler import inline, kernel, record_type
from workbench.backends.cpu.jit.params import NULL, Address, Calls, FloatAddress, Int64Address, Params, TableOf
from workbench.backends.cpu.kernels.functions import exp, log, sigmoid, tanh
from workbench.backends.cpu.kernels.gemm import CALLS_GEMM
from workbench.backends.cpu.simd import INT16, INT32
from workbench.backends.cpu.simd.kinds import Tile


class Function(IntEnum):
    SIGMOID = 0
    TANH = 1  # alpha * tanh(beta * x)
    LINE = 2  # alpha * x + beta, kept between `low` and `high`
    LEAKY = 3
    THRESHOLD = 4
    ELU = 5
    SOFTSIGN = 6
    SOFTPLUS = 7


class GateParams(Params):
    count: int
    peephole: FloatAddress = NULL
    norm_scale: FloatAddress = NULL
    norm_bias: FloatAddress = NULL
    epsilon: float = 0
    clip: float = math.inf
    function: Function
    alpha: float = 1
    beta: float = 0
    low: float = -math.inf
    high: float = math.inf


@inline
def activated(p: GateParams, x: Tile) -> Tile:
    if p.function == Function.SIGMOID:
        return sigmoid(x)
    if p.function == Function.TANH:
        return tanh(x * p.beta) * p.alpha
    if p.function == Function.LINE:
        return simd.clamp(x * p.alpha + p.beta, p.low, p.high)
    if p.function == Function.LEAKY:
        return simd.if_negative(x, x * p.alpha, x)
    if p.function == Function.THRESHOLD:
        return simd.if_negative(p.alpha - x, x, simd.clamp(x, 0.0, 0.0))
    if p.function == Function.ELU:
        return simd.if_negative(x, (exp(x) - 1.0) * p.alpha, x)
    if p.function == Function.SOFTSIGN:
        return x / (simd.absolute(x) + 1.0)
    return simd.clamp(x, 0.0, math.inf) + log(exp(0.0 - simd.absolute(x)) + 1.0)


@inline
def normalize_gate(p: GateParams, slot: int) -> None:
    count = p.count
    total = simd.fill(0.0, 1, 1)
    for at in range(0, count, LANES):
        total += simd.first_lanes(simd.load(slot + at * FLOAT, 1), count - at)
    mean = simd.sum_lanes(total) / count
    squares = simd.fill(0.0, 1, 1)
    for at in range(0, count, LANES):
        deviation = simd.first_lanes(simd.load(slot + at * FLOAT, 1) - mean, count - at)
        squares += deviation * deviation
    factor = 1.0 / simd.sqrt(simd.sum_lanes(squares) / count + p.epsilon)
    for at in range(0, count, LANES):
        scale = simd.load_first(p.norm_scale + at * FLOAT, 1, count - at, 0.0)
        bias = simd.load_first(p.norm_bias + at * FLOAT, 1, count - at, 0.0)
        simd.store(slot + at * FLOAT, (simd.load(slot + at * FLOAT, 1) - mean) * factor * scale + bias)


@kernel
def gate(p: GateParams, target: int, source: int, shares: int, cell: int) -> None:
    """The activation of `source`, plus the `shares` unless they are 0, plus what the peephole sees of the `cell`."""
    count = p.count
    for at in range(0, count, LANES):
        x = simd.load(source + at * FLOAT, 1)
        if shares:
            x += simd.load_first(shares + at * FLOAT, 1, count - at, 0.0)
        if p.peephole:
            x += simd.load_first(p.peephole + at * FLOAT, 1, count - at, 0.0) * simd.load(cell + at * FLOAT, 1)
        simd.store(target + at * FLOAT, x)
    if p.norm_scale:
        normalize_gate(p, target)
    for slot in range(target, target + count * FLOAT, VECTOR):
        simd.store(slot, activated(p, simd.clamp(simd.load(slot, 1), -p.clip, p.clip)))


# The slots of a row. The sums of a product come last, and lie side by side with no padding between the gates.
HIDDEN, CELL, MIDDLE, ROUNDED, STEP, FIRST_GATE, SECOND_GATE, THIRD_GATE, SUMS = range(9)


class CellParams(Params):
    gates: Annotated[int, TableOf(Calls("target, source, shares, cell", GateParams))]
    count: int  # numbers in a gate
    slot: int  # bytes


CellKernel: TypeAlias = Annotated[int, Calls("row, shares")]


class HiddenParams(CellParams):
    bias: FloatAddress = NULL
    adds_shares: bool


@kernel
def hidden_from_sums(p: HiddenParams, row: int, shares: int) -> None:
    """The cell of a plain RNN, and the end of an LSTM's projection."""
    added = shares if p.adds_shares else p.bias
    simd.invoke(simd.read(p.gates, 0), (row + HIDDEN * p.slot, row + SUMS * p.slot, added, 0))


class LstmParams(CellParams):
    """The `gates` are input, output, forget and candidate, and then the activation of the cell."""

    coupled: bool
    cell_clip: float
    result: int  # the slot


@kernel
def lstm_cell(p: LstmParams, row: int, shares: int) -> None:
    size = p.count * FLOAT
    sums = row + SUMS * p.slot
    cell = row + CELL * p.slot
    admit = row + FIRST_GATE * p.slot
    forget = row + SECOND_GATE * p.slot
    candidate = row + THIRD_GATE * p.slot
    simd.invoke(simd.read(p.gates, 0), (admit, sums, shares, cell))
    if not p.coupled:
        simd.invoke(simd.read(p.gates, 2), (forget, sums + 2 * size, shares + 2 * size, cell))
    simd.invoke(simd.read(p.gates, 3), (candidate, sums + 3 * size, shares + 3 * size, cell))
    for at in range(0, size, VECTOR):
        admitted = simd.load(admit + at, 1)
        kept = 1.0 - admitted if p.coupled else simd.load(forget + at, 1)
        memory = kept * simd.load(cell + at, 1) + admitted * simd.load(candidate + at, 1)
        simd.store(cell + at, simd.clamp(memory, -p.cell_clip, p.cell_clip))

    emit = row + FIRST_GATE * p.slot
    squashed = row + SECOND_GATE * p.slot
    simd.invoke(simd.read(p.gates, 1), (emit, sums + size, shares + size, cell))
    simd.invoke(simd.read(p.gates, 4), (squashed, cell, 0, 0))
    result = row + p.result * p.slot
    for at in range(0, size, VECTOR):
        simd.store(result + at, simd.load(emit + at, 1) * simd.load(squashed + at, 1))


class GruParams(CellParams):
    """The `gates` are the activation of update and reset, and that of the candidate.

    With the reset before the product, one phase `opens` the gates and the next `mixes`. Otherwise one does both.
    """

    opens: bool
    mixes: bool
    reset_bias: FloatAddress = NULL


@kernel
def gru_cell(p: GruParams, row: int, shares: int) -> None:
    size = p.count * FLOAT
    sums = row + SUMS * p.slot
    hidden = row + HIDDEN * p.slot
    update = row + FIRST_GATE * p.slot
    reset = row + SECOND_GATE * p.slot
    candidate = row + THIRD_GATE * p.slot
    middle = row + MIDDLE * p.slot
    if p.opens:
        simd.invoke(simd.read(p.gates, 0), (update, sums, shares, 0))
        simd.invoke(simd.read(p.gates, 0), (reset, sums + size, shares + size, 0))
        recalled = sums + 2 * size if p.mixes else hidden
        for at in range(0, size, VECTOR):
            x = simd.load(recalled + at, 1)
            if p.reset_bias:
                x += simd.load_first(p.reset_bias + at, 1, (size - at) // FLOAT, 0.0)
            simd.store(middle + at, simd.load(reset + at, 1) * x)
    if p.mixes:
        simd.invoke(simd.read(p.gates, 1), (candidate, middle if p.opens else sums, shares + 2 * size, 0))
        for at in range(0, size, VECTOR):
            kept = simd.load(update + at, 1)
            simd.store(hidden + at, (1.0 - kept) * simd.load(candidate + at, 1) + kept * simd.load(hidden + at, 1))


class Phase(Params):
    """With `weight_steps`, the panels and the rounded rows hold int16, and the sums are scaled afterwards."""

    source: int  # the slot that is multiplied
    length: int
    microkernel: Annotated[int, CALLS_GEMM]
    panels: Address
    panel_count: int
    panel_filters: int
    panel_bytes: int
    filters: int
    weight_steps: FloatAddress = NULL
    cell: CellKernel


class State(Params):
    """A state of [batch, count] in one direction. It is read from `before`, or is zero, and is left in `after`."""

    slot: int
    count: int
    before: FloatAddress = NULL
    after: FloatAddress


class RecurParams(Params):
    """Takes the turns from `first_turn` up to `end_turn`. Going `backward`, turn 0 is the last time step."""

    phases: Annotated[int, TableOf(Phase)]
    phase_count: int
    states: Annotated[int, TableOf(State)]
    state_count: int
    shares: FloatAddress
    shares_time: int
    shares_row: int
    results: FloatAddress
    results_time: int
    results_row: int
    width: int  # numbers in the hidden state
    lengths: Address = NULL
    fault: Int64Address = NULL
    steps: int
    backward: bool
    first_turn: int
    end_turn: int
    batch: int
    task_rows: int
    slot: int
    row_bytes: int
    levels: int  # if it is not 0, a product's input is first rounded to so many steps, above its lowest
    symmetric: bool
    smallest_span: float
    hidden_low: float = -math.inf
    hidden_high: float = math.inf
    hidden_step: float = 0


PHASE = record_type(Phase)
PHASE_BYTES = Phase.size
STATE = record_type(State)
STATE_BYTES = State.size


@inline
def copy_numbers(target: int, source: int, count: int) -> None:
    for at in range(0, count, LANES):
        simd.store_first(target + at * FLOAT, simd.load_first(source + at * FLOAT, 1, count - at, 0.0), count - at)


@inline
def round_row(p: RecurParams, phase: Phase, row: int) -> None:
    source = row + phase.source * p.slot
    target = row + ROUNDED * p.slot
    count = phase.length
    high = simd.fill(0.0, 1, 1)
    depth = simd.fill(0.0, 1, 1)  # of the lowest number below zero
    for at in range(0, count, LANES):
        x = simd.first_lanes(simd.load(source + at * FLOAT, 1), count - at)
        high = simd.maximum(high, x)
        depth = simd.maximum(depth, 0.0 - x)
    high = simd.max_lanes(high)
    depth = simd.max_lanes(depth)
    if p.symmetric:
        high = simd.maximum(high, depth)
        depth = high
    step = simd.maximum(high + depth, p.smallest_span) / p.levels
    first = simd.nearest((0.0 - depth) / step)
    simd.store(row + STEP * p.slot, step)
    for at in range(0, count, LANES):
        x = simd.first_lanes(simd.load(source + at * FLOAT, 1), count - at)
        steps = simd.clamp(simd.nearest(x / step), first, first + p.levels)
        if phase.weight_steps:
            numbers = simd.if_negative(steps - math.inf, steps, 0.0)  # a NaN is no integer, and `step` passes it on
            simd.store_integers(target + at * 2, simd.truncated(numbers), INT16, LANES)
        else:
            simd.store(target + at * FLOAT, steps * step)


@inline
def scale_sums(p: RecurParams, phase: Phase, row: int) -> None:
    step = simd.load(row + STEP * p.slot, 1)
    for at in range(0, phase.filters, LANES):
        sums = row + SUMS * p.slot + at * FLOAT
        factors = simd.load_first(phase.weight_steps + at * FLOAT, 1, phase.filters - at, 0.0) * step
        simd.store(sums, simd.scaled(simd.bits_as(simd.load(sums, 1), INT32), factors))


@inline
def multiply_rows(p: RecurParams, phase: Phase, scratch: int, rows: int, turn: int) -> None:
    source = scratch + phase.source * p.slot
    if p.levels:
        for row in range(rows):
            round_row(p, phase, scratch + row * p.row_bytes)
        source = scratch + ROUNDED * p.slot
    # Every other turn goes through the panels backward. So it begins with those that are still in the cache.
    onward = -1 if turn % 2 else 1
    index = phase.panel_count - 1 if turn % 2 else 0
    for _ in range(phase.panel_count):
        first = index * phase.panel_filters
        panel = phase.panels + index * phase.panel_bytes
        sums = scratch + SUMS * p.slot + first * FLOAT
        ahead = panel + onward * phase.panel_bytes
        simd.invoke(phase.microkernel, (source, sums, 0, panel, rows, phase.filters - first, ahead))
        index += onward
    if phase.weight_steps:
        for row in range(rows):
            scale_sums(p, phase, scratch + row * p.row_bytes)


@inline
def length_of(p: RecurParams, sequence: int) -> int:
    return int(simd.numbers_at(p.lengths, INT32)[sequence]) if p.lengths else p.steps


@inline
def give_result(p: RecurParams, hidden: int, result: int, is_live: bool) -> None:
    width = p.width
    for at in range(0, width, LANES):
        x = simd.fill(0.0, 1, 1)
        if is_live:
            x = simd.clamp(simd.load(hidden + at * FLOAT, 1), p.hidden_low, p.hidden_high)
            if p.hidden_step:
                x = simd.nearest(x / p.hidden_step) * p.hidden_step
            simd.store(hidden + at * FLOAT, x)
        simd.store_first(result + at * FLOAT, x, width - at)


@kernel
def recur(p: RecurParams, task: int, scratch: int) -> None:
    first = task * p.task_rows
    rows = min(p.task_rows, p.batch - first)
    longest = 0
    for row in range(rows):
        length = length_of(p, first + row)
        if length < 0 or length > p.steps:
            simd.write(p.fault, 0, 1)
            simd.write(p.fault, 1, length)
            simd.write(p.fault, 2, p.steps)
            return
        longest = max(longest, length)

    for at in range(0, rows * p.row_bytes, VECTOR):
        simd.store(scratch + at, simd.fill(0.0, 1, 1))
    for index in range(p.state_count):
        state = simd.record_at(p.states + index * STATE_BYTES, STATE)
        for row in range(rows if state.before else 0):
            before = state.before + (first + row) * state.count * FLOAT
            copy_numbers(scratch + row * p.row_bytes + state.slot * p.slot, before, state.count)

    for turn in range(p.first_turn, p.end_turn):
        time = p.steps - 1 - turn if p.backward else turn
        for index in range(p.phase_count if time < longest else 0):
            phase = simd.record_at(p.phases + index * PHASE_BYTES, PHASE)
            multiply_rows(p, phase, scratch, rows, turn)
            for row in range(rows):
                if time < length_of(p, first + row):
                    shares = p.shares + time * p.shares_time + (first + row) * p.shares_row
                    simd.invoke(phase.cell, (scratch + row * p.row_bytes, shares))
        for row in range(rows):
            result = p.results + time * p.results_time + (first + row) * p.results_row
            give_result(p, scratch + row * p.row_bytes + HIDDEN * p.slot, result, time < length_of(p, first + row))

    for index in range(p.state_count):
        state = simd.record_at(p.states + index * STATE_BYTES, STATE)
        for row in range(rows):
            after = state.after + (first + row) * state.count * FLOAT
            copy_numbers(after, scratch + row * p.row_bytes + state.slot * p.slot, state.count)
