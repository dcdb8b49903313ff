"""What kernels are written on: *tiles*, small 2-D arrays of float32, int32 or bool that a thread keeps in registers.

Tiles take NumPy's operators, and broadcast as its arrays do. Numbers that meet one become 32 bits wide, so no float64
or int64 arithmetic creeps in. `simulated` says what each function means, in NumPy, and serves Numba's simulator;
`compiled` gives each to Numba's CUDA target as straight-line code.
"""

from typing import TYPE_CHECKING

from numba import cuda

SIMULATED = bool(cuda.config.ENABLE_CUDASIM)

if TYPE_CHECKING or SIMULATED:
    from workbench.backends.cuda.simt.simulated import *
else:
    from workbench.backends.cuda.simt.compiled import *
