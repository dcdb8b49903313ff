"""The `cpu` backend: tuned Numba kernels, run by one native loop.

| Part | Job |
|---|---|
| `backend.py` | which nodes it takes |
| `rewrites.py` | nodes that its kernels run better together, or apart |
| `fusion/` | which nodes share a step, and why others do not |
| `operators/` | the steps for each kind of node |
| `tiling/` | how a layer's work is cut up, and the cost model |
| `packing.py` | weights in the order in which kernels read them |
| `executor/` | the command buffer and the thread pool |
| `kernels/` | the loops themselves |
| `simd/`, `jit/` | vector registers for Numba; checked parameters, compiling and the cache |

Images are stored channels-last. Transposes, slices and most reshapes are views, and cost nothing.
"""
