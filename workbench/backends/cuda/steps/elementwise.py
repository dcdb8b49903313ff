"""A chain of elementwise nodes as a step of its own."""

from collections.abc import Sequence

from workbench.backends.cuda.kernels.pointwise import Elementwise, elementwise
from workbench.backends.cuda.launch import spread
from workbench.backends.cuda.steps.emission import CudaStepBuilder, space, tensor
from workbench.backends.cuda.steps.tails import take_program
from workbench.backends.memory import View
from workbench.backends.movement import in_order
from workbench.backends.opcodes import Opcode
from workbench.graph.graph import Node
from workbench.tensors import layout


def emit_elementwise(e: CudaStepBuilder, nodes: Sequence[Node]) -> int:
    running = nodes[0].inputs[0]
    program = take_program(e, running, nodes, lambda view: view, codes=list(Opcode))
    result = program.nodes[-1].output
    first = e.memory[running].broadcast(result.sizes)
    operands = [first, *(action.operand for action in program.actions if action.operand is not None)]
    # The result is stored in the order of the largest operand that is not a constant.
    order = max(operands, key=lambda x: (min(x.nbytes, x.buffer.nbytes), x.buffer.array is None)).order
    target = e.place(result, order) if result.rank else e.memory.place(result)

    def loops() -> list[tuple[int, ...]]:
        views = [view.transposed(order) for view in (target, *operands)]
        return layout.merged(views[0].shape, *(view.strides for view in views))

    given = list(operands)
    for at, operand in enumerate(given):
        if len(loops()) > 4:  # the kernel has four axes, so awkward operands are written out in full
            operands[at] = in_order(e, operand, order, program.nodes)
    if len(loops()) > 4:
        target = e.memory.place(result, order)
    shape, *strides = zip(*[(1, *[0] * (1 + len(operands)))] * (4 - len(loops())), *loops(), strict=True)
    written, *read = (view.restrided(shape, steps) for view, steps in zip((target, *operands), strides, strict=True))
    seen: dict[View, View] = dict(zip(given, read, strict=True))
    parameters = Elementwise(space(shape), tensor(read[0]), 1, 0, program.seen(seen.__getitem__).tail(written))
    e.add("elementwise", [spread(elementwise, parameters.space.total, parameters)], target, program.nodes)
    return len(program.nodes)
