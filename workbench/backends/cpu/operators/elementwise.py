"""Elementwise nodes as programs for the `interpret` kernel, and the step that runs one by itself."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from workbench.backends.builder import ceil_div, round_up
from workbench.backends.cpu.executor.launch import Launch
from workbench.backends.cpu.isa import FLOAT, LANES, VECTOR
from workbench.backends.cpu.jit.params import BoundKernel
from workbench.backends.cpu.kernels.elementwise import (
    ACTIVATIONS,
    TILE_VECTORS,
    WIDE,
    PackedInstruction,
    apply_activation,
    elementwise,
    interpret,
)
from workbench.backends.cpu.operators.builder import CpuStepBuilder
from workbench.backends.instructions import ELEMENTWISE, Instruction, instructions_of, merged
from workbench.backends.memory import View
from workbench.backends.movement import in_order
from workbench.backends.opcodes import Opcode
from workbench.graph.graph import Node
from workbench.tensors import layout


def bind_program(program: Sequence[Instruction], channels: int) -> BoundKernel:
    """The operands must be views of [images, pixels, channels], whose channels are adjacent or broadcast."""
    packed = []
    for instruction in program:
        fields: dict[str, object] = {"opcode": instruction.opcode, "a": instruction.a, "b": instruction.b}
        if (x := instruction.operand) is not None:
            image, pixel, channel = (
                0 if size == 1 else stride for size, stride in zip(x.shape, x.strides, strict=True)
            )
            fields |= {"operand": x, "image_stride": image, "pixel_stride": pixel, "channel_stride": channel}
        packed.append(PackedInstruction(**fields))
    if len(program) == 1 and program[0].opcode in ACTIVATIONS:
        kernel = apply_activation(program[0].opcode)
    else:
        fills_wide_tiles = channels >= 0.7 * round_up(channels, WIDE * LANES)
        kernel = interpret(any(each.opcode.is_dear for each in program), WIDE if fills_wide_tiles else 1)
    return kernel(instructions=packed, count=len(packed))


def emit_elementwise(builder: CpuStepBuilder, nodes: Sequence[Node]) -> int:
    """One step for the elementwise nodes at the start of `nodes`."""
    head = nodes[0]
    shape = head.output.sizes
    running = head.inputs[0]
    program = [Instruction(Opcode.LOAD, operand=builder.memory[running].broadcast(shape))]
    used = []
    for node in takewhile(lambda node: isinstance(node.op, ELEMENTWISE), nodes):
        more = instructions_of(node, running, builder.memory)
        if more is None:
            break
        program[-1:] = merged(program[-1:], more)  # only the last can merge
        running = node.output
        used.append(node)
    operands = {at: instruction.operand for at, instruction in enumerate(program) if instruction.operand is not None}
    order = max(operands.values(), key=_importance).order
    target = builder.place(running, order) if len(shape) else builder.memory.place(running)
    loops = _loops(target, list(operands.values()), order)
    # If three loops cannot walk them all, copy operands into that order until they can. Last, give up a Concat's place.
    for at in sorted(operands, key=lambda at: operands[at].is_dense(order)):
        if loops is None:
            operands[at] = in_order(builder, operands[at], order, used)
            loops = _loops(target, list(operands.values()), order)
    if loops is None:
        target = builder.memory.place(running, order)
        loops = _loops(target, list(operands.values()), order)
    assert loops is not None
    builder.add("elementwise", _launch(builder, target, program, operands, loops), target, used)
    return len(used)


def _importance(operand: View) -> tuple[int, bool]:
    """The result is stored in the order of the largest operand; of equal ones, of one that is not a constant."""
    stored_bytes = min(operand.nbytes, operand.buffer.nbytes)
    return stored_bytes, operand.buffer.array is None


def _loops(target: View, operands: Sequence[View], order: layout.Order) -> list[tuple[int, ...]] | None:
    """At most three loops that walk them all, the innermost over adjacent or broadcast elements.

    Each is a count, the target's stride, and then each operand's stride.
    """
    views = [view.transposed(order) for view in (target, *operands)]
    loops = layout.merged(views[0].shape, *(view.strides for view in views))
    if not loops:  # a single number
        return [(1, *(FLOAT for _ in views))]
    _, target_stride, *operand_strides = loops[-1]
    fits = len(loops) <= 3 and target_stride == FLOAT and set(operand_strides) <= {0, FLOAT}
    return loops if fits else None


def _launch(
    builder: CpuStepBuilder,
    target: View,
    program: list[Instruction],
    operands: dict[int, View],
    loops: list[tuple[int, ...]],
) -> Launch:
    """The kernel sees the three loops as images, pixels and channels."""
    leftover = 0
    *outer, (count, *strides) = loops
    # Tasks are made of whole pixels, and a tile has several. So a long innermost loop is cut into pixels of one tile.
    width = WIDE * LANES
    long_enough = 32 * width if outer else 2 * width
    if len(outer) < 2 and count > long_enough:
        pieces, leftover = divmod(count, width)
        loops = [*outer, (pieces, *(stride * width for stride in strides)), (width, *strides)]
    while len(loops) < 3:
        loops = [(1, *(0 for _ in strides)), *loops]
    (images, pixels, channels), target_strides, *operand_strides = zip(*loops, strict=True)
    for (at, x), steps in zip(operands.items(), operand_strides, strict=True):
        program[at] = replace(program[at], operand=x.restrided((images, pixels, channels), steps))
    effort = max(channels * FLOAT, VECTOR) * sum(instruction.opcode.cost for instruction in program)
    chunk = min(pixels, round_up(builder.batch(images * pixels, effort), TILE_VECTORS))
    bound = elementwise(
        program=bind_program(program, channels),
        target=target,
        image_stride=target_strides[0],
        pixel_stride=target_strides[1],
        pixels=pixels,
        channels=channels,
        leftover=leftover,
        chunk=chunk,
        chunks=ceil_div(pixels, chunk),
    )
    return Launch(bound, images * ceil_div(pixels, chunk))
