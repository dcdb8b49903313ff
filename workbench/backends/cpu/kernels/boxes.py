"""Greedy non-maximum suppression."""

from workbench.backends.cpu import simd
from workbench.backends.cpu.isa import FLOAT, LANES
from workbench.backends.cpu.jit.compiler import inline, kernel
from workbench.backends.cpu.jit.params import FloatAddress, Int64Address, Params
from workbench.backends.cpu.simd.kinds import Tile


class SuppressionParams(Params):
    """`table` has a row each of tops, lefts, bottoms, rights and zeros, for boxes that come best first.

    The last row marks those that are dropped. Rows are `pitch` bytes apart, and have a vector to spare.
    """

    table: FloatAddress
    pitch: int
    count: int
    overlap: float
    most: int
    kept: Int64Address  # where to list the survivors, after their number


@inline
def extent(low: Tile, high: Tile) -> Tile:
    return simd.maximum(high - low, 0.0)


@kernel
def suppress(p: SuppressionParams) -> None:
    pitch, kept = p.pitch, 0
    for best in range(p.count):
        at = p.table + best * FLOAT
        if kept == p.most:
            break
        if simd.read(at + 4 * pitch, 0) & 0xFFFFFFFF:
            continue
        kept += 1
        simd.write(p.kept, kept, best)
        top, left = simd.broadcast(at), simd.broadcast(at + pitch)
        bottom, right = simd.broadcast(at + 2 * pitch), simd.broadcast(at + 3 * pitch)
        area = extent(top, bottom) * extent(left, right)
        for rivals in range(at + FLOAT, p.table + p.count * FLOAT, LANES * FLOAT):
            y0, x0 = simd.load(rivals, 1), simd.load(rivals + pitch, 1)
            y1, x1 = simd.load(rivals + 2 * pitch, 1), simd.load(rivals + 3 * pitch, 1)
            shared = extent(simd.maximum(top, y0), simd.minimum(bottom, y1))
            shared *= extent(simd.maximum(left, x0), simd.minimum(right, x1))
            union = area + extent(y0, y1) * extent(x0, x1) - shared
            ratio, marks = simd.if_negative(0.0 - union, shared / union, 0.0), rivals + 4 * pitch
            simd.store(marks, simd.if_negative(p.overlap - ratio, 1.0, simd.load(marks, 1)))
    simd.write(p.kept, 0, kept)
