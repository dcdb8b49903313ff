"""What kernels need of the machine besides vectors: raw memory, calls by address, and atomic counters."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from workbench.backends.cpu.isa import X86
from workbench.backends.cpu.simd.kinds import FLOAT32, INT8, INT32, INT64, UINT8
from workbench.backends.cpu.simd.tiles import I8, I32, I64, Emitter, Ir, primitive

__all__ = [
    "atomic_add",
    "atomic_read",
    "atomic_write",
    "call",
    "copy_bytes",
    "invoke",
    "numbers_at",
    "pause",
    "read",
    "record_at",
    "set_float_mode",
    "stack_memory",
    "write",
]


@primitive(types.int64)
def read(e: Emitter, table: Ir, index: Ir) -> Ir:
    """An entry of a table of int64."""
    return e.load(e.pointer(table, I64, index), align=1)


@primitive(types.void)
def write(e: Emitter, table: Ir, index: Ir, value: Ir) -> None:
    e.store(value, e.pointer(table, I64, index), align=1)


_NUMBERS = {FLOAT32: types.float32, INT32: types.int32, INT64: types.int64, INT8: types.int8, UINT8: types.uint8}


@primitive(lambda address, kind: types.CPointer(_NUMBERS[kind]))
def numbers_at(e: Emitter, address: Ir, KIND: int) -> Ir:
    """The memory at `address`, to be indexed like a list of numbers of this kind."""
    return e.pointer(address, e.context.get_value_type(_NUMBERS[KIND]))


@primitive(types.void)
def copy_bytes(e: Emitter, target: Ir, source: Ir, count: Ir) -> None:
    """The two may overlap. A small constant count becomes a plain load and store."""
    pointers = (e.pointer(address, I8) for address in (target, source))
    e.function("llvm.memmove.p0.p0.i64", ir.VoidType(), *pointers, count, cgutils.false_bit)


@primitive(types.int64)
def stack_memory(e: Emitter, BYTES: int) -> Ir:
    """The address of memory that lasts until the kernel returns."""
    slot = cgutils.alloca_once(e.builder, ir.ArrayType(I8, BYTES))
    slot.align = 64
    return e.ptrtoint(slot, I64)


@primitive(lambda address, kind: kind.instance_type)
def record_at(e: Emitter, address: Ir, kind: Any) -> Ir:
    """The record of this type that lies at `address`."""
    return address


@primitive(types.int64)
def call(e: Emitter, function: Ir, arguments: list[Ir]) -> Ir:
    """Call a C function by its address, with a tuple of integers."""
    signature = ir.FunctionType(I64, [I64] * len(arguments))
    return e.call(e.inttoptr(function, signature.as_pointer()), arguments)


@primitive(types.void)
def invoke(e: Emitter, callee: Ir, arguments: list[Ir]) -> None:
    """Call another kernel with a tuple of integers. `callee` is its record, which begins with its address."""
    signature = ir.FunctionType(ir.VoidType(), [I64] * (1 + len(arguments)))
    e.call(e.inttoptr(e.load(e.pointer(callee, I64)), signature.as_pointer()), [callee, *arguments])


@primitive(types.int64)
def atomic_add(e: Emitter, address: Ir, amount: Ir) -> Ir:
    """Returns the value from before."""
    return e.atomic_rmw("add", e.pointer(address, I64), amount, "seq_cst")


@primitive(types.int64)
def atomic_read(e: Emitter, address: Ir) -> Ir:
    return e.load_atomic(e.pointer(address, I64), "seq_cst", 8)


@primitive(types.void)
def atomic_write(e: Emitter, address: Ir, value: Ir) -> None:
    e.store_atomic(value, e.pointer(address, I64), "seq_cst", 8)


@primitive(types.void)
def pause(e: Emitter) -> None:
    """Tell the processor that this is a spin loop."""
    if X86:
        e.function("llvm.x86.sse2.pause", ir.VoidType())


@primitive(types.int64)
def set_float_mode(e: Emitter, mode: Ir) -> Ir:
    """Set x86's MXCSR register for this thread, and return what it was. Elsewhere, do nothing."""
    if not X86:
        return mode
    slot = cgutils.alloca_once(e.builder, I32)
    e.function("llvm.x86.sse.stmxcsr", ir.VoidType(), slot)
    before = e.load(slot)
    e.store(e.trunc(mode, I32), slot)
    e.function("llvm.x86.sse.ldmxcsr", ir.VoidType(), slot)
    return e.zext(before, I64)
