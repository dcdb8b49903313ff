"""The fusions of the cuda backend, by name.

| Name | Example | What is saved |
|---|---|---|
| epilogue | Conv, then Add and Relu | the result is finished in registers, and stored once |
| elementwise chain | Mul, Add and Tanh | one launch, and one pass over memory |
"""

from workbench import ops
from workbench.backends.fusion import Fusion, changes_shape
from workbench.backends.instructions import ELEMENTWISE
from workbench.graph.graph import Node

EPILOGUE = "epilogue"
ELEMENTWISE_CHAIN = "elementwise chain"

LAYERS = (ops.Conv, ops.ConvTranspose, ops.Pool, ops.MatMul)  # the operators whose kernels have an epilogue


def _is_layer(node: Node) -> bool:
    return isinstance(node.op, LAYERS)


def _is_elementwise(node: Node) -> bool:
    return isinstance(node.op, ELEMENTWISE)


FUSIONS = (
    Fusion(EPILOGUE, _is_layer, _is_elementwise, changes_shape),
    Fusion(ELEMENTWISE_CHAIN, _is_elementwise, _is_elementwise, changes_shape),
)
