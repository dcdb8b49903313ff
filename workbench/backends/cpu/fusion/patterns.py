"""The fusions of the cpu backend, by name.

| Name | Example | What is saved |
|---|---|---|
| epilogue | Conv, then Add and Relu | the result is finished in registers or in cache, and stored once |
| elementwise chain | Mul, Add and Tanh | one pass over memory |
| layer chain | pointwise, depthwise and pointwise Conv; or two MatMul | only a few rows exist between them |
| prologue | Relu, then Conv | the Relu is applied as the Conv copies its input |

A prologue is found as a layer chain. `emit_with_prologue` then decides whether it pays.
"""

from collections.abc import Callable

from workbench import ops
from workbench.backends.fusion import Fusion, changes_shape
from workbench.backends.instructions import ELEMENTWISE
from workbench.graph.graph import Node, Op
from workbench.ops.integer import IntegerPair, IntegerProduct, Requantize

EPILOGUE = "epilogue"
ELEMENTWISE_CHAIN = "elementwise chain"
LAYER_CHAIN = "layer chain"
PROLOGUE = "prologue"

_LAYERS = (ops.Convolution, ops.Pool, ops.MatMul, Requantize)
_ELEMENTWISE = (IntegerPair, *ELEMENTWISE)


def is_window(op: Op) -> bool:
    """Whether the operator slides a window over an image: a convolution or a pool, on floats or on integers."""
    return isinstance(op.product if isinstance(op, IntegerProduct) else op, ops.Conv | ops.Pool)


def is_dense_layer(node: Node) -> bool:
    """Whether the node multiplies rows by one constant matrix."""
    if not isinstance(node.op, ops.MatMul):
        return False
    rows, matrix = node.inputs
    return matrix.constant is not None and matrix.rank == 2 and rows.rank >= 2 and matrix.type.size > 0


def fusions(apart: Callable[[Node], bool]) -> list[Fusion]:
    """The nodes for which `apart` holds, such as those with a user's kernel, fuse with nothing."""

    def layer(node: Node) -> bool:
        return isinstance(node.op, _LAYERS) and not apart(node)

    def elementwise(node: Node) -> bool:
        return isinstance(node.op, _ELEMENTWISE) and not apart(node)

    def window(node: Node) -> bool:
        return is_window(node.op) and not apart(node)

    def second_dense_layer(node: Node) -> bool:
        return is_dense_layer(node) and not apart(node) and _follows_dense_layer(node)

    def norm(node: Node) -> bool:
        return isinstance(node.op, ops.Normalize) and not apart(node)

    def scale_or_shift(node: Node) -> bool:
        return isinstance(node.op, ops.Mul | ops.Add) and elementwise(node)

    return [
        Fusion(EPILOGUE, layer, elementwise, changes_shape),
        Fusion(EPILOGUE, norm, scale_or_shift, changes_shape),
        Fusion(ELEMENTWISE_CHAIN, elementwise, elementwise, changes_shape),
        # An elementwise leader is the epilogue of the layer before it, or else a prologue.
        Fusion(LAYER_CHAIN, lambda node: layer(node) or elementwise(node), window, _is_not_the_image),
        Fusion(LAYER_CHAIN, lambda node: layer(node) or elementwise(node), second_dense_layer, _is_not_the_image),
    ]


def _follows_dense_layer(node: Node) -> bool:
    """Through an activation, and perhaps a bias before that."""
    for _ in range(3):
        producers = [x.producer for x in node.inputs if x.constant is None]
        if len(producers) != 1 or producers[0] is None:
            return False
        node = producers[0]
        if not isinstance(node.op, ELEMENTWISE):
            break
    return is_dense_layer(node)


def _is_not_the_image(leader: Node, window: Node) -> str | None:
    if window.inputs[0] is not leader.output:
        return "that result is the weights, not the image"
    return None if window.output.type.size else "the result is empty"
