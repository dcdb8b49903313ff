"""Elementwise nodes as programs for the `evaluate` kernel, and the step that runs one by itself."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from workbench.backends.builder import ceil_div, round_up
from workbench.backends.cpu.isa import FLOAT, LANES, VECTOR
from workbench.backends.cpu.jit import Routine
from workbench.backends.cpu.kernels.elementwise import ROWS, PackedInstruction, elementwise, evaluate
from workbench.backends.cpu.segment import Launch
from workbench.backends.cpu.steps.emission import CpuStepBuilder
from workbench.backends.instructions import ELEMENTWISE, Instruction, instructions_of, merged
from workbench.backends.memory import View
from workbench.backends.movement import in_order
from workbench.backends.opcodes import Opcode
from workbench.graph.graph import Node
from workbench.tensors import layout


def program(actions: Sequence[Instruction]) -> Routine:
    """The operands must be views of [images, pixels, channels], whose channels are adjacent or broadcast."""
    words = []
    for action in actions:
        fields: dict[str, object] = {"code": int(action.opcode), "a": action.a, "b": action.b}
        if (x := action.operand) is not None:
            strides = (0 if size == 1 else stride for size, stride in zip(x.shape, x.strides, strict=True))
            fields |= {
                "operand": x,
                **dict(zip(("image_stride", "pixel_stride", "channel_stride"), strides, strict=True)),
            }
        words += [0, *PackedInstruction.words(fields)]
    return evaluate(any(action.opcode >= Opcode.SIGMOID for action in actions))(instructions=words, count=len(actions))


def emit_elementwise(e: CpuStepBuilder, nodes: Sequence[Node]) -> int:
    head = nodes[0]
    shape = head.output.sizes
    running = head.inputs[0]
    actions, used = [Instruction(Opcode.LOAD, operand=e.memory[running].broadcast(shape))], []
    for node in takewhile(lambda node: isinstance(node.op, ELEMENTWISE), nodes):
        more = instructions_of(node, running, e.memory)
        if more is None:
            break
        actions[-1:], running = merged(actions[-1:], more), node.output  # only the last can merge
        used.append(node)
    operands = {at: action.operand for at, action in enumerate(actions) if action.operand is not None}
    # The result is stored in the order of the largest operand that is not a constant.
    order = max(operands.values(), key=lambda x: (min(x.nbytes, x.buffer.nbytes), x.buffer.array is None)).order
    target = e.place(running, order) if len(shape) else e.memory.place(running)
    loops = _loops(target, list(operands.values()), order)
    for at in sorted(operands, key=lambda at: operands[at].is_dense(order)):
        if loops is None:  # an awkward operand is written out in full
            operands[at] = in_order(e, operands[at], order, used)
            loops = _loops(target, list(operands.values()), order)
    if loops is None:
        target = e.memory.place(running, order)
        loops = _loops(target, list(operands.values()), order)
    assert loops is not None
    e.add("elementwise", _launch(e, target, actions, operands, loops), target, used)
    return len(used)


def _loops(target: View, operands: Sequence[View], order: layout.Order) -> list[tuple[int, ...]] | None:
    """At most three loops that walk them all, the innermost over adjacent or broadcast elements."""
    views = [view.transposed(order) for view in (target, *operands)]
    loops = layout.merged(views[0].shape, *(view.strides for view in views)) or [(1, *[FLOAT] * len(views))]
    return loops if len(loops) <= 3 and loops[-1][1] == FLOAT and set(loops[-1][2:]) <= {0, FLOAT} else None


def _launch(
    e: CpuStepBuilder, target: View, actions: list[Instruction], operands: dict[int, View], loops: list[tuple[int, ...]]
) -> Launch:
    leftover = 0
    *outer, (count, *strides) = loops
    if len(outer) < 2 and count > (16 * ROWS if outer else 2) * LANES:  # cut long rows into pixels, to fill the tiles
        vectors, leftover = divmod(count, LANES)
        loops = [*outer, (vectors, *(stride * LANES for stride in strides)), (LANES, *strides)]
    loops = [(1, *[0] * (1 + len(operands)))] * (3 - len(loops)) + loops
    (images, pixels, channels), target_strides, *operand_strides = zip(*loops, strict=True)
    for (at, x), steps in zip(operands.items(), operand_strides, strict=True):
        actions[at] = replace(actions[at], operand=x.restrided((images, pixels, channels), steps))
    effort = max(channels * FLOAT, VECTOR) * sum(4 if action.opcode >= Opcode.SIGMOID else 1 for action in actions)
    chunk = min(pixels, round_up(e.batch(images * pixels, effort), ROWS))
    routine = elementwise(
        program=program(actions),
        target=target,
        image_stride=target_strides[0],
        pixel_stride=target_strides[1],
        pixels=pixels,
        channels=channels,
        leftover=leftover,
        chunk=chunk,
        chunks=ceil_div(pixels, chunk),
    )
    return Launch(routine, images * ceil_div(pixels, chunk))
