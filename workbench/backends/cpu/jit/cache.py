"""Where the cpu backend's machine code is kept."""

import platform
import sys
from functools import cache
from pathlib import Path

from workbench.backends.cache import folder_for
from workbench.backends.cpu import isa

_CPU = Path(__file__).parents[1]
_PACKAGE = _CPU.parents[1]


def sources() -> list[Path]:
    """Every file whose contents can change the machine code: the kernels, and all that they import."""
    own = [path for part in ("jit", "simd", "kernels") for path in sorted(_CPU.glob(f"{part}/*.py"))]
    return [*own, _CPU / "isa.py", _PACKAGE / "backends/opcodes.py", _PACKAGE / "tensors/layout.py"]


@cache
def folder() -> Path:
    return folder_for(sources(), (sys.platform, platform.machine(), isa.CPU_NAME, isa.FEATURES))
