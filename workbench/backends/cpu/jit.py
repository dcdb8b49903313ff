"""From a Python function to machine code with an address. Nothing compiles until a plan needs it.

A kernel is `def name(p: Params, a: int, b: int, ...)`: a record of parameters, filled in when a plan is made, and
integers that differ from call to call. It allocates nothing and raises nothing. Shapes are among the parameters, so a
few dozen kernels serve every model.
"""

import ctypes
import inspect
import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, wraps
from typing import Any, ClassVar, ParamSpec, TypeVar

import numba
import numpy as np
from llvmlite import binding
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from workbench.backends import cache as disk
from workbench.backends.cpu.cache import folder
from workbench.uninterrupted import uninterrupted

F = TypeVar("F", bound=Callable[..., Any])
P = ParamSpec("P")
Body = Callable[..., None]

_OPTIONS = {"error_model": "numpy", "_nrt": False}  # division by zero is no exception, and there is no heap


class Params:
    """The base of parameter records. A subclass lists its fields as annotations: `int` (int64) or `float` (float32).

    Each field takes eight bytes. The first, unlisted, is the address of the kernel.
    """

    fields: ClassVar[dict[str, type]] = {}
    record: ClassVar[Any]  # the Numba type
    size: ClassVar[int]  # in bytes

    def __init_subclass__(cls) -> None:
        cls.fields = {**cls.fields, **inspect.get_annotations(cls)}
        cls.size = 8 * (1 + len(cls.fields))
        formats = ["f4" if kind is float else "i8" for kind in cls.fields.values()]
        layout = {
            "names": list(cls.fields),
            "formats": formats,
            "offsets": list(range(8, cls.size, 8)),
            "itemsize": cls.size,
        }
        cls.record = numba.from_dtype(np.dtype(layout, align=True))  # type: ignore[call-overload]

    @classmethod
    def index(cls, field: str) -> int:
        """Where the field is, in a record seen as int64."""
        return 1 + list(cls.fields).index(field)

    @classmethod
    def words(cls, values: dict[str, Any]) -> list[Any]:
        """The fields in order, with floats as their bits. One that is left out is zero."""
        if unknown := values.keys() - cls.fields.keys():
            raise TypeError(f"{cls.__name__} has no fields {sorted(unknown)}")
        return [
            float_bits(values.get(name, 0)) if kind is float else values.get(name, 0)
            for name, kind in cls.fields.items()
        ]


def float_bits(number: float) -> int:
    return int(struct.unpack("I", np.float32(number).tobytes())[0])


class Kernel:
    """Calling one with its parameters by name gives a `Routine`."""

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        first, *others = inspect.signature(function).parameters.values()
        self.function, self.name, self.params, self._arity = function, name, first.annotation, len(others)
        self._ours = function.__module__.startswith(__package__ or "")  # the cache knows no other sources
        self._loaded: tuple[int, Any] | None = None

    def __call__(self, **values: Any) -> "Routine":
        return Routine(self, self.params.words(values))

    @property
    def address(self) -> int:
        """Of the machine code, which is compiled now if it must be."""
        if not self.is_ready():
            self._obtain(self._compile)
        assert self._loaded is not None
        return self._loaded[0]

    def callable(self) -> Any:
        """For Python to call with integers: the record's address, then the rest. It lets go of the GIL meanwhile."""
        return ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * (1 + self._arity))(self.address)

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
        compiled = numba.cfunc(numba.void(self.params.record, *[numba.int64] * self._arity), **_OPTIONS)(self.function)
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


@dataclass(frozen=True, eq=False)
class Routine:
    """A kernel with its record.

    An `int` field that is given a `View`, an array, another routine or a list of these holds its address.
    """

    kernel: Kernel
    words: list[Any]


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
