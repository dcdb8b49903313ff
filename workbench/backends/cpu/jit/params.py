"""The parameters of a kernel, with types that are checked when a step is built. Nothing here needs Numba.

Inside a kernel every field is a plain number, and an address is an int that nothing checks. So all checking is here:

    class CopyParams(Params):
        source: Address             # a View, or an array
        rows: int
        residual: Address = NULL    # a field with a default may be left out, and a NULL one may be None
"""

import ctypes
import inspect
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Annotated, Any, ClassVar, Protocol, TypeAlias, get_args

import numpy as np

from workbench.backends.memory import View
from workbench.tensors.types import FLOAT32, INT64, Array, DType


class _Null(int):
    """Zero, as the address of nothing."""


WORD = 8  # bytes in each field
NULL: int = _Null(0)
_REQUIRED = object()


class NotFiniteFlag:
    """As an `Address`: a word of the running segment, which a kernel sets to 1 to raise `NotFiniteError`."""


# What a field holds once it is checked. All but a number become addresses when the command buffer is laid out.
Word: TypeAlias = "int | View | Array | NotFiniteFlag | BoundKernel | list[Word]"


class MisfitError(TypeError):
    """Its message says what the field needs."""


class Compilable(Protocol):
    """A kernel, as far as checking goes. `arguments` are the names of those that follow its parameters."""

    name: str
    params: type["Params"]
    arguments: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class BoundKernel:
    """A kernel with its parameters. Another kernel can call it with `simd.invoke`."""

    kernel: Compilable
    params: "Params"

    def views(self) -> Iterator[View]:
        """All that it can touch, through the kernels that it calls too."""
        return _views(self.params.words)


@dataclass(frozen=True)
class Points:
    """The type of a field that holds the address of memory; of numbers of this `dtype`, if there is one."""

    dtype: DType | None = None

    def __call__(self, value: object) -> Word:
        if isinstance(value, NotFiniteFlag):
            return value
        if not (isinstance(value, View) or (isinstance(value, np.ndarray) and value.flags.c_contiguous)):
            raise MisfitError("a View or a contiguous array")
        if self.dtype is not None and value.dtype != self.dtype:
            raise MisfitError(f"memory of {self.dtype}")
        return value


@dataclass(frozen=True)
class Calls:
    """The type of a field that holds a bound kernel with these arguments, and if it matters with these `params`."""

    arguments: str
    params: type["Params"] | None = None

    def __call__(self, value: object) -> Word:
        if not isinstance(value, BoundKernel) or ", ".join(value.kernel.arguments) != self.arguments:
            raise MisfitError(f"a bound kernel that takes ({self.arguments})")
        if self.params is not None and value.kernel.params is not self.params:
            raise MisfitError(f"a kernel with {self.params.__name__}")
        return value


@dataclass(frozen=True)
class TableOf:
    """The type of a field that holds the address of several things of one type, side by side.

    `item` is a class of parameters, whose records then lie `item.size` apart, or the type of a one-word field.
    """

    item: Any

    def __call__(self, value: object) -> Word:
        if not isinstance(value, list | tuple):
            raise MisfitError("a list")
        if not (isinstance(self.item, type) and issubclass(self.item, Params)):
            return [self.item(each) for each in value]
        if any(type(each) is not self.item for each in value):
            raise MisfitError(f"a list of {self.item.__name__}")
        return [word for record in value for word in (NULL, *record.words)]


def _whole_number(value: object) -> Word:
    if type(value) is bool or not isinstance(value, int | np.integer):
        raise MisfitError("a whole number")
    return int(value)


def _truth(value: object) -> Word:
    if not isinstance(value, bool | np.bool_):
        raise MisfitError("True or False")
    return int(value)


def _real_number(value: object) -> Word:
    if type(value) is bool or not isinstance(value, int | float | np.integer | np.floating):
        raise MisfitError("a number")
    return float_bits(float(value))


def _whole_numbers(value: object) -> Word:
    table = np.asarray(value if isinstance(value, list | tuple | np.ndarray) else None)
    if table.size and table.dtype.kind not in "iu":
        raise MisfitError("a list or an array of whole numbers")
    return np.ascontiguousarray(table, INT64)


def _c_function(value: object) -> Word:
    if not isinstance(value, ctypes._CFuncPtr):  # type: ignore[attr-defined]
        raise MisfitError("a C function from ctypes")
    return ctypes.cast(value, ctypes.c_void_p).value or NULL


Address: TypeAlias = Annotated[int, Points()]
FloatAddress: TypeAlias = Annotated[int, Points(FLOAT32)]
Int64Address: TypeAlias = Annotated[int, Points(INT64)]
Numbers: TypeAlias = Annotated[int, _whole_numbers]  # a table of int64, for `simd.read`
CFunction: TypeAlias = Annotated[int, _c_function]


class Params:
    """The base of parameter records. A subclass lists its fields as annotations, and is called with their values.

    A field is an `int`, a `bool`, a `float` (float32), an `IntEnum`, or one of the annotated types of this module. It
    takes one word. Before the first field comes a word for the address of the kernel.
    """

    fields: ClassVar[dict[str, Any]] = {}
    size: ClassVar[int]  # in bytes
    _checks: ClassVar[list[tuple[str, Callable[[object], Word], object]]]

    def __init_subclass__(cls) -> None:
        cls.fields = {**cls.fields, **inspect.get_annotations(cls)}
        cls.size = WORD * (1 + len(cls.fields))
        cls._checks = [(name, _check_for(kind), getattr(cls, name, _REQUIRED)) for name, kind in cls.fields.items()]

    def __init__(self, **values: Any) -> None:
        """Raises `TypeError` for a field that is unknown, missing or of the wrong type."""
        record = type(self).__name__
        if unknown := values.keys() - self.fields.keys():
            raise TypeError(f"{record} has no field {min(unknown)!r}")
        self.words: list[Word] = []
        for name, check, default in self._checks:
            value = values.get(name, default)
            if value is _REQUIRED:
                raise TypeError(f"{record}.{name} is missing")
            if default is NULL and values.get(name) is None:
                self.words.append(NULL)
                continue
            try:
                self.words.append(check(value))
            except MisfitError as misfit:
                raise TypeError(f"{record}.{name} needs {misfit}, not {value!r:.80}") from None

    @classmethod
    def index(cls, field: str) -> int:
        """Where the field is, in a record seen as int64."""
        return 1 + list(cls.fields).index(field)


def float_bits(number: float) -> int:
    """The bits of a float32, as an int."""
    return int(struct.unpack("I", np.float32(number).tobytes())[0])


def _check_for(kind: Any) -> Callable[[object], Word]:
    plain = {int: _whole_number, bool: _truth, float: _real_number}
    if kind in plain:
        return plain[kind]
    if not (isinstance(kind, type) and issubclass(kind, IntEnum)):
        check: Callable[[object], Word] = get_args(kind)[1]
        return check

    def member(value: object) -> Word:
        if not isinstance(value, kind):
            raise MisfitError(f"a member of {kind.__name__}")
        return int(value)

    return member


def _views(words: Sequence[Word]) -> Iterator[View]:
    for word in words:
        if isinstance(word, View):
            yield word
        elif isinstance(word, BoundKernel):
            yield from word.views()
        elif isinstance(word, list):
            yield from _views(word)
