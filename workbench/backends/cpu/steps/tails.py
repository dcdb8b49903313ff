"""The elementwise nodes after a layer, which it applies while its result is in registers or in cache."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from workbench.backends.cpu.isa import FLOAT, LANES
from workbench.backends.cpu.jit import Routine
from workbench.backends.cpu.kernels.finish import Activation
from workbench.backends.cpu.steps.elementwise import program
from workbench.backends.cpu.steps.emission import CpuStepBuilder
from workbench.backends.instructions import ELEMENTWISE, Instruction, instructions_of, merged
from workbench.backends.memory import View
from workbench.backends.opcodes import Opcode
from workbench.graph.graph import Node, Value

_IN_REGISTERS = {
    Opcode.CLAMP: Activation.CLAMP,
    Opcode.LEAKY: Activation.LEAKY,
    Opcode.HARD_SWISH: Activation.HARD_SWISH,
}


@dataclass
class Tail:
    """In order: add `residual`, apply the activation that `finish` describes, and run the `rest` as a program."""

    nodes: list[Node] = field(default_factory=list)
    residual: View | None = None  # [images, pixels, channels], as are the operands of the rest
    residual_width: int = 0  # pixels in a row of it, if the layer has fewer
    finish: dict[str, Any] = field(default_factory=dict)
    rest: list[Instruction] = field(default_factory=list)

    @property
    def program(self) -> Routine | int:
        return program(self.rest) if self.rest else 0


def take_program(
    e: CpuStepBuilder,
    running: Value,
    nodes: Sequence[Node],
    as_pixels: Callable[[View], View | None],
    first: Sequence[Instruction] = (),
) -> Tail:
    """The layer's own `first` actions, then as many of `nodes` as can follow `running`.

    `as_pixels` shows an operand as [images, pixels, channels], or gives None if the layer cannot read it so.
    """
    tail, pixels = Tail(rest=list(first)), as_pixels(e.memory.allocate((), running.dtype).broadcast(running.sizes))
    channels = pixels.shape[2] if pixels else 0
    for node in nodes:
        more = instructions_of(node, running, e.memory) if isinstance(node.op, ELEMENTWISE) else None
        # With few channels a program would leave most lanes idle; in a step of its own it runs over flat memory.
        if more is None or (channels < LANES // 2 and more[0].opcode >= Opcode.SIGMOID):
            break
        if more[0].operand is not None:
            operand = as_pixels(more[0].operand)
            if operand is None or (operand.shape[2] > 1 and operand.strides[2] not in (0, FLOAT)):
                break
            more = [replace(more[0], operand=operand)]
        tail.rest, running = merged(tail.rest, more), node.output
        tail.nodes.append(node)
    return tail


def take_tail(
    e: CpuStepBuilder,
    running: Value,
    nodes: Sequence[Node],
    as_pixels: Callable[[View], View | None],
    first: Sequence[Instruction] = (),
) -> Tail:
    """`take_program`, for a kernel that does what it can of it in registers."""
    tail = take_program(e, running, nodes, as_pixels, first)
    rest = tail.rest
    if rest and rest[0].opcode == Opcode.ADD and (x := rest[0].operand) and (x.strides[2] or x.shape[2] == 1):
        tail.residual = rest.pop(0).operand
    if rest and rest[0].opcode in _IN_REGISTERS:
        action = rest.pop(0)
        numbers = action
        if action.opcode == Opcode.HARD_SWISH:
            numbers = rest.pop(0) if rest and rest[0].opcode == Opcode.AFFINE else Instruction(Opcode.AFFINE, 1, -0.0)
        tail.finish = {"activation": int(_IN_REGISTERS[action.opcode]), "a": numbers.a, "b": numbers.b}
    return tail
