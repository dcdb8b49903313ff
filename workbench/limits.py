"""What is refused before it can exhaust the machine. Each limit lies far above real models; docs/limits.md has all."""

from workbench.errors import ModelError
from workbench.machine import memory_limit

MAX_NODES = 1_000_000
MAX_NESTING = 30  # of local functions or of subgraphs, one within another
MAX_RANK = 32  # NumPy broadcasts no more, and some operators need twice their input's
MAX_PARTS = 65_536  # of a split, and so the most numbers in a list of sizes or axes

_SURELY_FITS = 1 << 26  # below this, the system is not asked


def require_memory(nbytes: int, what: str) -> None:
    """Raise `ModelError` for more than the machine has. Linux would grant it, and kill the process when it is used."""
    if nbytes > _SURELY_FITS and nbytes > (limit := memory_limit()):
        raise ModelError(f"{what} needs {nbytes / 1e9:,.1f} GB of memory, and the machine allows {limit / 1e9:.1f} GB")


def require_nodes(count: int) -> None:
    if count > MAX_NODES:
        raise ModelError(f"it has {count:,} nodes, and the limit is {MAX_NODES:,}; export it in parts")
