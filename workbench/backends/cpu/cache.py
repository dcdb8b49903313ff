"""Where the cpu backend's machine code is kept."""

import platform
import sys
from functools import cache
from pathlib import Path

from workbench.backends.cache import folder_for
from workbench.backends.cpu import isa


@cache
def folder() -> Path:
    here = Path(__file__).parent
    sources = [here / "isa.py", here / "jit.py", *sorted(here.glob("simd/*.py")), *sorted(here.glob("kernels/*.py"))]
    return folder_for(sources, (sys.platform, platform.machine(), isa.CPU_NAME, isa.FEATURES))
