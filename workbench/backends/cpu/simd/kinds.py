"""The names that kernels need before they are compiled. Nothing here imports Numba."""

from typing import Any, TypeAlias

Tile: TypeAlias = Any  # what a tile is in a kernel's annotations

# Kinds of number. A tile holds one of the first three; the others exist only in memory.
FLOAT32, INT32, INT16, INT8, UINT8, FLOAT16, BFLOAT16, BFLOAT16_PAIRS, INT64, UINT8_PAIRS = range(10)
# UINT8_PAIRS is UINT8, for weights of which no two neighbours sum to more than 128 or less than -128.
ITEMSIZES = {FLOAT32: 4, INT32: 4, INT16: 2, INT8: 1, UINT8: 1, UINT8_PAIRS: 1, INT64: 8}
