"""The `cuda` backend: Numba CUDA kernels for float32, on an NVIDIA GPU or in Numba's simulator.

| Part | Does |
|---|---|
| `backend.py` | says which nodes the backend takes, and opens the device |
| `fusion/` | which nodes run as one step, and why others do not |
| `operators/` | builds the steps for each operator: chooses kernels, and fills in their parameters |
| `tiling/`, `packing.py` | the tile of a GEMM, and the layout of weights |
| `launch.py`, `parameters.py` | one launch of a kernel, and the check of its parameters |
| `kernels/`, `simt/` | the kernels, and the register tiles that they are written on |
| `compiler.py` | makes machine code, and keeps it on disk |
| `executor/` | runs steps on the GPU or in the simulator |
"""

from workbench.backends.cuda.backend import Cuda

__all__ = ["Cuda"]
