"""Tensors whose values are known before a run."""

from collections.abc import Callable, Hashable
from functools import cached_property

from workbench.tensors.types import Array

SMALL = 4096  # elements: above any bias, shape or table of scales


class Constant:
    """An array, with a `key` that is equal for constants made in the same way, in any plan of one model."""

    depth = 0  # the longest chain of lazy constants that each `array()` works through
    waiting = 0  # the same for the first `array()`

    def __init__(self, array: Array) -> None:
        self._array = array

    def array(self) -> Array:
        """The values, which the caller must not change."""
        return self._array

    @cached_property
    def key(self) -> Hashable:
        array = self._array
        if array.size <= SMALL and not array.dtype.hasobject:
            return array.dtype, array.shape, array.tobytes()
        return self


class LazyConstant(Constant):
    """A large constant that is computed from others each time it is needed.

    Weights pass through casts, transposes and BatchNorm scales before a backend packs them. Not keeping the result
    saves a copy of the model, and a backend that has already packed this key never asks for the values.
    """

    MAX_DEPTH = 6  # bounds the work that a long chain of lazy constants repeats

    def __init__(self, compute: Callable[[], Array], key: Hashable, depth: int, waiting: int) -> None:
        self._compute = compute
        self.key = key
        self.depth = depth
        self.waiting = waiting

    def array(self) -> Array:
        return self._compute()


class DelayedConstant(Constant):
    """A large constant at the end of a long chain of lazy constants. It is computed once, and not before it is needed.

    A plan that is too large can thus be refused before its masks have taken any memory.
    """

    MAX_WAITING = 60  # bounds the recursion when the chain is computed at last

    def __init__(self, compute: Callable[[], Array], waiting: int) -> None:
        self._compute: Callable[[], Array] | None = compute
        self.key = object()
        self.waiting = waiting

    def array(self) -> Array:
        if (compute := self._compute) is not None:
            self._array = compute()
            self._compute = None
        return self._array
