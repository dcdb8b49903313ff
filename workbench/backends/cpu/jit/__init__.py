"""From Python functions to machine code.

| File | Job |
|---|---|
| `params.py` | checks what a kernel is given |
| `compiler.py` | `@kernel`, and the way from one to its address |
| `frontend.py` | Numba turns Python into LLVM's intermediate code |
| `native.py` | LLVM turns that into machine code, and loads it |
| `cache.py` | where machine code is kept |
| `helpers.py` | other processes, which compile side by side |

Numba takes long to import, so only `frontend.py` does that, and only if a kernel is not in the cache.
"""
