"""MatMul, as a pointwise convolution of images that are one pixel wide."""

from collections.abc import Sequence

from workbench.backends.convolutions import POINTWISE, matrix_weights
from workbench.backends.cuda.fusion.epilogue import layer_epilogue
from workbench.backends.cuda.operators.builder import CudaStepBuilder
from workbench.backends.cuda.operators.gemm import GemmOperands, gemm_launches, gemm_step_name
from workbench.backends.cuda.packing import pack_gemm_weights, pack_in_a_step
from workbench.backends.matrices import constant_matrix, matmul_bias, matmul_shape
from workbench.backends.movement import reshaped
from workbench.graph.graph import Node


def emit_matmul(builder: CudaStepBuilder, nodes: Sequence[Node]) -> int:
    memory = builder.memory
    left, right = nodes[0].inputs
    shape = matmul_shape(nodes[0])
    source_shape = (shape.matrices, shape.rows, 1, shape.length)
    result_shape = (shape.matrices, shape.rows, 1, shape.filters)
    bias = matmul_bias(nodes)
    head = nodes[:1] if bias is None else nodes[:2]  # the nodes that come before the epilogue
    epilogue = layer_epilogue(builder, head[-1], nodes[len(head) :], lambda view: view.reshaped(result_shape))
    source = reshaped(builder, memory[left].broadcast(shape.left), source_shape, head)

    constant = constant_matrix(nodes[0])
    if constant is not None:
        weights = matrix_weights(constant, bias, shape.length, shape.filters)
        matrices, packed_bias = pack_gemm_weights(memory, weights, groups=1)
        operands = GemmOperands(source, POINTWISE, matrices, packed_bias)
    elif shape.shares_right:
        matrix = reshaped(builder, memory[right], (shape.length, shape.filters), head)
        operands = GemmOperands(source, POINTWISE, pack_in_a_step(builder, matrix, head), bias=None)
    else:
        matrices = pack_in_a_step(builder, memory[right].broadcast(shape.right), head)
        operands = GemmOperands(source, POINTWISE, matrices, bias=None, matrix_per_image=True)

    fused = [*head, *epilogue.nodes]
    target = memory.place(fused[-1].output)
    launches = gemm_launches(builder, operands, epilogue, reshaped(builder, target, result_shape, head))
    builder.add(gemm_step_name("matmul", launches), launches, target, fused)
    return len(fused)
