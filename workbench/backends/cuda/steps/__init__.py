"""From nodes to launches: the choice of kernels, their parameters, and the packing of their weights."""

from collections.abc import Callable, Sequence

from workbench import ops
from workbench.backends import instructions, movement
from workbench.backends.cuda.steps import along_axes, elementwise, products, windows
from workbench.backends.cuda.steps.emission import CudaStepBuilder
from workbench.graph.graph import Node, Op

_EMITTERS: dict[type[Op], Callable[[CudaStepBuilder, Sequence[Node]], int]] = {
    ops.Conv: windows.emit_conv,
    ops.Pool: windows.emit_pool,
    ops.ConvTranspose: products.emit_conv_transpose,
    ops.MatMul: products.emit_matmul,
    **dict.fromkeys(instructions.ELEMENTWISE, elementwise.emit_elementwise),
    **along_axes.EMITTERS,
    **movement.EMITTERS,
}


def emit_first(e: CudaStepBuilder, nodes: Sequence[Node]) -> int:
    """Emit the steps for the first few nodes of a group, and say how many those were."""
    return next(_EMITTERS[kind] for kind in type(nodes[0].op).__mro__ if kind in _EMITTERS)(e, nodes)
