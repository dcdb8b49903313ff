"""Dot products of small numbers within each 32-bit lane; for integers, by the best instruction that is exact.

The sums of x86's `pmaddubsw` saturate at 16 bits, so it serves only for weights that cannot make them so large.
"""

from functools import reduce

from llvmlite import ir

from workbench.backends.cpu.isa import LANES, VNNI, X86
from workbench.backends.cpu.simd.kinds import BFLOAT16_PAIRS, INT16, UINT8_PAIRS
from workbench.backends.cpu.simd.tiles import FLOATS, I8, I16, I32, INTEGERS, Emitter, Ir

_PMADDUBSW = {16: "avx512.pmaddubs.w.512", 8: "avx2.pmadd.ub.sw"}
_PMADDWD = {16: "avx512.pmaddw.d.512", 8: "avx2.pmadd.wd", 4: "sse2.pmadd.wd"}


class _Bfloat(ir.Type):  # type: ignore[misc]
    def _to_string(self) -> str:
        return "bfloat"


_BFLOATS = ir.VectorType(_Bfloat(), 2 * LANES)


def add_dot_products(e: Emitter, kind: int, a: Ir, b: Ir, sums: Ir) -> Ir:
    """Pairs of int16 or of bfloat16, or fours of uint8 by int8. The vectors come and go as the bits of floats."""
    if kind == BFLOAT16_PAIRS:
        a = e.bitcast(a, _BFLOATS)
        b = e.bitcast(b, _BFLOATS)
        return e.function("llvm.x86.avx512bf16.dpbf16ps.512", FLOATS, sums, a, b)
    group = 2 if kind == INT16 else 4
    a, b = (e.bitcast(x, ir.VectorType(I16 if kind == INT16 else I8, group * LANES)) for x in (a, b))
    sums = e.bitcast(sums, INTEGERS)
    if kind == INT16 and X86:  # where there is VNNI, LLVM fuses this with the addition
        sums = e.add(sums, e.function(f"llvm.x86.{_PMADDWD[LANES]}", INTEGERS, a, b))
    elif kind == UINT8_PAIRS:
        pairs = e.function(f"llvm.x86.{_PMADDUBSW[LANES]}", ir.VectorType(I16, 2 * LANES), a, b)
        sums = e.add(sums, e.function(f"llvm.x86.{_PMADDWD[LANES]}", INTEGERS, pairs, e.splat(I16(1), 2 * LANES)))
    elif kind != INT16 and VNNI:
        sums = e.function(f"llvm.x86.avx512.vpdpbusd.{32 * LANES}", INTEGERS, sums, a, b)
    else:
        wide = ir.VectorType(I32, group * LANES)
        products = e.mul((e.sext if kind == INT16 else e.zext)(a, wide), e.sext(b, wide))
        sums = reduce(
            e.add, (e.shuffle(products, products, range(i, group * LANES, group)) for i in range(group)), sums
        )
    return e.bitcast(sums, FLOATS)
