"""Tiles as a type of Numba's CUDA target. Each element is an LLVM value of its own, and so gets a register."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba.cuda import types
from numba.cuda.extending import lower_builtin, models, register_model, type_callable

from workbench.tensors.types import Array

F32 = ir.FloatType()
I32 = ir.IntType(32)
I64 = ir.IntType(64)
BIT = ir.IntType(1)
_ELEMENTS = {types.float32: F32, types.int32: I32, types.boolean: BIT}


class TileType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, shape: tuple[int, ...]) -> None:
        self.dtype = dtype
        self.shape = shape
        super().__init__(f"Tile({dtype}, {shape[0]}x{shape[1]})")


@register_model(TileType)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, tile: TileType) -> None:
        super().__init__(manager, tile, ir.ArrayType(_ELEMENTS[tile.dtype], tile.shape[0] * tile.shape[1]))


def dtype_of(kind: Any) -> Any:
    if isinstance(kind, TileType):
        return kind.dtype
    if isinstance(kind, types.Float):
        return types.float32
    return types.int32 if isinstance(kind, types.Integer) else types.boolean


def shape_of(*kinds: Any) -> tuple[int, ...]:
    return np.broadcast_shapes((1, 1), *(kind.shape for kind in kinds if isinstance(kind, TileType)))


def result_type(dtype: Any, *kinds: Any) -> Any:
    """A tile if any operand is one, else a number."""
    return TileType(dtype, shape_of(*kinds)) if any(isinstance(kind, TileType) for kind in kinds) else dtype


def elements(context: Any, builder: Any, kind: Any, value: Any, dtype: Any = None) -> Array:
    """A tile or a number as a 2-D array of LLVM values, converted to `dtype`."""
    if isinstance(kind, TileType):
        items = [builder.extract_value(value, at) for at in range(value.type.count)]
        items = [context.cast(builder, item, kind.dtype, dtype or kind.dtype) for item in items]
    else:
        items = [context.cast(builder, value, kind, dtype or dtype_of(kind))]
    return grid(items, shape_of(kind))


def grid(items: Sequence[Any], shape: tuple[int, ...]) -> Array:
    array = np.empty(len(items), object)
    array[:] = items
    return array.reshape(shape)


def packed(builder: Any, kind: Any, items: Array) -> Any:
    """The reverse of `elements`."""
    if not isinstance(kind, TileType):
        return items.item()
    value = ir.ArrayType(_ELEMENTS[kind.dtype], kind.shape[0] * kind.shape[1])(ir.Undefined)
    for at, item in enumerate(np.broadcast_to(items, kind.shape).flat):
        value = builder.insert_value(value, item, at)
    return value


def each(function: Callable[..., Any], *operands: Array) -> Array:
    together = np.broadcast(*operands)
    return grid([function(*items) for items in together], together.shape)


def _define(functions: Sequence[Any], on_floats: str, on_integers: str, comparison: str = "") -> None:
    """An operator, given the names of the IR builder's methods for it."""

    def common(*kinds: Any) -> Any:
        return next(dtype for dtype in _ELEMENTS if dtype in map(dtype_of, kinds))

    def typer(a: Any, b: Any) -> Any:
        tiled = isinstance(a, TileType) or isinstance(b, TileType)
        return result_type(types.boolean if comparison else common(a, b), a, b) if tiled else None

    def lower(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        dtype = common(*signature.args)
        emit = getattr(builder, on_floats if dtype == types.float32 else on_integers)
        a, b = (elements(context, builder, *pair, dtype) for pair in zip(signature.args, values, strict=True))
        results = each(lambda x, y: emit(comparison, x, y) if comparison else emit(x, y), a, b)
        return packed(builder, signature.return_type, results)

    for function in functions:
        type_callable(function)(lambda _: typer)
        for plain in (types.Number, types.Boolean):
            lower_builtin(function, TileType, plain)(lower)
            lower_builtin(function, plain, TileType)(lower)
        lower_builtin(function, TileType, TileType)(lower)


_define([operator.add, operator.iadd], "fadd", "add")
_define([operator.sub], "fsub", "sub")
_define([operator.mul], "fmul", "mul")
_define([operator.truediv], "fdiv", "")
_define([operator.and_], "", "and_")
_define([operator.lt], "fcmp_ordered", "icmp_signed", "<")
