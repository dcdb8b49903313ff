"""Moving elements of any type: a strided copy serves transposing, slicing, joining, padding and broadcasting."""

from workbench.backends.cpu import simd
from workbench.backends.cpu.jit.compiler import kernel, record_type
from workbench.backends.cpu.jit.params import Address, Numbers, Params
from workbench.backends.cpu.kernels.planes import PlaneKernel, PlaneParams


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
