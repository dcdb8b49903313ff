"""Steps for the integer nodes: products go to their layers, and the rest take one pass over dense tensors."""

from collections.abc import Callable, Sequence

import numpy as np

from workbench import ops
from workbench.backends.builder import ceil_div, round_up
from workbench.backends.cpu import simd
from workbench.backends.cpu.encodings import KINDS, Encoding
from workbench.backends.cpu.executor.launch import Launch
from workbench.backends.cpu.fusion.patterns import is_window
from workbench.backends.cpu.jit.params import BoundKernel
from workbench.backends.cpu.kernels import requantize
from workbench.backends.cpu.operators.builder import CpuStepBuilder
from workbench.backends.cpu.operators.convolution import emit_layers
from workbench.backends.cpu.operators.matmul import emit_integer_matmul
from workbench.backends.cpu.requantization import Requantization, rescaling
from workbench.backends.memory import View
from workbench.backends.movement import alone, in_order
from workbench.graph.graph import Node, Op
from workbench.ops.integer import IntegerPair, IntegerProduct, Lookup, Requantize, Result
from workbench.tensors.layout import CACHE_LINE
from workbench.tensors.types import Array

_BYTES = ("int8", "uint8")


def product_before(node: Node) -> Node | None:
    """The integer product whose sums this node ends. The two run as one."""
    producer = node.inputs[0].producer if node.inputs else None
    return producer if producer is not None and isinstance(producer.op, IntegerProduct) else None


def only_chooses(node: Node) -> bool:
    """Whether the node picks among 8-bit elements, and so has no need of float32."""
    picks = isinstance(node.op, ops.MaxPool) or (isinstance(node.op, ops.Resize) and node.op.mode == "nearest")
    return picks and node.output.dtype.name in _BYTES


def decline(node: Node) -> str | None:
    op = node.op
    if isinstance(op, ops.Quantize | ops.Dequantize):
        integers, reals = (node.output, *node.inputs) if isinstance(op, ops.Quantize) else (*node.inputs, node.output)
        plain = (
            integers.dtype.name in _BYTES and reals.dtype.name == "float32" and abs(op.quant.zero_point[0]) < 1 << 20
        )
        return None if plain and op.quant.axis is None else "there are kernels for float32 and 8 bits with one scale"
    return None


def _emit_product(builder: CpuStepBuilder, nodes: Sequence[Node]) -> int:
    return (emit_layers if is_window(nodes[0].op) else emit_integer_matmul)(builder, nodes)


def _flat(builder: CpuStepBuilder, kernel: str, node: Node, bound: BoundKernel, table: Array | None) -> None:
    views = [builder.memory[x].broadcast(node.output.sizes) for x in node.inputs]
    order = max(views, key=lambda view: min(view.nbytes, view.buffer.nbytes)).order
    source, *other = (in_order(builder, view, order, [node]) for view in views)
    target = builder.memory.place(node.output, order)
    chunk = round_up(builder.batch(target.size, 4), CACHE_LINE)
    sizes = {
        "source_size": source.dtype.itemsize,
        "target_size": target.dtype.itemsize,
        "count": target.size,
        "chunk": chunk,
    }
    flat = requantize.requantize_flat(
        requantize=bound, source=source, target=target, residual=other[0] if other else None, rescaling=table, **sizes
    )
    builder.add(kernel, Launch(flat, ceil_div(target.size, chunk)), target, [node])


def _requantize(builder: CpuStepBuilder, node: Node, x: View) -> None:
    op = node.op
    if isinstance(op, ops.Quantize):
        limits = np.iinfo(op.dtype)
        mode = requantize.FROM_REAL if op.rounding == "onnx" else requantize.FROM_REAL_AWAY
        requantization = Requantization.to(
            Result(op.dtype, op.quant, limits.min, limits.max), mode, rescaling(0, op.quant.scale[0])
        )
    elif isinstance(op, ops.Dequantize):
        requantization = Requantization(requantize.TO_REAL, rescaling(-op.quant.zero_point[0], op.quant.scale[0]))
    else:
        requantization = Requantization().paired(node, 0)
    bound = requantization.bind(KINDS[x.dtype], Encoding(KINDS[node.output.dtype]))
    _flat(builder, op.name.lower().replace("integer", "integer_"), node, bound, requantization.table)


def _look_up(builder: CpuStepBuilder, node: Node, x: View) -> None:
    assert isinstance(node.op, Lookup)
    table = np.frombuffer(node.op.table, np.uint8)
    if (table - np.arange(256, dtype=np.uint8) == table[0]).all():  # such as between uint8 and int8: it only adds
        _flat(builder, "look_up", node, Requantization(zero=int(table[0])).bind(simd.UINT8, Encoding(simd.UINT8)), None)
    else:
        _flat(builder, "look_up", node, requantize.look_up(), table)


EMITTERS: dict[type[Op], Callable[[CpuStepBuilder, Sequence[Node]], int]] = {
    **dict.fromkeys((IntegerProduct, Requantize), _emit_product),
    **dict.fromkeys((ops.Quantize, ops.Dequantize, IntegerPair), alone(_requantize)),
    Lookup: alone(_look_up),
}
