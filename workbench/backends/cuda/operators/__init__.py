"""From nodes to steps: for each operator, the choice of kernels and their parameters.

An *emitter* is given the nodes that are left of a group. It adds the steps for the first few, and returns how many.
`gemm`, `depthwise`, `copies` and `resample` make the launches that several operators share.
"""

from collections.abc import Callable, Sequence

from workbench import ops
from workbench.backends import instructions, movement
from workbench.backends.cuda.operators import axes, convolution, elementwise, matmul, resize
from workbench.backends.cuda.operators.builder import CudaStepBuilder
from workbench.graph.graph import Node, Op

_EMITTERS: dict[type[Op], Callable[[CudaStepBuilder, Sequence[Node]], int]] = {
    ops.Conv: convolution.emit_conv,
    ops.ConvTranspose: convolution.emit_conv_transpose,
    ops.Pool: convolution.emit_pool,
    ops.MatMul: matmul.emit_matmul,
    ops.Reduce: movement.alone(axes.emit_reduce),
    ops.AlongAxis: movement.alone(axes.emit_softmax),
    ops.Normalize: movement.alone(axes.emit_normalize),
    ops.Resize: movement.alone(resize.emit_resize),
    **dict.fromkeys(instructions.ELEMENTWISE, elementwise.emit_elementwise),
    **movement.EMITTERS,
}


def emit_first(builder: CudaStepBuilder, nodes: Sequence[Node]) -> int:
    """Call the emitter for the first node's operator, or for the nearest of its base classes that has one."""
    classes = type(nodes[0].op).__mro__
    emit = next(_EMITTERS[each] for each in classes if each in _EMITTERS)
    return emit(builder, nodes)
