"""The `cpu` backend: tuned Numba kernels, run by one native loop.

`simd/` gives Numba vector registers, `kernels/` are written on it, and `steps/` choose kernels for nodes and fill in
their parameters. Images are stored channels-last. Reshapes, transposes and slices are views, and cost nothing.
"""

from workbench.backends.cpu.backend import Cpu

__all__ = ["Cpu"]
