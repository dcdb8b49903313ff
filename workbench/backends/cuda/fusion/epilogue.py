"""How many of a group's elementwise nodes one kernel can take, and why it must leave the next to another step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from workbench.backends.builder import StepBuilder
from workbench.backends.cuda.fusion.patterns import ELEMENTWISE_CHAIN, EPILOGUE
from workbench.backends.cuda.kernels.epilogue import (
    LAYER_OPCODES,
    MAX_INSTRUCTIONS,
    MAX_OPERANDS,
    EpilogueParams,
    PackedInstruction,
)
from workbench.backends.cuda.operands import tensor
from workbench.backends.instructions import Instruction, instructions_of, merged
from workbench.backends.memory import View
from workbench.graph.graph import Node

AsOperand: TypeAlias = Callable[[View], View | None]  # a view as a kernel will index it; None if the kernel cannot

_UNUSED = PackedInstruction(0, 0, 0)


@dataclass(frozen=True)
class Epilogue:
    """Elementwise `nodes`, and the `instructions` that do their work."""

    nodes: tuple[Node, ...] = ()
    instructions: tuple[Instruction, ...] = ()

    @property
    def operands(self) -> list[View]:
        return [each.operand for each in self.instructions if each.operand is not None]

    def with_operands(self, operands: Sequence[View]) -> "Epilogue":
        """The same program, reading these views in the place of its `operands`."""
        remaining = iter(operands)
        instructions = [
            each if each.operand is None else replace(each, operand=next(remaining)) for each in self.instructions
        ]
        return Epilogue(self.nodes, tuple(instructions))

    def parameters(self, target: View, group_channels: int | None = None) -> EpilogueParams:
        """As a kernel takes it. The target and the operands are views of [images, rows, columns, channels]."""
        written = tensor(target, group_channels)
        instructions = [PackedInstruction(int(each.opcode), each.a, each.b) for each in self.instructions]
        operands = [tensor(operand, group_channels) for operand in self.operands]
        # The record has a fixed size. The kernel never reads what fills it up.
        instructions += [_UNUSED] * (MAX_INSTRUCTIONS - len(instructions))
        operands += [written] * (MAX_OPERANDS - len(operands))
        return EpilogueParams(written, len(self.instructions), tuple(instructions), tuple(operands))  # type: ignore[arg-type]


def layer_epilogue(
    builder: StepBuilder,
    layer: Node,
    followers: Sequence[Node],
    as_operand: AsOperand,
    first: Sequence[Instruction] = (),
) -> Epilogue:
    """The layer's own `first` instructions, and then as many of its `followers` as its kernel can take."""
    return _take(builder, EPILOGUE, Epilogue((), tuple(first)), layer, followers, as_operand)


def elementwise_chain(builder: StepBuilder, nodes: Sequence[Node]) -> Epilogue:
    """As many of `nodes` as the elementwise kernel can take, and at least one. It starts on their very first input."""
    leader = nodes[0]
    instructions = instructions_of(leader, leader.inputs[0], builder.memory)
    assert instructions is not None
    start = Epilogue((leader,), tuple(instructions))
    return _take(builder, ELEMENTWISE_CHAIN, start, leader, nodes[1:], lambda view: view)


def _take(
    builder: StepBuilder,
    fusion: str,
    epilogue: Epilogue,
    leader: Node,
    followers: Sequence[Node],
    as_operand: AsOperand,
) -> Epilogue:
    """Add followers until one does not fit. That one's step will have the reason in its notes."""
    for follower in followers:
        instructions = instructions_of(follower, leader.output, builder.memory)
        longer = _extended(epilogue, follower, instructions, as_operand, in_layer=fusion == EPILOGUE)
        if isinstance(longer, str):
            builder.missed(fusion, leader, follower, longer)
            break
        epilogue = longer
        leader = follower
    return epilogue


def _extended(
    epilogue: Epilogue, node: Node, instructions: Sequence[Instruction] | None, as_operand: AsOperand, *, in_layer: bool
) -> Epilogue | str:
    """The epilogue with one more node, which these `instructions` compute; or the reason why it cannot have that."""
    if instructions is None:
        return f"{node.op.name} fuses only with the node that makes its first input"
    added = []
    for instruction in instructions:
        if in_layer and instruction.opcode not in LAYER_OPCODES:
            return f"only the elementwise kernel has an instruction for {node.op.name}"
        if instruction.operand is None:
            added.append(instruction)
            continue
        operand = as_operand(instruction.operand)
        if operand is None:
            return "the kernel cannot read the other input in the layout that it has"
        added.append(replace(instruction, operand=operand))
    longer = Epilogue((*epilogue.nodes, node), tuple(merged(list(epilogue.instructions), added)))
    if len(longer.instructions) > MAX_INSTRUCTIONS:
        return f"a kernel runs at most {MAX_INSTRUCTIONS} elementwise instructions"
    if len(longer.operands) > MAX_OPERANDS:
        return f"a kernel's elementwise instructions read at most {MAX_OPERANDS} other tensors"
    return longer
