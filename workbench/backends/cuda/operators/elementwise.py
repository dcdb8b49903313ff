"""A chain of elementwise nodes as a step of its own."""

from collections.abc import Sequence

from workbench.backends.cuda.fusion.epilogue import elementwise_chain
from workbench.backends.cuda.kernels.elementwise import ElementwiseParams, elementwise
from workbench.backends.cuda.launch import Launch
from workbench.backends.cuda.operands import quad_grid, tensor
from workbench.backends.cuda.operators.builder import CudaStepBuilder
from workbench.backends.memory import View
from workbench.backends.movement import in_order
from workbench.graph.graph import Node
from workbench.tensors import layout
from workbench.tensors.layout import Order

_KERNEL_AXES = 4


def emit_elementwise(builder: CudaStepBuilder, nodes: Sequence[Node]) -> int:
    chain = elementwise_chain(builder, nodes)
    result = chain.nodes[-1].output
    first_input = builder.memory[nodes[0].inputs[0]].broadcast(result.sizes)
    inputs = [first_input, *chain.operands]
    order = max(inputs, key=_claim_to_the_order).order
    target = builder.place(result, order) if result.rank else builder.memory.place(result)

    # While the tensors have too many axes that do not merge, copy one more input into the result's order.
    for index in range(len(inputs)):
        if len(_loops([target, *inputs], order)) > _KERNEL_AXES:
            inputs[index] = in_order(builder, inputs[index], order, chain.nodes)
    if len(_loops([target, *inputs], order)) > _KERNEL_AXES:  # only the gaps of a place in a Concat are left to blame
        target = builder.memory.place(result, order)

    written, source, *operands = _with_four_axes([target, *inputs], order)
    grid = quad_grid(written.shape)
    epilogue = chain.with_operands(operands).parameters(written)
    parameters = ElementwiseParams(grid, tensor(source), parts=1, part_images=0, epilogue=epilogue)
    builder.add("elementwise", [Launch.of_threads(elementwise, grid.total, parameters)], target, chain.nodes)
    return len(chain.nodes)


def _claim_to_the_order(x: View) -> tuple[int, bool]:
    """The result is stored in the order of the largest input. Of two as large, one that is not a constant wins."""
    return min(x.nbytes, x.buffer.nbytes), x.buffer.array is None


def _loops(views: Sequence[View], order: Order) -> list[tuple[int, ...]]:
    """The fewest loops that walk all the views in this order: for each, its count and then every view's stride."""
    ordered = [view.transposed(order) for view in views]
    return layout.merged(ordered[0].shape, *(view.strides for view in ordered))


def _with_four_axes(views: Sequence[View], order: Order) -> list[View]:
    """The views with one axis for each of their loops, after as many axes of one element as the kernel needs."""
    loops = _loops(views, order)
    one_step = (1,) + (0,) * len(views)
    loops = [one_step] * (_KERNEL_AXES - len(loops)) + loops
    shape, *all_strides = zip(*loops, strict=True)
    return [view.restrided(shape, strides) for view, strides in zip(views, all_strides, strict=True)]
