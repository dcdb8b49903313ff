"""Vector registers as Numba values: the only package that speaks LLVM.

A *tile* is rows x cols vectors of `LANES` float32 numbers, unless `bits_as` makes them integers. Its size is part of
its type, so it stays in registers for as long as a loop runs. Tiles take `+ - * /`, with each other or with numbers,
and broadcast as NumPy's arrays do. Addresses are plain integers that count bytes, and nothing checks them. Parameters
written in capitals must be constants: numbers or plain global names, not attributes of a module.
"""

from workbench.backends.cpu.isa import LANES as LANES
from workbench.backends.cpu.isa import VECTOR as VECTOR
from workbench.backends.cpu.simd.arithmetic import *
from workbench.backends.cpu.simd.integers import *
from workbench.backends.cpu.simd.machine import *
from workbench.backends.cpu.simd.tiles import BFLOAT16 as BFLOAT16
from workbench.backends.cpu.simd.tiles import BFLOAT16_PAIRS as BFLOAT16_PAIRS
from workbench.backends.cpu.simd.tiles import FLOAT16 as FLOAT16
from workbench.backends.cpu.simd.tiles import FLOAT32 as FLOAT32
from workbench.backends.cpu.simd.tiles import INT8 as INT8
from workbench.backends.cpu.simd.tiles import INT16 as INT16
from workbench.backends.cpu.simd.tiles import INT32 as INT32
from workbench.backends.cpu.simd.tiles import UINT8 as UINT8
from workbench.backends.cpu.simd.transfers import *
