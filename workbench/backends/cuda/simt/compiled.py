"""Each tile function as an intrinsic of Numba's CUDA target. `simulated` says what they mean."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import cuda
from numba.cuda import cgutils, types
from numba.cuda.extending import _intrinsic

from workbench.backends.cuda.simt import simulated
from workbench.backends.cuda.simt.tiles import (
    F32,
    I32,
    I64,
    TileType,
    dtype_of,
    each,
    elements,
    grid,
    packed,
    result_type,
    shape_of,
)
from workbench.tensors.types import Array

Tile = Any
# Numba compiles any other device function for the current GPU, and so needs one.
inline = cuda.jit(device=True, inline="always")

_primitive: Callable[[Callable[..., Any]], Any] = _intrinsic(target="cuda", prefer_literal=True)
# NVVM's address spaces
_GLOBAL = 1
_SHARED = 3


def _made(result: Any, operands: Sequence[Any], emit: Callable[..., Any], floats: Sequence[int] = ()) -> Any:
    """An intrinsic's signature and code. `emit` takes the builder and each operand's elements, and gives the result's.

    The operands at the positions `floats` are converted to float32; an address, which is 64 bits wide, is not narrowed.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        pairs = enumerate(zip(operands, values, strict=True))
        items = emit(
            builder, *(elements(context, builder, *pair, types.float32 if at in floats else None) for at, pair in pairs)
        )
        return context.get_dummy_value() if result == types.none else packed(builder, result, items)

    return result(*operands), generate


def _call(builder: Any, name: str, *operands: Any) -> Any:
    kind = ir.FunctionType(operands[0].type, [x.type for x in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)


@_primitive
def down(_: Any, count: Any) -> Any:
    shape = (count.literal_value, 1)
    return _made(TileType(types.int32, shape), [count], lambda *_: grid([I32(at) for at in range(shape[0])], shape))


@_primitive
def across(_: Any, count: Any) -> Any:
    shape = (1, count.literal_value)
    return _made(TileType(types.int32, shape), [count], lambda *_: grid([I32(at) for at in range(shape[1])], shape))


@_primitive
def full(_: Any, rows: Any, columns: Any, value: Any) -> Any:
    result = TileType(types.float32, (rows.literal_value, columns.literal_value))
    return _made(result, [rows, columns, value], lambda *operands: operands[-1], floats=[2])


@_primitive
def rows_of(_: Any, tile: Any, first: Any, step: Any, count: Any) -> Any:
    rows = first.literal_value + step.literal_value * np.arange(count.literal_value)
    return _made(
        TileType(tile.dtype, (len(rows), tile.shape[1])), [tile, first, step, count], lambda _, x, *__: x[rows]
    )


@_primitive
def corner(_: Any, tile: Any) -> Any:
    return _made(TileType(tile.dtype, (4, 4)), [tile], lambda _, x: x[:4, :4])


@_primitive
def rotated(_: Any, tile: Any) -> Any:
    return _made(tile, [tile], lambda _, x: simulated.rotated(x))


@_primitive
def pick(_: Any, records: Any, at: Any) -> Any:
    def select(builder: Any, chosen: Any, a: Any, b: Any) -> Any:
        if not isinstance(a.type, ir.Aggregate):
            return builder.select(chosen, a, b)
        for field in range(len(a.type.elements)):
            pair = builder.extract_value(a, field), builder.extract_value(b, field)
            b = builder.insert_value(b, select(builder, chosen, *pair), field)
        return b

    def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        index = context.cast(builder, values[1], at, types.int32)
        result = builder.extract_value(values[0], 0)
        for place in range(1, records.count):
            chosen = builder.icmp_signed("==", index, I32(place))
            result = select(builder, chosen, builder.extract_value(values[0], place), result)
        return result

    return records.dtype(records, at), generate


@_primitive
def split(_: Any, x: Any, divisor: Any) -> Any:
    part = result_type(types.int32, x)
    result = types.UniTuple(part, 2)

    def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        numbers = elements(context, builder, x, values[0])
        if isinstance(divisor, types.Integer):
            value = context.cast(builder, values[1], divisor, types.int32)
            quotients = each(lambda n: builder.udiv(n, value), numbers)
        else:
            value, magic, shift = (builder.extract_value(values[1], at) for at in range(3))
            high = each(lambda n: _call(builder, "__nv_umulhi", n, magic), numbers)
            quotients = each(lambda n, h: builder.lshr(builder.add(n, h), shift), numbers, high)
        rests = each(lambda n, q: builder.sub(n, builder.mul(q, value)), numbers, quotients)
        return context.make_tuple(builder, result, [packed(builder, part, items) for items in (quotients, rests)])

    return result(x, divisor), generate


@_primitive
def within(_: Any, x: Any, size: Any) -> Any:
    def emit(builder: Any, numbers: Array, sizes: Array) -> Array:
        return each(lambda a, b: builder.icmp_unsigned("<", a, b), numbers, sizes)  # a negative number is then huge

    return _made(result_type(types.boolean, x, size), [x, size], emit)


def _pointer(builder: Any, base: Any, index: Any, width: int, item: Any = F32) -> Any:
    """To `width` items at `index`: in global memory from the address `base`, or in shared memory if that is None."""
    if base is None:
        if "shared_memory" not in builder.module.globals:
            block = ir.GlobalVariable(builder.module, ir.ArrayType(F32, 0), "shared_memory", _SHARED)
            block.linkage = "external"
            block.align = 16
        first = builder.gep(builder.module.globals["shared_memory"], [I32(0), index], inbounds=True)
    else:
        first = builder.gep(builder.inttoptr(base, item.as_pointer(_GLOBAL)), [builder.sext(index, I64)], inbounds=True)
    return first if width == 1 else builder.bitcast(first, ir.VectorType(item, width).as_pointer(first.type.addrspace))


def _read(builder: Any, base: Any, index: Any, width: int) -> list[Any]:
    value = builder.load(_pointer(builder, base, index, width), align=4 * width)
    return [value] if width == 1 else [builder.extract_element(value, I32(at)) for at in range(width)]


def _write(builder: Any, base: Any, indices: Array, width: int, wanted: Array, values: Array) -> None:
    for (index, chosen), run in zip(np.broadcast(indices, wanted), values.reshape(-1, width), strict=True):
        value = run[0] if width == 1 else ir.VectorType(F32, width)(ir.Undefined)
        for at, item in enumerate(run if width > 1 else ()):
            value = builder.insert_element(value, item, I32(at))
        with builder.if_then(chosen):
            builder.store(value, _pointer(builder, base, index, width), align=4 * width)


def _loaded_type(width: Any, *kinds: Any) -> TileType:
    rows, columns = shape_of(*kinds)
    return TileType(types.float32, (rows, columns * width.literal_value))


def _addressed(made: Any, address: Any) -> Any:
    """Like `_made`'s result, for an intrinsic whose first operand is an address. `made` takes that, as LLVM has it."""
    signature, _ = made(None)

    def generate(context: Any, builder: Any, _: Any, values: Sequence[Any]) -> Any:
        return made(values[0])[1](context, builder, signature, values[1:])

    return signature.return_type(address, *signature.args), generate


@_primitive
def load(_: Any, address: Any, index: Any, width: Any, wanted: Any, fill: Any) -> Any:
    result = _loaded_type(width, index, wanted)

    def emit(base: Any, builder: Any, indices: Array, _: Array, conditions: Array, fills: Array) -> Array:
        items = []
        for at, chosen in np.broadcast(indices, conditions):
            skipped = builder.block
            with builder.if_then(chosen):
                run = _read(builder, base, at, width.literal_value)
                taken = builder.block
            for value in run:
                merged = builder.phi(F32)
                items.append(merged)
                merged.add_incoming(value, taken)
                merged.add_incoming(fills.item(), skipped)
        return grid(items, result.shape)

    return _addressed(lambda base: _made(result, [index, width, wanted, fill], lambda *x: emit(base, *x), [3]), address)


@_primitive
def load_integer(_: Any, address: Any, index: Any) -> Any:
    def emit(base: Any, builder: Any, indices: Array) -> Array:
        return each(lambda at: builder.load(_pointer(builder, base, at, 1, I32), align=4), indices)

    return _addressed(lambda base: _made(types.int32, [index], lambda *x: emit(base, *x)), address)


@_primitive
def store(_: Any, address: Any, index: Any, width: Any, wanted: Any, values: Any) -> Any:
    def emit(base: Any, builder: Any, indices: Array, _: Array, conditions: Array, items: Array) -> None:
        _write(builder, base, indices, width.literal_value, conditions, items)

    operands = [index, width, wanted, values]
    return _addressed(lambda base: _made(types.none, operands, lambda *x: emit(base, *x)), address)


@_primitive
def load_shared(_: Any, index: Any, width: Any) -> Any:
    result = _loaded_type(width, index)

    def emit(builder: Any, indices: Array, _: Array) -> Array:
        return grid([x for at in indices.flat for x in _read(builder, None, at, width.literal_value)], result.shape)

    return _made(result, [index, width], emit)


@_primitive
def store_shared(_: Any, index: Any, width: Any, wanted: Any, values: Any) -> Any:
    def emit(builder: Any, indices: Array, _: Array, conditions: Array, items: Array) -> None:
        _write(builder, None, indices, width.literal_value, conditions, items)

    return _made(types.none, [index, width, wanted, values], emit)


@_primitive
def add_product(_: Any, sums: Any, depth: Any, left: Any, left_row: Any, right: Any, right_row: Any) -> Any:
    def emit(builder: Any, totals: Array, _: Array, a_first: Array, __: Array, b_first: Array, ___: Array) -> Array:
        def row(first: Array, shift: int) -> list[Any]:
            return [x for at in first.flat for x in _read(builder, None, builder.add(at, I32(shift), flags=["nsw"]), 4)]

        for k in range(depth.literal_value):
            a = row(a_first, k * left_row.literal_value)
            b = row(b_first, k * right_row.literal_value)
            totals = each(lambda *x: _call(builder, "llvm.fma.f32", *x), grid(a, (-1, 1)), grid(b, (1, -1)), totals)
        return totals

    return _made(sums, [sums, depth, left, left_row, right, right_row], emit)


@_primitive
def where(_: Any, condition: Any, a: Any, b: Any) -> Any:
    result = result_type(types.float32, condition, a, b)
    return _made(result, [condition, a, b], lambda builder, *x: each(builder.select, *x), floats=[1, 2])


@_primitive
def reciprocal(_: Any, x: Any) -> Any:
    instruction = ir.InlineAsm(ir.FunctionType(F32, [F32]), "rcp.approx.ftz.f32 $0, $1;", "=f,f")
    return _made(x, [x], lambda builder, items: each(lambda item: builder.call(instruction, [item]), items))


def _extreme(comparison: str) -> Any:
    """The intrinsic for a maximum or a minimum, in which a NaN wins."""

    def define(_: Any, a: Any, b: Any) -> Any:
        def emit(builder: Any, *operands: Array) -> Array:
            def choose(x: Any, y: Any) -> Any:
                if x.type == I32:
                    return builder.select(builder.icmp_signed(comparison, x, y), x, y)
                wins = builder.or_(builder.fcmp_ordered(comparison, x, y), builder.fcmp_unordered("uno", x, x))
                return builder.select(wins, x, y)

            return each(choose, *operands)

        return _made(result_type(dtype_of(a), a, b), [a, b], emit)

    return _primitive(define)


def _libdevice(name: str) -> Any:
    """An intrinsic that calls a function of NVIDIA's maths library on each element."""

    def define(_: Any, x: Any) -> Any:
        return _made(x, [x], lambda builder, items: each(lambda item: _call(builder, name, item), items))

    return _primitive(define)


maximum = _extreme(">")
minimum = _extreme("<")
absolute = _libdevice("__nv_fabsf")
sqrt = _libdevice("__nv_sqrtf")
floor = _libdevice("__nv_floorf")
rint = _libdevice("__nv_rintf")
tanh = _libdevice("__nv_tanhf")
erf = _libdevice("__nv_erff")
exp = _libdevice("__nv_expf")
expm1 = _libdevice("__nv_expm1f")
log = _libdevice("__nv_logf")
log1p = _libdevice("__nv_log1pf")
