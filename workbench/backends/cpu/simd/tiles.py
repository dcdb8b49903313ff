"""The tile type, and what the other modules here need to emit instructions."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from workbench.backends.cpu.isa import LANES
from workbench.backends.cpu.simd.kinds import FLOAT32, INT16, INT32

Ir: TypeAlias = Any  # an LLVM value or type
Cells: TypeAlias = list[list[Ir]]  # a tile's vectors, by row

I8 = ir.IntType(8)
I16 = ir.IntType(16)
I32 = ir.IntType(32)
I64 = ir.IntType(64)
F32 = ir.FloatType()
FLOATS = ir.VectorType(F32, LANES)
INTEGERS = ir.VectorType(I32, LANES)
VECTORS = {FLOAT32: FLOATS, INT32: INTEGERS, INT16: ir.VectorType(I16, 2 * LANES)}


class TileType(types.Type):  # type: ignore[misc]
    def __init__(self, rows: int, cols: int, kind: int = FLOAT32) -> None:
        self.rows = rows
        self.cols = cols
        self.kind = kind
        super().__init__(f"Tile{rows}x{cols}x{LANES}_{kind}")


@register_model(TileType)
class _TileModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, tile: TileType) -> None:
        super().__init__(manager, tile, ir.ArrayType(VECTORS[tile.kind], tile.rows * tile.cols))


class Emitter:
    """LLVM's instruction builder, which it stands in for, with shorthands for vectors."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context = context
        self.builder = builder

    def __getattr__(self, name: str) -> Any:
        return getattr(self.builder, name)

    def function(self, name: str, result: Ir, *args: Ir) -> Ir:
        """Call one of LLVM's intrinsics."""
        signature = ir.FunctionType(result, [arg.type for arg in args])
        return self.call(cgutils.get_or_insert_function(self.module, signature, name), args)

    def pointer(self, address: Ir, kind: Ir, index: Ir | int = 0) -> Ir:
        return self.gep(self.inttoptr(address, kind.as_pointer()), [I64(index) if isinstance(index, int) else index])

    def shuffle(self, a: Ir, b: Ir, lanes: Sequence[int]) -> Ir:
        return self.shuffle_vector(a, b, ir.VectorType(I32, len(lanes))(list(lanes)))

    def splat(self, scalar: Ir, lanes: int = LANES) -> Ir:
        first = self.insert_element(ir.VectorType(scalar.type, lanes)(ir.Undefined), scalar, I32(0))
        return self.shuffle(first, first, [0] * lanes)

    def multiply_add(self, a: Ir, b: Ir, c: Ir) -> Ir:
        return self.function(f"llvm.fmuladd.v{LANES}f32", FLOATS, a, b, c)

    def unpack(self, value: Ir, kind: Any) -> Any:
        """A tile as its cells, a tuple as a list, any float as float32 and any integer as int64."""
        if isinstance(kind, TileType):
            return [[self.extract_value(value, r * kind.cols + c) for c in range(kind.cols)] for r in range(kind.rows)]
        if isinstance(kind, types.BaseTuple):
            return [self.unpack(self.extract_value(value, at), item) for at, item in enumerate(kind)]
        if isinstance(kind, types.Array):
            return self.context.make_array(kind)(self.context, self.builder, value)
        if isinstance(kind, types.Number | types.Boolean):
            return self.context.cast(
                self.builder, value, kind, types.float32 if isinstance(kind, types.Float) else types.int64
            )
        return value

    def pack(self, result: Any, kind: Any) -> Ir:
        if kind == types.void:
            return self.context.get_dummy_value()
        if isinstance(kind, TileType):
            result = [cell for row in result for cell in row]
        if isinstance(kind, types.Record):
            return self.inttoptr(result, self.context.get_value_type(kind))
        return cgutils.pack_array(self.builder, result) if isinstance(result, list) else result


def primitive(result: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make `function(emitter, *arguments)`, which emits instructions, a function that kernels can call.

    Parameters named in capitals must be constants, and arrive as Python integers; the rest arrive as `Emitter.unpack`
    leaves them. `result` is the result's Numba type, or a function from the arguments' types and constants to it.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        signature = inspect.signature(function)
        constant = [name.isupper() for name in list(signature.parameters)[1:]]

        @functools.wraps(function)
        def typer(_: Any, *kinds: Any) -> Any:
            if any(
                fixed and not isinstance(kind, types.IntegerLiteral)
                for fixed, kind in zip(constant, kinds, strict=True)
            ):
                return None
            given = [
                kind.literal_value if fixed else types.unliteral(kind)
                for fixed, kind in zip(constant, kinds, strict=True)
            ]
            returns = result if isinstance(result, types.Type) else result(*given)

            def emit(context: Any, builder: Any, _: Any, values: Sequence[Ir]) -> Ir:
                e = Emitter(context, builder)
                args = (k if isinstance(k, int) else e.unpack(v, k) for v, k in zip(values, given, strict=True))
                return e.pack(function(e, *args), returns)

            return returns(
                *(kind if fixed else types.unliteral(kind) for fixed, kind in zip(constant, kinds, strict=True))
            ), emit

        made: Callable[..., Any] = intrinsic(prefer_literal=True)(typer)
        return made

    return decorate
