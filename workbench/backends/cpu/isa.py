"""The processor that kernels are compiled for.

Numba's NUMBA_CPU_NAME and NUMBA_CPU_FEATURES are followed, so that one machine can test the narrower targets.
"""

import os
import platform
from pathlib import Path

from llvmlite import binding

CPU_NAME: str = os.environ.get("NUMBA_CPU_NAME") or binding.get_host_cpu_name()
_OWN_FEATURES = "" if CPU_NAME == "generic" else binding.get_host_cpu_features().flatten()
FEATURES: str = os.environ.get("NUMBA_CPU_FEATURES", _OWN_FEATURES)
X86 = platform.machine().lower() in ("x86_64", "amd64")


def has(feature: str) -> bool:
    return f"+{feature}" in FEATURES.split(",")


def _l2_bytes() -> int:
    try:
        return int(Path("/sys/devices/system/cpu/cpu0/cache/index2/size").read_text().strip().removesuffix("K")) << 10
    except (OSError, ValueError):
        return 1 << 20


LANES = 16 if has("avx512bw") else 8 if has("avx2") else 4  # float32 numbers in a vector register
REGISTERS = 32 if LANES == 16 or not X86 else 16
VNNI = has("avx512vnni") or (LANES < 16 and has("avxvnni"))  # four 8-bit products in a lane at once
BYTE_PAIRS = X86 and LANES >= 8  # two 8-bit products in 16 bits, which can saturate
BYTE_TABLES = LANES == 16 and has("avx512vbmi")  # 64 look-ups in a table of 128 bytes at once
BFLOAT16_DOTS = LANES == 16 and has("avx512bf16")  # two bfloat16 products in a lane at once
FLOAT = 4  # bytes
VECTOR = LANES * FLOAT
L2_BYTES = min(max(_l2_bytes(), 1 << 18), 1 << 21)  # a larger one is shared among cores

# Register tiles for a matrix product, as (rows, vectors). Each leaves room for a row of weights and one input.
TILES = ((6, 4), (5, 5), (8, 3), (10, 2), (10, 1), (1, 4)) if REGISTERS == 32 else ((6, 2), (4, 3), (10, 1), (1, 4))
