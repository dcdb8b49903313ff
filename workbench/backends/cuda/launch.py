"""A kernel, and one launch of it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_type_hints

from workbench.backends.cuda.parameters import check, scalars
from workbench.backends.memory import View

WARP = 32  # threads that run in step


@dataclass(frozen=True, eq=False)
class Kernel:
    """A function that every thread runs. Its one argument, `p`, is the record of its parameters.

    A block has at most `threads`. The compiler spares registers so that `resident` blocks fit a multiprocessor.
    """

    name: str
    function: Callable[[Any], None]
    threads: int
    resident: int = 1
    shared_floats: int = 0  # the size of a block's shared memory

    @cached_property
    def record(self) -> Any:
        """The class of its parameters."""
        return get_type_hints(self.function)["p"]


@dataclass(frozen=True)
class Launch:
    """A kernel on so many `blocks` of `threads`. It cannot be made with parameters that do not fit the kernel."""

    kernel: Kernel
    blocks: int
    threads: int
    parameters: Any

    def __post_init__(self) -> None:
        check(self.parameters, self.kernel.record, self.kernel.name)
        if self.blocks < 1 or not 1 <= self.threads <= self.kernel.threads:
            raise ValueError(f"{self.kernel.name} cannot run on {self.blocks} blocks of {self.threads} threads")

    @classmethod
    def of_threads(cls, kernel: Kernel, count: int, parameters: Any) -> "Launch":
        """A launch with at least `count` threads in all, in whole warps."""
        warps = (count + WARP - 1) // WARP
        threads = min(kernel.threads, warps * WARP)
        blocks = (count + threads - 1) // threads
        return cls(kernel, blocks, threads, parameters)

    def scalars(self) -> Iterator[tuple[Any, Any]]:
        """The declared type and the value of each of the kernel's arguments."""
        return scalars(self.parameters, self.kernel.record)

    def views(self) -> Iterator[View]:
        """All the memory that the kernel is given."""
        return (value for _, value in self.scalars() if isinstance(value, View))
