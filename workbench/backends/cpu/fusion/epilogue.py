"""How many of the elementwise nodes after a layer become its epilogue, now that their strides are known."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple, TypeAlias

from workbench.backends.cpu.isa import FLOAT, LANES
from workbench.backends.cpu.kernels.activation import Activation
from workbench.backends.cpu.tiling.layers import Epilogue, FusedActivation
from workbench.backends.instructions import ELEMENTWISE, Instruction, instructions_of, merged
from workbench.backends.memory import Memory, View
from workbench.backends.opcodes import Opcode
from workbench.graph.graph import Node, Value

# Shows an operand as [images, pixels, channels], or gives None if the layer cannot read it so.
AsPixels: TypeAlias = Callable[[View], View | None]

_FEW_CHANNELS = LANES // 2


class Match(NamedTuple):
    """`missed` says why the next node is not in the epilogue, if that node is elementwise."""

    epilogue: Epilogue
    missed: str | None = None


def match_program(
    memory: Memory, running: Value, nodes: Sequence[Node], as_pixels: AsPixels, first: Sequence[Instruction] = ()
) -> Match:
    """An epilogue that is all program: the layer's own `first` instructions, then as many of `nodes` as can follow.

    `running` is the layer's result.
    """
    result = as_pixels(memory.allocate((), running.dtype).broadcast(running.sizes))
    channels = result.shape[2] if result else 0
    program = list(first)
    fused: list[Node] = []
    for node in takewhile(lambda node: isinstance(node.op, ELEMENTWISE), nodes):
        more = _instructions(memory, node, running, as_pixels, channels)
        if isinstance(more, str):
            return Match(Epilogue(fused, program=program), more)
        program = merged(program, more)
        fused.append(node)
        running = node.output
    return Match(Epilogue(fused, program=program))


def match_epilogue(
    memory: Memory, running: Value, nodes: Sequence[Node], as_pixels: AsPixels, first: Sequence[Instruction] = ()
) -> Match:
    """`match_program`, with a leading residual and activation moved from the program into the kernel's registers."""
    epilogue, missed = match_program(memory, running, nodes, as_pixels, first)
    program = list(epilogue.program)
    residual = _take_residual(program)
    activation = _take_activation(program)
    return Match(Epilogue(epilogue.nodes, residual, activation, program), missed)


def _instructions(
    memory: Memory, node: Node, running: Value, as_pixels: AsPixels, channels: int
) -> list[Instruction] | str:
    """The node's instructions, or why it cannot be part of an epilogue."""
    instructions = instructions_of(node, running, memory)
    if instructions is None:
        return "the PRelu uses that result as its slopes"
    first = instructions[0]
    if first.opcode.is_dear and channels < _FEW_CHANNELS:
        return f"with under {_FEW_CHANNELS} channels most lanes would be idle, so it is quicker as a step of its own"
    if first.operand is None:
        return instructions
    operand = as_pixels(first.operand)
    if operand is None:
        return "the other input cannot be read pixel by pixel as it is stored"
    if operand.shape[2] > 1 and operand.strides[2] not in (0, FLOAT):
        return "the other input is not stored channels-last"
    return [replace(first, operand=operand)]


def _take_residual(program: list[Instruction]) -> View | None:
    """Remove an addition of a tensor from the start of the program, and return that tensor."""
    if not program or program[0].opcode != Opcode.ADD or (operand := program[0].operand) is None:
        return None
    is_broadcast_over_channels = operand.strides[2] == 0 and operand.shape[2] > 1
    return None if is_broadcast_over_channels else program.pop(0).operand


def _take_activation(program: list[Instruction]) -> FusedActivation:
    """Remove an activation that kernels have built in from the start of the program."""
    match program:
        case [Instruction(Opcode.CLAMP, low, high), *_]:
            del program[0]
            return FusedActivation(Activation.CLAMP, low, high)
        case [Instruction(Opcode.LEAKY, slope), *_]:
            del program[0]
            return FusedActivation(Activation.LEAKY, slope)
        case [Instruction(Opcode.HARD_SWISH), Instruction(Opcode.AFFINE, scale, shift), *_]:
            del program[:2]
            return FusedActivation(Activation.HARD_SWISH, scale, shift)
        case [Instruction(Opcode.HARD_SWISH), *_]:
            del program[0]
            return FusedActivation(Activation.HARD_SWISH, 1, -0.0)
    return FusedActivation()
