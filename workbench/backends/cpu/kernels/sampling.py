"""RoiAlign and GridSample. Places are worked out one at a time, and vectors run along the channels.

Places are float32, with each step in the order of the operator's own meaning, so that both round a tie the same way.
"""

from enum import IntEnum
from typing import Any

import numpy as np

from workbench.backends.cpu import simd
from workbench.backends.cpu.isa import FLOAT, LANES
from workbench.backends.cpu.jit.compiler import Body, inline, kernel_family
from workbench.backends.cpu.jit.params import FloatAddress, Int64Address, Numbers, Params
from workbench.backends.cpu.kernels.gather import report_index
from workbench.backends.cpu.simd import FLOAT32, INT64

_HALF = np.float32(0.5)
_ONE = np.float32(1)
_BOX_VECTORS = 4  # of channels that RoiAlign pools together
_TABLE_BYTES = 128  # room for four taps along each of three axes


class Pooling(IntEnum):
    AVERAGE = 0
    MAX = 1
    MAX_CORNER = 2


class Padding(IntEnum):
    ZEROS = 0
    BORDER = 1
    REFLECTION = 2


class RoiAlignParams(Params):
    """To a dense [boxes, rows, columns, channels]. A task is `batch` rows of bins."""

    source: FloatAddress
    boxes: FloatAddress
    images: Int64Address
    target: FloatAddress
    image_count: int
    height: int
    width: int
    channels: int
    image_stride: int
    row_stride: int
    pixel_stride: int
    rows: int
    columns: int
    samples: int  # along a side of a bin, or 0 for one a pixel
    most_samples: int
    scale: float
    aligned: bool
    batch: int
    total: int
    fault: Int64Address


@inline
def bins_along(p: RoiAlignParams, low: Any, high: Any, bins: int) -> tuple[Any, Any, Any]:
    """Where a box starts along an axis, the side of a bin, and the samples along that."""
    shift = _HALF if p.aligned else np.float32(0)
    start = low * p.scale - shift
    length = high * p.scale - shift - start
    side = (_ONE if length < 1 and not p.aligned else length) / np.float32(bins)
    if p.samples:
        return start, side, p.samples
    if side != side:
        return start, side, 1
    bounded = min(max(side, np.float32(0)), np.float32(p.most_samples))
    return start, side, int(bounded) + (int(bounded) < bounded)


@inline
def neighbours(place: Any, size: int, stride: int) -> tuple[int, int, Any]:
    """The offsets of the pixels before and after a place, and the weight of the second."""
    if place >= size - 1:
        return (size - 1) * stride, (size - 1) * stride, np.float32(0)
    if place > 0:
        low = int(place)
        return low * stride, (low + 1) * stride, place - np.float32(low)
    return 0, 0, np.float32(0) if place <= 0 else place  # a NaN goes on into the result


@kernel_family
def roi_align(pooling: int) -> Body:
    averages = pooling == Pooling.AVERAGE
    by_corner = pooling == Pooling.MAX_CORNER
    first = 0.0 if averages else -np.inf

    @inline
    def sample(p: RoiAlignParams, image: int, y: Any, x: Any, count: int) -> Any:
        top, bottom, down = neighbours(y, p.height, p.row_stride)
        left, right, across = neighbours(x, p.width, p.pixel_stride)
        a = simd.load_first(image + top + left, _BOX_VECTORS, count, 0.0) * ((_ONE - down) * (_ONE - across))
        b = simd.load_first(image + top + right, _BOX_VECTORS, count, 0.0) * ((_ONE - down) * across)
        c = simd.load_first(image + bottom + left, _BOX_VECTORS, count, 0.0) * (down * (_ONE - across))
        d = simd.load_first(image + bottom + right, _BOX_VECTORS, count, 0.0) * (down * across)
        return simd.maximum(simd.maximum(a, b), simd.maximum(c, d)) if by_corner else a + b + c + d

    def run(p: RoiAlignParams, task: int, scratch: int) -> None:
        for unit in range(task * p.batch, min((task + 1) * p.batch, p.total)):
            box = simd.numbers_at(p.boxes + unit // p.rows * 4 * FLOAT, FLOAT32)
            index = simd.read(p.images, unit // p.rows)
            if (index < -p.image_count) | (index >= p.image_count):
                report_index(p.fault, index, p.image_count)
                return
            image = p.source + (index + p.image_count if index < 0 else index) * p.image_stride
            left, width, across = bins_along(p, box[0], box[2], p.columns)
            top, height, down = bins_along(p, box[1], box[3], p.rows)
            top += np.float32(unit % p.rows) * height
            for column in range(p.columns):
                start = left + np.float32(column) * width
                target = p.target + (unit * p.columns + column) * p.channels * FLOAT
                for channel in range(0, p.channels, _BOX_VECTORS * LANES):
                    pooled = simd.fill(first, 1, _BOX_VECTORS)
                    inside = 0
                    for i in range(down):
                        y = top + (np.float32(i) + _HALF) * height / np.float32(down)
                        for j in range(0 if (y < -1) | (y > p.height) else across):
                            x = start + (np.float32(j) + _HALF) * width / np.float32(across)
                            if not ((x < -1) | (x > p.width)):
                                new = sample(p, image + channel * FLOAT, y, x, p.channels - channel)
                                pooled = pooled + new if averages else simd.maximum(pooled, new)
                                inside += 1
                    if averages:
                        pooled *= _ONE / np.float32(max(down * across, 1))
                    elif inside < max(down * across, 1):
                        pooled = simd.maximum(pooled, 0.0)
                    simd.store_first(target + channel * FLOAT, pooled, p.channels - channel)

    return run


class GridSampleParams(Params):
    """From a dense grid to a dense [images, points, channels]. A task is `batch` points."""

    source: FloatAddress
    grid: FloatAddress
    target: FloatAddress
    axes: Numbers  # the size and the stride of each axis of the map, the last first
    image_stride: int
    channels: int
    points: int  # of one image
    padding: Padding
    align_corners: bool
    far: float  # how far off a place may be
    cubic: float  # the slope of that filter
    batch: int
    total: int


@inline
def place_of(p: GridSampleParams, coordinate: Any, size: int) -> tuple[int, Any]:
    """The pixel before a coordinate, and how far past it that lies."""
    if p.align_corners:
        place = (coordinate + _ONE) * _HALF * np.float32(size - 1)
    else:
        place = ((coordinate + _ONE) * np.float32(size) - _ONE) * _HALF
    if not abs(place) <= p.far:
        return int(p.far if place > 0 else -p.far), np.float32(0) if place == place else place
    low = int(place) - (np.float32(int(place)) > place)
    return low, place - np.float32(low)


@inline
def padded(p: GridSampleParams, index: int, size: int) -> int:
    """The pixel that stands for this one, or -1 for a zero."""
    if 0 <= index < size:
        return index
    if p.padding == Padding.ZEROS:
        return -1
    if p.padding == Padding.BORDER:
        return 0 if index < 0 else size - 1
    period = max(2 * size - 2, 1) if p.align_corners else 2 * size
    phase = index % period
    return phase if phase < size else period - phase - (0 if p.align_corners else 1)


@inline
def cubic_weight(slope: Any, distance: Any) -> Any:
    if distance <= 1:
        return ((slope + 2) * distance - (slope + 3)) * distance * distance + 1
    return ((slope * distance - 5 * slope) * distance + 8 * slope) * distance - 4 * slope


@kernel_family
def grid_sample(axes: int, taps: int, vectors: int) -> Body:
    """`taps` are the pixels that it mixes along each axis: 1, 2 or 4."""
    corners = taps**axes

    def run(p: GridSampleParams, task: int, scratch: int) -> None:
        indices = simd.numbers_at(simd.stack_memory(_TABLE_BYTES), INT64)
        weights = simd.numbers_at(simd.stack_memory(_TABLE_BYTES), FLOAT32)
        channels = p.channels
        begin = task * p.batch
        end = min(begin + p.batch, p.total)
        for image in range(begin // p.points, (end - 1) // p.points + 1):
            source = p.source + image * p.image_stride
            for point in range(max(begin, image * p.points), min(end, (image + 1) * p.points)):
                coordinates = simd.numbers_at(p.grid + point * axes * FLOAT, FLOAT32)
                for axis in range(axes):
                    size = simd.read(p.axes, 2 * axis)
                    low, part = place_of(p, coordinates[axis], size)
                    for tap in range(taps):
                        if taps == 1:
                            step = int((part > _HALF) | ((part == _HALF) & (low % 2 == 1)))
                            weights[axis] = 1
                        elif taps == 2:
                            step = tap
                            weights[axis * taps + tap] = part if tap else _ONE - part
                        else:
                            step = tap - 1
                            weights[axis * taps + tap] = cubic_weight(p.cubic, abs(step - part))
                        indices[axis * taps + tap] = padded(p, low + step, size)
                for channel in range(0, channels, vectors * LANES):
                    total = simd.fill(0.0, 1, vectors)
                    for corner in range(corners):
                        pixel = source + channel * FLOAT
                        weight = _ONE
                        inside = True
                        rest = corner
                        for axis in range(axes):
                            at = axis * taps + rest % taps
                            rest //= taps
                            inside &= indices[at] >= 0
                            pixel += indices[at] * simd.read(p.axes, 2 * axis + 1)
                            weight *= weights[at]
                        if inside:
                            total += simd.load_first(pixel, vectors, channels - channel, 0.0) * weight
                    simd.store_first(p.target + (point * channels + channel) * FLOAT, total, channels - channel)

    return run
