"""Vector registers as Numba values: the only package that speaks LLVM.

A *tile* is rows x cols vectors of `LANES` float32 numbers, unless `bits_as` makes them integers. Its size is part of
its type, so it stays in registers for as long as a loop runs. Tiles take `+ - * /`, with each other or with numbers,
and broadcast as NumPy's arrays do. Addresses are plain integers that count bytes, and nothing checks them. Parameters
written in capitals must be constants: numbers or plain global names, not attributes of a module.

The functions need Numba, so they are imported when a kernel that is being compiled first asks for one.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from workbench.backends.cpu.isa import LANES as LANES
from workbench.backends.cpu.isa import VECTOR as VECTOR
from workbench.backends.cpu.simd.kinds import *

if TYPE_CHECKING:
    from workbench.backends.cpu.simd.primitives import *
else:

    def __getattr__(name: str) -> Any:
        if name.startswith("_"):  # such as what `inspect` asks of every module
            raise AttributeError(name)
        return getattr(import_module(f"{__name__}.primitives"), name)
