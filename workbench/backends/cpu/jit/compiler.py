"""From a Python function to machine code with an address. Nothing compiles until a plan needs it.

A kernel is `def name(p: Params, a: int, b: int, ...)`: a record of parameters, filled in when a plan is made, and
integers that differ from call to call. It allocates nothing and raises nothing. Shapes are among the parameters, so a
few dozen kernels serve every model.
"""

import ctypes
import inspect
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

import numba
import numpy as np
from llvmlite import binding
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from workbench.backends import cache as disk
from workbench.backends.cpu.jit.cache import folder
from workbench.backends.cpu.jit.params import WORD, BoundKernel, Params
from workbench.uninterrupted import uninterrupted

F = TypeVar("F", bound=Callable[..., Any])
P = ParamSpec("P")
Body = Callable[..., None]

_OPTIONS = {"error_model": "numpy", "_nrt": False}  # division by zero is no exception, and there is no heap


def record_type(params: type[Params]) -> Any:
    """The Numba type through which a kernel reads such a record."""
    layout = {
        "names": list(params.fields),
        "formats": ["f4" if kind is float else "i8" for kind in params.fields.values()],
        "offsets": list(range(WORD, params.size, WORD)),
        "itemsize": params.size,
    }
    return numba.from_dtype(np.dtype(layout, align=True))  # type: ignore[call-overload]


class Kernel:
    """Calling one with its parameters by name checks them, and gives a `BoundKernel`."""

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        first, *others = inspect.signature(function).parameters.values()
        self.function = function
        self.name = name
        self.params: type[Params] = first.annotation
        self.arguments = tuple(argument.name for argument in others)
        self._ours = function.__module__.startswith(
            "workbench.backends.cpu.kernels."
        )  # the cache knows no other sources
        self._loaded: tuple[int, Any] | None = None

    def __call__(self, **values: Any) -> BoundKernel:
        return BoundKernel(self, self.params(**values))

    @property
    def address(self) -> int:
        """Of the machine code, which is compiled now if it must be."""
        if not self.is_ready():
            self._obtain(self._compile)
        assert self._loaded is not None
        return self._loaded[0]

    def callable(self) -> Any:
        """For Python to call with integers: the record's address, then the rest. It lets go of the GIL meanwhile."""
        return ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * (1 + len(self.arguments)))(self.address)

    def is_ready(self) -> bool:
        """Whether the machine code is at hand, in memory or on disk."""
        if self._loaded is None and self._ours and (stored := disk.load(folder() / self.name)) is not None:
            symbol, _, code = stored.partition(b"\0")
            self._obtain(lambda: _load(symbol.decode(), code))
        return self._loaded is not None

    def _obtain(self, make: Callable[[], tuple[int, Any]]) -> None:
        def once() -> None:
            with global_compiler_lock:
                self._loaded = self._loaded or make()

        uninterrupted(once)

    def _compile(self) -> tuple[int, Any]:
        self.function.__qualname__ = self.name  # variants of one function must not share a symbol
        signature = numba.void(record_type(self.params), *(numba.int64 for _ in self.arguments))
        compiled = numba.cfunc(signature, **_OPTIONS)(self.function)
        if self._ours:
            _, _, (code, _) = compiled._library.serialize_using_object_code()
            disk.save(folder() / self.name, compiled.native_name.encode() + b"\0" + code)
        return compiled.address, compiled

    def __repr__(self) -> str:
        return f"<kernel {self.name}>"


def _load(symbol: str, code: bytes) -> tuple[int, Any]:
    """This needs none of Numba's compiler, which takes longer to start than a model takes to plan."""
    engine = cpu_target.target_context.codegen()._engine._ee
    engine.add_object_file(binding.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine.get_function_address(symbol), code


def kernel(function: Callable[..., Any]) -> Kernel:
    return Kernel(function, function.__name__)


def kernel_family(factory: Callable[P, Body]) -> Callable[P, Kernel]:
    """For a function from constants, such as a tile's size, to a kernel that has them compiled in."""

    @cache
    @wraps(factory)
    def variant(*constants: int) -> Kernel:
        name = "_".join([factory.__name__, *(str(int(constant)) for constant in constants)])
        return Kernel(factory(*constants), name)  # type: ignore[arg-type, call-arg]

    return variant  # type: ignore[return-value]


def inline(function: F) -> F:
    """For a function that kernels call. It is compiled once for each type of its arguments, and LLVM inlines it."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, **_OPTIONS}
    return numba.njit(**options)(function)  # type: ignore[no-any-return]
