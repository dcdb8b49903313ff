"""Operators that compute each element from the elements at the same place, after broadcasting."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from workbench.errors import ModelError
from workbench.graph.graph import Op, Value
from workbench.ops.axes import broadcast, same_dtype
from workbench.tensors import types
from workbench.tensors.types import BOOL, Array, DType, TensorType


class Elementwise(Op):
    """The base of them all. A subclass gives NumPy's `function`, or its own `evaluate`."""

    function: ClassVar[Callable[..., Any]]

    def infer(self, *inputs: Value) -> TensorType:
        same_dtype(*inputs)
        shape = self.result_shape(inputs)
        return TensorType(inputs[0].dtype, shape)

    def result_shape(self, inputs: Sequence[Value]) -> types.Shape | None:
        _try_out(self, tuple([x.dtype for x in inputs]))
        return broadcast(*(x.shape for x in inputs))

    def evaluate(self, *inputs: Any, **_: Any) -> Any:
        return type(self).function(*inputs)


@lru_cache(maxsize=1024, typed=True)
def _try_out(op: Elementwise, dtypes: tuple[DType, ...]) -> None:
    """Refuse inputs whose number or element types the operator's meaning does not take."""
    try:
        # NumPy would take one input too many for the place to write its result.
        if len(dtypes) != getattr(getattr(op, "function", None), "nin", len(dtypes)):
            raise TypeError
        with np.errstate(all="ignore"):
            op.evaluate(*(np.ones(1, dtype) for dtype in dtypes))
    except (TypeError, ValueError, OverflowError):
        raise ModelError(f"{op.name} is not defined for ({', '.join(dtype.name for dtype in dtypes)})") from None


class Predicate(Elementwise):
    """One that answers true or false."""

    def infer(self, *inputs: Value) -> TensorType:
        return TensorType(BOOL, super().infer(*inputs).shape)


def erf(x: Array) -> Array:
    return np.fromiter(map(math.erf, x.ravel().tolist()), x.dtype, x.size).reshape(x.shape)


# fmt: off
class Abs(Elementwise): function = np.abs
class Neg(Elementwise): function = np.negative
class Sign(Elementwise): function = np.sign
class Floor(Elementwise): function = np.floor
class Ceil(Elementwise): function = np.ceil
class Round(Elementwise): function = np.rint  # halves go to the even neighbour
class Sqrt(Elementwise): function = np.sqrt
class Exp(Elementwise): function = np.exp
class Log(Elementwise): function = np.log
class Expm1(Elementwise): function = np.expm1
class Log1p(Elementwise): function = np.log1p
class Erf(Elementwise): function = erf
class Sin(Elementwise): function = np.sin
class Cos(Elementwise): function = np.cos
class Tan(Elementwise): function = np.tan
class Asin(Elementwise): function = np.arcsin
class Acos(Elementwise): function = np.arccos
class Atan(Elementwise): function = np.arctan
class Sinh(Elementwise): function = np.sinh
class Cosh(Elementwise): function = np.cosh
class Tanh(Elementwise): function = np.tanh
class Asinh(Elementwise): function = np.arcsinh
class Acosh(Elementwise): function = np.arccosh
class Atanh(Elementwise): function = np.arctanh

class Add(Elementwise): function = np.add
class Sub(Elementwise): function = np.subtract
class Mul(Elementwise): function = np.multiply
class Min(Elementwise): function = np.minimum  # of two inputs
class Max(Elementwise): function = np.maximum

class Not(Elementwise): function = np.invert  # these four are logical on booleans and bitwise on integers
class And(Elementwise): function = np.bitwise_and
class Or(Elementwise): function = np.bitwise_or
class Xor(Elementwise): function = np.bitwise_xor
class ShiftLeft(Elementwise): function = np.left_shift
class ShiftRight(Elementwise): function = np.right_shift

class IsNaN(Predicate): function = np.isnan
class Equal(Predicate): function = np.equal
class Less(Predicate): function = np.less
class LessOrEqual(Predicate): function = np.less_equal
class Greater(Predicate): function = np.greater
class GreaterOrEqual(Predicate): function = np.greater_equal
# fmt: on


class Div(Elementwise):
    """Integer quotients are truncated toward zero."""

    def evaluate(self, a: Array, b: Array) -> Any:
        return (a - np.fmod(a, b)) // b if a.dtype.kind in "iu" else a / b


@dataclass(frozen=True)
class Mod(Elementwise):
    """The remainder, with the sign of the dividend if `fmod` and of the divisor if not."""

    fmod: bool = False

    def evaluate(self, a: Array, b: Array) -> Any:
        return np.fmod(a, b) if self.fmod else np.mod(a, b)


class Pow(Elementwise):
    """The exponent may have another element type than the base."""

    def infer(self, *inputs: Value) -> TensorType:
        shape = self.result_shape(inputs)
        return TensorType(inputs[0].dtype, shape)

    def evaluate(self, base: Array, exponent: Array) -> Any:
        negative = exponent.dtype.kind == "i" and (exponent < 0).any()  # which NumPy refuses for integers
        return np.power(base, exponent.astype(np.float64) if negative else exponent)


class Where(Elementwise):
    """The second input where the first is true, else the third."""

    def infer(self, *inputs: Value) -> TensorType:
        same_dtype(*inputs[1:])
        shape = self.result_shape(inputs)
        return TensorType(inputs[1].dtype, shape)

    def evaluate(self, condition: Array, a: Array, b: Array) -> Array:
        return np.where(condition, a, b)


@dataclass(frozen=True)
class Cast(Elementwise):
    """Floats become integers by truncation toward zero."""

    to: DType

    def __post_init__(self) -> None:
        object.__setattr__(self, "to", np.dtype(self.to))

    def infer(self, *inputs: Value) -> TensorType:
        (x,) = inputs
        return TensorType(self.to, x.shape)

    def evaluate(self, x: Array) -> Array:
        return x.astype(self.to)
