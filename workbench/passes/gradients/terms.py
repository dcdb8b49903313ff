"""Values with Python's arithmetic, so that a rule reads like its formula."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from workbench import ops
from workbench.graph.builder import GraphBuilder, Operand
from workbench.graph.graph import Op, Value

Argument: TypeAlias = "Term | Operand"


@dataclass(frozen=True, eq=False)
class Term:
    """A value, and the builder that gets a node for each operation on it. Sizes may depend on the data."""

    builder: GraphBuilder
    value: Value

    @property
    def rank(self) -> int:
        return self.value.rank

    @property
    def sizes(self) -> tuple[int, ...]:
        """Raises `UnsupportedError` if they depend on the data."""
        return self.value.sizes

    @property
    def shape(self) -> "Term":
        """The sizes as a tensor, which is a constant if they are known."""
        return self.then(ops.Shape())

    def length(self, axis: int) -> "Term":
        """One size, as a tensor of one integer."""
        size = self.value.dims[axis]
        return self.shape.then(ops.Gather(), [axis]) if size is None else self.constant([size], np.int64)

    def then(self, op: Op, *others: Argument) -> "Term":
        """The result of `op`, with this as its first input."""
        return self.call(op, self, *others)

    def call(self, op: Op, *inputs: Argument) -> "Term":
        operands = (each.value if isinstance(each, Term) else each for each in inputs)
        return Term(self.builder, self.builder.add(op, *operands))

    def constant(self, data: object, dtype: type | None = None) -> "Term":
        """By default, of this term's element type."""
        return Term(self.builder, self.builder.constant(np.asarray(data, dtype or self.value.dtype)))

    def zeros(self, like: "Term") -> "Term":
        """Of this term's element type, and the shape of `like`."""
        return self.constant(0).then(ops.Expand(), like.shape)

    def reshape(self, shape: "Term | Sequence[int]") -> "Term":
        return self.then(ops.Reshape(allow_zero=True), shape)

    def transpose(self, *perm: int) -> "Term":
        return self if list(perm) == sorted(perm) else self.then(ops.Transpose(perm))

    def swap(self, first: int, second: int) -> "Term":
        perm = list(range(self.rank))
        perm[first], perm[second] = perm[second], perm[first]
        return self.transpose(*perm)

    def slice(self, axis: int, start: int, stop: int, step: int = 1) -> "Term":
        return self.then(ops.Slice(), [start], [stop], [axis], [step])

    def flip(self, axis: int) -> "Term":
        size = self.sizes[axis]
        return self if size == 1 else self.slice(axis, -1, -size - 1, -1)

    def pad(self, axis: int, before: int, after: int, fill: float = 0) -> "Term":
        """A negative width cuts."""
        pads = [0] * (2 * self.rank)
        pads[axis] = before
        pads[self.rank + axis] = after
        return self.then(ops.Pad(), pads, self.constant(fill)) if before or after else self

    def sum(self, axes: Iterable[int], *, keepdims: bool = True) -> "Term":
        axes = list(axes)
        return self.then(ops.ReduceSum(keepdims), axes) if axes else self

    def mean(self, axes: Iterable[int]) -> "Term":
        return self.then(ops.ReduceMean(), list(axes))

    def where(self, condition: "Term", otherwise: "Term | float" = 0) -> "Term":
        """This where the condition holds."""
        return self.call(ops.Where(), condition, self, otherwise)

    def unless(self, condition: "Term", otherwise: "Term | float" = 0) -> "Term":
        """This where the condition does not hold."""
        return self.call(ops.Where(), condition, otherwise, self)

    def equals(self, other: Argument) -> "Term":
        return self.then(ops.Equal(), other)

    def sqrt(self) -> "Term":
        return self.then(ops.Sqrt())

    def exp(self) -> "Term":
        return self.then(ops.Exp())

    def __gt__(self, other: Argument) -> "Term":
        return self.then(ops.Greater(), other)

    def __lt__(self, other: Argument) -> "Term":
        return self.then(ops.Less(), other)

    def __neg__(self) -> "Term":
        return self.then(ops.Neg())

    def __add__(self, other: Argument) -> "Term":
        return self.then(ops.Add(), other)

    def __sub__(self, other: Argument) -> "Term":
        return self.then(ops.Sub(), other)

    def __rsub__(self, other: float) -> "Term":
        return self.call(ops.Sub(), other, self)

    def __mul__(self, other: Argument) -> "Term":
        return self.then(ops.Mul(), other)

    def __truediv__(self, other: Argument) -> "Term":
        return self.then(ops.Div(), other)

    def __matmul__(self, other: Argument) -> "Term":
        return self.then(ops.MatMul(), other)

    __radd__ = __add__
    __rmul__ = __mul__
