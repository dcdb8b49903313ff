"""Reading at indices that a tensor holds. An index that is out of range reads nothing, and is reported."""

from workbench.backends.cpu import simd
from workbench.backends.cpu.jit.compiler import Body, inline, kernel_family
from workbench.backends.cpu.jit.params import Address, Int64Address, Numbers, Params


@inline
def report_index(fault: int, index: int, length: int) -> None:
    """Leave 1, an index that is out of range, and the length of its axis."""
    simd.write(fault, 0, 1)
    simd.write(fault, 1, index)
    simd.write(fault, 2, length)


class GatherParams(Params):
    """The result is dense, in rows of `count` blocks. A task is `batch` blocks.

    A block has `depth` indices, one for each of some axes of the source.
    """

    source: Address
    target: Address
    indices: Int64Address
    index_row: int  # the indices from one row to the next; 0 if all rows share them
    axes: Numbers  # for each index of a block, the length and the stride of its axis
    depth: int
    rows: Numbers  # where each row begins in the source
    column_stride: int  # how far each block of a row begins from the one before
    count: int
    block_bytes: int
    batch: int
    total: int
    fault: Int64Address  # for `report_index`


@kernel_family
def gather(fixed_bytes: int, one_axis: bool) -> Body:
    """If `fixed_bytes` is not 0, it is the size of a block, which is then copied with no call."""

    def run(p: GatherParams, task: int, scratch: int) -> None:
        block = fixed_bytes if fixed_bytes else p.block_bytes
        depth = 1 if one_axis else p.depth
        indices = p.indices
        axes = p.axes
        column_stride = p.column_stride
        count = p.count
        first_length = simd.read(axes, 0)
        first_stride = simd.read(axes, 1)
        begin = task * p.batch
        end = min(begin + p.batch, p.total)
        for row in range(begin // count, (end - 1) // count + 1):
            source = p.source + simd.read(p.rows, row)
            target = p.target + row * count * block
            first_index = row * p.index_row
            for column in range(max(begin - row * count, 0), min(end - row * count, count)):
                place = source + column * column_stride
                for axis in range(depth):
                    index = simd.read(indices, first_index + column * depth + axis)
                    length = first_length if one_axis else simd.read(axes, 2 * axis)
                    stride = first_stride if one_axis else simd.read(axes, 2 * axis + 1)
                    if (index < -length) | (index >= length):
                        report_index(p.fault, index, length)
                        return
                    place += (index + length if index < 0 else index) * stride
                simd.copy_bytes(target + column * block, place, block)

    return run
