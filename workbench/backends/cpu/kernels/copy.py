"""Moving elements of any type: a strided copy serves transposing, slicing, joining, padding and broadcasting."""

from typing import Annotated, TypeAlias

from workbench.backends.cpu import simd
from workbench.backends.cpu.isa import FLOAT, LANES
from workbench.backends.cpu.jit.compiler import Body, kernel, kernel_family, record_type
from workbench.backends.cpu.jit.params import Address, Calls, Int64Address, Numbers, Params


class PlaneParams(Params):
    """The strides of rows and of the items in a row, on each side."""

    source_row: int
    source_item: int
    target_row: int
    target_item: int


PlaneKernel: TypeAlias = Annotated[int, Calls("source, target, rows, items", PlaneParams)]


@kernel_family
def copy_plane(itemsize: int) -> Body:
    def run(p: PlaneParams, source: int, target: int, rows: int, items: int) -> None:
        source_row = p.source_row
        source_item = p.source_item
        target_row = p.target_row
        target_item = p.target_item
        if source_item == itemsize and target_item == itemsize:
            if source_row == target_row == items * itemsize:
                rows, items = 1, rows * items
            for r in range(rows):
                here = source + r * source_row
                there = target + r * target_row
                if itemsize == FLOAT and items <= 2 * LANES:  # too short to be worth a call
                    simd.store_first(there, simd.load_first(here, 2, items, 0.0), items)
                else:
                    simd.copy_bytes(there, here, items * itemsize)
        elif itemsize == source_row == target_item == FLOAT and min(rows, items) >= LANES:
            for block in range(0, rows, LANES):
                r = min(block, rows - LANES)  # the last square overlaps the one before
                for other in range(0, items, LANES):
                    i = min(other, items - LANES)
                    square = simd.load(simd.strided(source + r * FLOAT + i * source_item, source_item, LANES), 1)
                    simd.store(
                        simd.strided(target + r * target_row + i * FLOAT, target_row, LANES), simd.transpose(square)
                    )
        elif (
            itemsize == source_row == target_item == FLOAT and items == 3 and target_row == 3 * FLOAT and rows >= LANES
        ):
            for block in range(0, rows, LANES):  # a picture's three planes
                r = min(block, rows - LANES)
                simd.store(
                    target + r * target_row,
                    simd.interleave(simd.load(simd.strided(source + r * FLOAT, source_item, 3), 1)),
                )
        elif itemsize == target_item == FLOAT and source_item == 2 * FLOAT and items >= LANES // 2:
            for r in range(rows):  # half of a channel shuffle
                for i in range(0, items, LANES):
                    pairs = simd.load_first(source + r * source_row + i * source_item, 2, 2 * (items - i) - 1, 0.0)
                    simd.store_first(target + r * target_row + i * FLOAT, simd.even_lanes(pairs), items - i)
        else:
            if items < 8 and items < rows:  # the longer loop goes inside
                rows, items = items, rows
                source_row, source_item, target_row, target_item = source_item, source_row, target_item, target_row
            for r in range(rows):
                here = source + r * source_row
                there = target + r * target_row
                for _ in range(items):
                    simd.copy_bytes(there, here, itemsize)
                    here = here + source_item
                    there = there + target_item

    return run


class CopyParams(Params):
    """Planes, each cut into `chunks` of rows; a task is `batch` of those."""

    plane: PlaneKernel
    source: Address
    target: Address
    loops: Numbers  # rows of (count, source stride, target stride), innermost first
    depth: int
    rows: int
    items: int
    chunk: int
    chunks: int
    batch: int
    total: int


PLANE = record_type(PlaneParams)


@kernel
def copy(p: CopyParams, task: int, scratch: int) -> None:
    plane = simd.record_at(p.plane, PLANE)
    for unit in range(task * p.batch, min((task + 1) * p.batch, p.total)):
        index = unit // p.chunks
        row = unit % p.chunks * p.chunk
        source = p.source + row * plane.source_row
        target = p.target + row * plane.target_row
        for loop in range(0, 3 * p.depth, 3):
            index, at = divmod(index, simd.read(p.loops, loop))
            source += at * simd.read(p.loops, loop + 1)
            target += at * simd.read(p.loops, loop + 2)
        simd.invoke(p.plane, (source, target, min(p.chunk, p.rows - row), p.items))


class GatherParams(Params):
    """From [outer, length, ...] to [outer, count, ...], both dense. A task is `batch` blocks of the result."""

    source: Address
    target: Address
    indices: Int64Address
    length: int
    count: int
    block_bytes: int
    batch: int
    total: int
    fault: Int64Address  # where to leave 1 and an index that is out of range


@kernel
def gather(p: GatherParams, task: int, scratch: int) -> None:
    block = p.block_bytes
    outer, at = divmod(task * p.batch, p.count)
    for unit in range(task * p.batch, min((task + 1) * p.batch, p.total)):
        index = simd.read(p.indices, at)
        if -p.length <= index < p.length:
            place = outer * p.length + (index + p.length if index < 0 else index)
            simd.copy_bytes(p.target + unit * block, p.source + place * block, block)
        else:
            simd.write(p.fault, 0, 1)
            simd.write(p.fault, 1, index)
        outer, at = (outer + 1, 0) if at + 1 == p.count else (outer, at + 1)
