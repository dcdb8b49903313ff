"""Steps for the elementwise nodes that are not arithmetic on floats, and for ArgMax and ArgMin."""

import math
from collections.abc import Sequence

import numpy as np

from workbench import ops
from workbench.backends.axes import as_stored, axes_outermost
from workbench.backends.builder import ceil_div, round_up
from workbench.backends.cpu import simd
from workbench.backends.cpu.executor.launch import Launch
from workbench.backends.cpu.isa import LANES
from workbench.backends.cpu.kernels import typed
from workbench.backends.cpu.operators.builder import CpuStepBuilder
from workbench.backends.movement import in_order, reshaped
from workbench.graph.graph import Node
from workbench.tensors import layout
from workbench.tensors.types import BOOL, FLOAT32, INT64

KINDS = {
    np.dtype("bool"): simd.UINT8,
    np.dtype("uint8"): simd.UINT8,
    np.dtype("int8"): simd.INT8,
    np.dtype("int32"): simd.INT32,
    np.dtype("int64"): simd.INT64,
    np.dtype("float32"): simd.FLOAT32,
}
_ON_ANY_TYPE = (ops.Predicate, ops.Where, ops.And, ops.Or, ops.Xor)
_ON_INTEGERS = (ops.Add, ops.Sub, ops.Mul, ops.Min, ops.Max, ops.Div, ops.Mod, ops.Neg, ops.Abs)


def takes(node: Node) -> bool:
    has_kernel = isinstance(node.op, ops.ArgExtreme) or _operation(node) is not None
    return has_kernel and all(x.dtype in KINDS for x in (*node.inputs, *node.outputs))


def emit_typed(builder: CpuStepBuilder, nodes: Sequence[Node]) -> int:
    (_emit_extreme if isinstance(nodes[0].op, ops.ArgExtreme) else _emit_map)(builder, nodes[0])
    return 1


def _operation(node: Node) -> str | None:
    """The node's name in `typed.OPERATIONS`, if it has one."""
    op = node.op
    if not isinstance(op, ops.Elementwise):
        return None
    given = node.inputs[0].dtype
    if isinstance(op, ops.Cast):
        if op.to == BOOL:
            return "IsNotZero"
        return "ConvertThroughInt32" if given == FLOAT32 and op.to.itemsize == 1 else "Convert"  # as NumPy wraps round
    if isinstance(op, ops.Not):
        return "IsZero" if given == BOOL else None
    if isinstance(op, ops.Where) and given != BOOL:
        return None
    on_integers = isinstance(op, _ON_INTEGERS) and given.kind == "i" and op != ops.Mod(fmod=True)
    return op.name if (isinstance(op, _ON_ANY_TYPE) or on_integers) and op.name in typed.OPERATIONS else None


def _emit_map(builder: CpuStepBuilder, node: Node) -> None:
    operation = _operation(node)
    assert operation is not None
    shape = node.output.sizes
    operands = [builder.memory[x].broadcast(shape) for x in node.inputs]
    order = max(operands, key=lambda x: (min(x.nbytes, x.buffer.nbytes), x.buffer.array is None)).order
    # Along the fastest axis, an operand's elements must be adjacent or all the same one.
    for at, x in enumerate(operands):
        if shape and shape[order[-1]] > 1 and x.strides[order[-1]] not in (0, x.dtype.itemsize):
            operands[at] = in_order(builder, x, order, [node])
    target = builder.memory.place(node.output, order)
    first, second, third = operands + [operands[-1]] * (3 - len(operands))

    views = [view.transposed(order) for view in (target, first, second, third)]
    *outer, (length, *steps) = layout.merged(views[0].shape, *(view.strides for view in views)) or [(1, 0, 0, 0, 0)]
    lines = math.prod(loop[0] for loop in outer)
    element_bytes = sum(steps)
    chunk = min(length, round_up(builder.batch(lines * length, element_bytes), layout.CACHE_LINE))
    chunks = ceil_div(length, chunk)
    loops = [(chunk, *steps), (chunks, *(chunk * step for step in steps)), *reversed(outer)]
    batch = builder.batch(lines * chunks, max(chunk * element_bytes, layout.CACHE_LINE))

    first_kind, other_kind, result_kind = (KINDS[view.dtype] for view in (first, second, target))
    moving = sum(1 << at for at, step in enumerate(steps[1 : 1 + len(operands)]) if step)
    bound = typed.map_lines(
        line=typed.map_line(list(typed.OPERATIONS).index(operation), first_kind, other_kind, result_kind, moving)(),
        target=target,
        first=first,
        second=second,
        third=third,
        loops=loops,
        depth=len(loops),
        length=length,
        batch=batch,
        total=lines * chunks,
    )
    builder.add(node.op.name.lower().lstrip("_"), Launch(bound, ceil_div(lines * chunks, batch)), target, [node])


def _emit_extreme(builder: CpuStepBuilder, node: Node) -> None:
    op = node.op
    assert isinstance(op, ops.ArgExtreme)
    x = builder.memory[node.inputs[0]]
    axis = op.axis % len(x.shape)
    stored = as_stored(x, [axis])
    assert stored is not None  # one axis cannot be parted
    if stored.inner < LANES <= stored.outer:  # each lane follows a line of its own, so lines must lie side by side
        stored = axes_outermost(x, [axis])
    x = in_order(builder, x, stored.order, [node])
    shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    target = builder.memory.allocate(shape, INT64, stored.order, node.output.name)
    pieces = ceil_div(stored.inner, typed.PIECE)
    total = stored.outer * pieces
    batch = builder.batch(total, 4 * x.nbytes // total)
    kernel = typed.find_extreme(KINDS[x.dtype], isinstance(op, ops.ArgMax), op.last)
    bound = kernel(
        source=x, target=target, length=stored.length, inner=stored.inner, pieces=pieces, batch=batch, total=total
    )
    builder.add("find_extreme", Launch(bound, ceil_div(total, batch)), target, [node])
    builder.memory[node.output] = reshaped(builder, target, node.output.sizes, [node])
