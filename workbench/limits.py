"""What is refused before it can exhaust the machine. Each limit lies far above real models; docs/limits.md has all."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from workbench.errors import InputError, ModelError, WorkbenchError
from workbench.machine import memory_held, memory_limit

P = ParamSpec("P")
T = TypeVar("T")

MAX_NODES = 1_000_000
MAX_NESTING = 30  # of local functions or of subgraphs, one within another
MAX_LOOP_NESTING = 6  # the work of finding the types of a loop multiplies with each loop around it
MAX_RANK = 32  # NumPy broadcasts no more
MAX_ELEMENTS = 2**48  # keeps every stride and offset far inside an int64
MAX_PARTS = 65_536  # of a split, and so the most numbers in a list of sizes or axes
MAX_PADDING = 65_536  # at each end of an axis, for a sliding window
MAX_PHASES = 16_384  # the product of a transposed convolution's strides; each phase is planned on its own
MAX_ROWS = 2**22  # of a table that an attribute asks for, such as a detector's results

SURELY_FITS = 1 << 24  # below this, the system is not asked


def require_memory(nbytes: int, what: str, *, partly_held: bool = False) -> None:
    """Raise `ModelError` unless so many more bytes fit. Linux may grant them, and kill the process when they are used.

    They must fit beside what the process holds, unless they are `partly_held`: a total that includes some of that.
    """
    if nbytes <= SURELY_FITS:
        return
    limit = memory_limit()
    held = 0 if partly_held else memory_held()
    if nbytes + held > limit:
        problem = f"{what} needs {nbytes / 1e9:,.1f} GB of memory, and the machine allows {limit / 1e9:.1f} GB"
        raise ModelError(problem if nbytes > limit else f"{problem}, of which this process holds {held / 1e9:.1f} GB")


def require_memory_for_input(nbytes: int, *, partly_held: bool = False) -> None:
    """`require_memory` for what a model needs because of its input's size, which raises `InputError`."""
    try:
        require_memory(nbytes, "with this input, the model", partly_held=partly_held)
    except ModelError as problem:
        raise InputError(f"{problem}; use a smaller input or batch") from None


def at_most(limit: int, count: int, what: str) -> int:
    """`count`, once it is known to be within the limit."""
    if count > limit:
        raise ModelError(f"{count:,} {what} are more than the limit of {limit:,}")
    return count


def reports_memory(function: Callable[P, T]) -> Callable[P, T]:
    """For an entry point: an allocation that the system refuses becomes our own error."""

    @wraps(function)
    def reporting(*args: P.args, **options: P.kwargs) -> T:
        try:
            return function(*args, **options)
        except MemoryError as problem:
            detail = f" ({problem})" if str(problem) else ""
            raise WorkbenchError(f"memory ran out{detail}; close other sessions, or use a smaller input") from problem

    return reporting
