"""Greedy non-maximum suppression. Boxes come off a heap, best first, and each is compared with those that were kept."""

from typing import Any

from workbench.backends.cpu import simd
from workbench.backends.cpu.isa import FLOAT, LANES, VECTOR
from workbench.backends.cpu.jit.compiler import inline, kernel
from workbench.backends.cpu.jit.params import FloatAddress, Int64Address, Params
from workbench.backends.cpu.kernels.ranking import sifter
from workbench.backends.cpu.simd import FLOAT32, INT64

_VECTORS = 2  # of kept boxes that are compared at once
SPARE = _VECTORS * LANES
_sift = sifter(largest=True, best_on_top=True)


class SuppressionParams(Params):
    """`corners` is [images, 4, count]: tops, lefts, bottoms and rights. `scores` is [images, classes, count]."""

    corners: FloatAddress
    scores: FloatAddress
    images: int
    classes: int
    count: int
    most: int
    overlap: float
    floor: float
    heap_scores: FloatAddress  # room for `count`
    heap_indices: Int64Address
    kept: FloatAddress  # five rows, for the corners and the areas, that each have room for `most` and `SPARE` more
    pitch: int  # the bytes of such a row
    results: Int64Address  # where to write rows of (image, class, box), after a row that begins with their number


@inline
def overlaps_any(p: SuppressionParams, kept: int, box: Any, area: Any, answer: int) -> Any:
    """Whether a box overlaps one of the `kept` ones too much. `answer` is room for a vector."""
    top, left, bottom, right = box
    pitch = p.pitch
    for first in range(0, kept, SPARE):
        at = p.kept + first * FLOAT
        y0 = simd.clamp(simd.load(at, _VECTORS), top, bottom)
        x0 = simd.clamp(simd.load(at + pitch, _VECTORS), left, right)
        y1 = simd.clamp(simd.load(at + 2 * pitch, _VECTORS), top, bottom)
        x1 = simd.clamp(simd.load(at + 3 * pitch, _VECTORS), left, right)
        shared = (y1 - y0) * (x1 - x0)
        union = simd.load(at + 4 * pitch, _VECTORS) + area - shared
        ratio = simd.if_negative(0.0 - union, shared / union, 0.0)
        too_much = simd.first_lanes(simd.if_negative(p.overlap - ratio, 1.0, 0.0), kept - first)
        simd.store_first(answer, simd.sum_lanes(too_much), 1)
        if simd.numbers_at(answer, FLOAT32)[0] > 0:
            return True
    return False


@kernel
def suppress(p: SuppressionParams) -> None:
    count = p.count
    values = simd.numbers_at(p.heap_scores, FLOAT32)
    indices = simd.numbers_at(p.heap_indices, INT64)
    answer = simd.stack_memory(VECTOR)
    found = 0
    for group in range(p.images * p.classes):
        corners = simd.numbers_at(p.corners + group // p.classes * 4 * count * FLOAT, FLOAT32)
        scores = simd.numbers_at(p.scores + group * count * FLOAT, FLOAT32)
        floor = p.floor
        waiting = 0
        for at in range(count):
            if scores[at] > floor:
                values[waiting] = scores[at]
                indices[waiting] = at
                waiting += 1
        for at in range(waiting // 2 - 1, -1, -1):
            _sift(values, indices, waiting, at, values[at], indices[at])
        kept = 0
        while waiting and kept < p.most:
            best = indices[0]
            waiting -= 1
            _sift(values, indices, waiting, 0, values[waiting], indices[waiting])
            top = corners[best]
            left = corners[count + best]
            box = (top, left, max(corners[2 * count + best], top), max(corners[3 * count + best], left))
            area = (box[2] - top) * (box[3] - left)
            if overlaps_any(p, kept, box, area, answer):
                continue
            for row in range(4):
                simd.numbers_at(p.kept + row * p.pitch, FLOAT32)[kept] = box[row]
            simd.numbers_at(p.kept + 4 * p.pitch, FLOAT32)[kept] = area
            kept += 1
            found += 1
            simd.write(p.results, 3 * found, group // p.classes)
            simd.write(p.results, 3 * found + 1, group % p.classes)
            simd.write(p.results, 3 * found + 2, best)
    simd.write(p.results, 0, found)
