"""The elementwise nodes that a kernel applies to its results before it stores them."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace

from workbench.backends.cuda.kernels.tail import INSTRUCTIONS, LIGHT, OPERANDS, PackedInstruction, Tail, Tensor
from workbench.backends.cuda.steps.emission import CudaStepBuilder, tensor
from workbench.backends.instructions import Instruction, instructions_of, merged
from workbench.backends.memory import View
from workbench.backends.opcodes import Opcode
from workbench.graph.graph import Node, Value


@dataclass
class Program:
    """`actions` do the work of `nodes`."""

    nodes: list[Node] = field(default_factory=list)
    actions: list[Instruction] = field(default_factory=list)

    def seen(self, through: Callable[[View], View]) -> "Program":
        """With another view of each operand."""
        actions = [x if x.operand is None else replace(x, operand=through(x.operand)) for x in self.actions]
        return Program(self.nodes, actions)

    def tail(self, target: View, channels: int | None = None) -> Tail:
        """The target and the operands are views of [images, rows, columns, channels]."""
        instructions = [PackedInstruction(int(action.opcode), action.a, action.b) for action in self.actions]
        operands = [tensor(action.operand, channels) for action in self.actions if action.operand is not None]
        a, b, c, d, e, f = instructions + [PackedInstruction(0, 0, 0)] * (INSTRUCTIONS - len(instructions))
        x, y, z = operands + [Tensor(None, 0, 0, 0, 0, 0)] * (OPERANDS - len(operands))
        return Tail(tensor(target, channels), len(instructions), (a, b, c, d, e, f), (x, y, z))


def take_program(
    e: CudaStepBuilder,
    running: Value,
    nodes: Sequence[Node],
    show: Callable[[View], View | None],
    first: Sequence[Instruction] = (),
    codes: Collection[Opcode] = LIGHT,
) -> Program:
    """The `first` actions, then as many of `nodes` as fit after `running`.

    `show` gives an operand as the kernel will see it, or None if the kernel cannot.
    """
    program = Program([], list(first))
    for node in nodes:
        more = instructions_of(node, running, e.memory)
        if more is None or any(action.opcode not in codes for action in more):
            break
        if more[0].operand is not None:
            if (operand := show(more[0].operand)) is None:
                break
            more = [replace(more[0], operand=operand)]
        actions = merged(program.actions, more)
        if len(actions) > INSTRUCTIONS or sum(action.operand is not None for action in actions) > OPERANDS:
            break
        program = Program([*program.nodes, node], actions)
        running = node.output
    return program
