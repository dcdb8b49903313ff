"""Kernels that do nothing useful, as fast as the machine can."""

from workbench.backends.cpu import simd
from workbench.backends.cpu.isa import VECTOR
from workbench.backends.cpu.jit.compiler import kernel
from workbench.backends.cpu.jit.params import FloatAddress, Params

CHAINS = 12  # independent sums: more than the FMA units' latency times their number


class ProbeParams(Params):
    memory: FloatAddress
    count: int


@kernel
def multiply_adds(p: ProbeParams, task: int, scratch: int) -> None:
    """`count` multiply-adds on each of CHAINS vectors."""
    x, factor = simd.load(p.memory, CHAINS), simd.broadcast(p.memory)
    for _ in range(p.count):
        x = simd.multiply_add(x, factor, factor)
    simd.store(scratch, x)


@kernel
def read_through(p: ProbeParams, task: int, scratch: int) -> None:
    """Read this task's `count` bytes."""
    total = simd.fill(0.0, 1, 4)
    for address in range(p.memory + task * p.count, p.memory + (task + 1) * p.count, 4 * VECTOR):
        total += simd.load(address, 4)
    simd.store(scratch, total)
