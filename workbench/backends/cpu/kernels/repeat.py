"""Many turns of a loop whose body is small, on one thread, with no return to Python between them."""

from typing import Annotated

from workbench.backends.cpu import simd
from workbench.backends.cpu.jit.compiler import kernel, record_type
from workbench.backends.cpu.jit.params import Address, Int64Address, Params, TableOf
from workbench.backends.cpu.kernels.scheduler import COMMAND_BYTES, COMMAND_RECORD, Command, Timed, now

# The words of a loop's `state`: the next turn's number, the number at which to stop, whether to go on, whether to time.
NUMBER, STOP, GOING, TIMED = range(4)
STATE_WORDS = 4


class Handover(Params):
    """A copy at the end of each turn. Its target moves on by `stride` from one turn to the next."""

    source: Address
    target: Address
    nbytes: int
    stride: int = 0


class RepeatParams(Timed):
    steps: Annotated[int, TableOf(Command)]
    step_count: int
    handovers: Annotated[int, TableOf(Handover)]  # one of them writes the state's GOING
    handover_count: int
    counter: Int64Address  # where the body reads the turn's number
    state: Int64Address
    durations: Int64Address  # the sum for each step, if timed


HANDOVER_RECORD = record_type(Handover)
HANDOVER_BYTES = Handover.size


@kernel
def repeat(p: RepeatParams, task: int, scratch: int) -> None:
    first = simd.read(p.state, NUMBER)
    timed = simd.read(p.state, TIMED) != 0
    for number in range(first, simd.read(p.state, STOP)):
        simd.write(p.counter, 0, number)
        started = now(p) if timed else 0
        for step in range(p.step_count):
            command = simd.record_at(p.steps + step * COMMAND_BYTES, COMMAND_RECORD)
            for each in range(command.tasks):
                simd.invoke(command.kernel, (each, scratch))
            if timed:
                ended = now(p)
                simd.write(p.durations, step, simd.read(p.durations, step) + ended - started)
                started = ended
        for at in range(p.handover_count):
            copy = simd.record_at(p.handovers + at * HANDOVER_BYTES, HANDOVER_RECORD)
            simd.copy_bytes(copy.target + (number - first) * copy.stride, copy.source, copy.nbytes)
        simd.write(p.state, NUMBER, number + 1)
        if simd.read(p.state, GOING) == 0:
            break
