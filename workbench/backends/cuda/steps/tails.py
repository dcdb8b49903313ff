"""The elementwise nodes that a kernel applies to its results before it stores them."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace

from workbench.backends.actions import Action, Code, actions_of, extended
from workbench.backends.cuda.kernels.tail import INSTRUCTIONS, LIGHT, OPERANDS, Instruction, Tail, Tensor
from workbench.backends.cuda.steps.emission import Emission, tensor
from workbench.backends.memory import View
from workbench.graph.graph import Node, Value


@dataclass
class Program:
    """`actions` do the work of `nodes`."""

    nodes: list[Node] = field(default_factory=list)
    actions: list[Action] = field(default_factory=list)

    def seen(self, through: Callable[[View], View]) -> "Program":
        """With another view of each operand."""
        actions = [x if x.operand is None else replace(x, operand=through(x.operand)) for x in self.actions]
        return Program(self.nodes, actions)

    def tail(self, target: View, channels: int | None = None) -> Tail:
        """The target and the operands are views of [images, rows, columns, channels]."""
        instructions = [Instruction(int(action.code), action.a, action.b) for action in self.actions]
        operands = [tensor(action.operand, channels) for action in self.actions if action.operand is not None]
        a, b, c, d, e, f = instructions + [Instruction(0, 0, 0)] * (INSTRUCTIONS - len(instructions))
        x, y, z = operands + [Tensor(None, 0, 0, 0, 0, 0)] * (OPERANDS - len(operands))
        return Tail(tensor(target, channels), len(instructions), (a, b, c, d, e, f), (x, y, z))


def take_program(
    e: Emission,
    running: Value,
    nodes: Sequence[Node],
    show: Callable[[View], View | None],
    first: Sequence[Action] = (),
    codes: Collection[Code] = LIGHT,
) -> Program:
    """The `first` actions, then as many of `nodes` as fit after `running`.

    `show` gives an operand as the kernel will see it, or None if the kernel cannot.
    """
    program = Program([], list(first))
    for node in nodes:
        more = actions_of(node, running, e.memory)
        if more is None or any(action.code not in codes for action in more):
            break
        if more[0].operand is not None:
            if (operand := show(more[0].operand)) is None:
                break
            more = [replace(more[0], operand=operand)]
        actions = extended(program.actions, more)
        if len(actions) > INSTRUCTIONS or sum(action.operand is not None for action in actions) > OPERANDS:
            break
        program, running = Program([*program.nodes, node], actions), node.output
    return program
