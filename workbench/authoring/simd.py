"""Vector registers as Numba values, for kernels of your own. Its functions work inside Numba-compiled code only.

A *tile* is ROWS x COLS vectors of `LANES` float32 numbers, and stays in registers. Tiles take `+ - * /`, with each
other or with numbers, and broadcast as NumPy's arrays do. ROWS and COLS must be numbers or plain global names.

    sums = simd.fill(0.0, 4, 2)
    for k in range(a.shape[1]):
        sums += simd.broadcast(a, i, k, 4) * simd.load(b, k, j, 1, 2)
    simd.store(out, i, j, sums)
"""

from workbench.backends.cpu.isa import LANES, REGISTERS
from workbench.backends.cpu.kernels.functions import exp, log, tanh
from workbench.backends.cpu.simd import absolute, fill, if_negative, max_lanes, maximum, minimum, sqrt, sum_lanes
from workbench.backends.cpu.simd.matrices import broadcast, load, store

__all__ = [
    "LANES",
    "REGISTERS",
    "absolute",
    "broadcast",
    "exp",
    "fill",
    "if_negative",
    "load",
    "log",
    "max_lanes",
    "maximum",
    "minimum",
    "sqrt",
    "store",
    "sum_lanes",
    "tanh",
]
