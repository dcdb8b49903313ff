"""The `cuda` backend: Numba CUDA kernels for float32, on an NVIDIA GPU or in Numba's simulator.

`simt/` gives kernels their registers, `kernels/` are written on it, and `steps/` choose kernels for nodes and fill in
their parameters. `segment` runs steps on a `device`, which is the `gpu` or the `simulator`.
"""

from workbench.backends.cuda.backend import Cuda

__all__ = ["Cuda"]
