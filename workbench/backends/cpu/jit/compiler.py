"""From a Python function to machine code with an address. Nothing compiles until a plan needs it.

A kernel is `def name(p: Params, a: int, b: int, ...)`: a record of parameters, filled in when a plan is made, and
integers that differ from call to call. It allocates nothing and raises nothing. Shapes are among the parameters, so a
few dozen kernels serve every model.
"""

import ctypes
import inspect
import threading
from collections.abc import Callable
from functools import cache, cached_property, wraps
from itertools import count
from typing import Any, ParamSpec, TypeVar

from workbench.backends import cache as disk
from workbench.backends.cpu.jit import native
from workbench.backends.cpu.jit.cache import folder
from workbench.backends.cpu.jit.params import BoundKernel, Params
from workbench.uninterrupted import import_whole, uninterrupted

F = TypeVar("F", bound=Callable[..., Any])
P = ParamSpec("P")
Body = Callable[..., None]

KERNELS_PACKAGE = "workbench.backends.cpu.kernels"
_OBTAINING = threading.RLock()
_SERIAL_NUMBERS = count()


class Kernel:
    """Calling one with its parameters by name checks them, and gives a `BoundKernel`.

    `definition` is the name of its function, or of its family. One of a family has `constants`.
    """

    def __init__(self, function: Callable[..., Any], definition: str, constants: tuple[int, ...] = ()) -> None:
        first, *others = inspect.signature(function).parameters.values()
        self.function = function
        self.definition = definition
        self.constants = constants
        self.name = "_".join([definition, *map(str, constants)])
        self.params: type[Params] = first.annotation
        self.arguments = tuple(argument.name for argument in others)
        self.is_cached = function.__module__.startswith(KERNELS_PACKAGE)  # the cache knows no other sources
        self.symbol = f"kernel_{self.name}" if self.is_cached else f"kernel_{next(_SERIAL_NUMBERS)}"
        self._address = 0

    def __call__(self, **values: Any) -> BoundKernel:
        return BoundKernel(self, self.params(**values))

    @property
    def address(self) -> int:
        """Of the machine code, which is compiled now if it must be."""
        if not self.is_ready():
            self._obtain(self.compile)
        return self._address

    def callable(self) -> Any:
        """For Python to call with integers: the record's address, then the rest. It lets go of the GIL meanwhile."""
        return ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * (1 + len(self.arguments)))(self.address)

    def is_ready(self) -> bool:
        """Whether the machine code is at hand, in memory or on disk."""
        if not self._address and self.is_cached and (code := disk.load(folder() / self.name)) is not None:
            self._obtain(lambda: code)
        return bool(self._address)

    def intermediate_code(self) -> str:
        return str(_frontend().intermediate_code(self.function, self.symbol, self.params, len(self.arguments)))

    def compile(self) -> bytes:
        """The machine code, as an object file. It is also put in the cache."""
        code = native.object_code(self.intermediate_code(), self.symbol)
        if self.is_cached:
            disk.save(folder() / self.name, code)
        return code

    def _obtain(self, get_code: Callable[[], bytes]) -> None:
        def once() -> None:
            with _OBTAINING:
                self._address = self._address or native.load(get_code(), self.symbol)

        uninterrupted(once)

    def __repr__(self) -> str:
        return f"<kernel {self.name}>"


def kernel(function: Callable[..., Any]) -> Kernel:
    return Kernel(function, function.__name__)


def kernel_family(factory: Callable[P, Body]) -> Callable[P, Kernel]:
    """For a function from constants, such as a tile's size, to a kernel that has them compiled in."""

    @cache
    def variant(*constants: int) -> Kernel:
        return Kernel(factory(*constants), factory.__name__, constants)  # type: ignore[arg-type, call-arg]

    return wraps(factory)(lambda *constants: variant(*map(int, constants)))  # type: ignore[return-value]


class _Deferred:
    """A global that kernels use. What it stands for needs Numba, and is made when Numba asks for its type."""

    def __init__(self, make: Callable[[], object]) -> None:
        self._make = make

    @cached_property
    def _numba_type_(self) -> Any:
        self._made = self._make()  # its type refers to it only weakly
        return _frontend().type_of(self._made)


def inline(function: F) -> F:
    """For a function that kernels call. It is typed once for each type of its arguments, and LLVM inlines it."""
    return wraps(function)(_Deferred(lambda: _frontend().jitted(function)))  # type: ignore[arg-type, return-value]


def record_type(params: type[Params]) -> Any:
    """What `simd.record_at` takes, to read such a record."""
    return _Deferred(lambda: _frontend().record(params))


def _frontend() -> Any:
    return import_whole("workbench.backends.cpu.jit.frontend")
