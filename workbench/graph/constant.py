"""Tensors whose values are known before a run."""

from collections.abc import Callable, Hashable
from functools import cached_property

from workbench.tensors.types import Array

SMALL = 4096  # elements: above any bias, shape or table of scales


class Constant:
    """An array, with a `key` that is equal for constants made in the same way, in any plan of one model."""

    depth = 0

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


class DerivedConstant(Constant):
    """A large constant that is computed from others each time it is needed.

    Weights pass through casts, transposes and BatchNorm scales before a backend packs them. Keeping the recipe, not
    the result, saves a copy of the model; and a backend that has already packed this key never asks for the values.
    """

    MAX_DEPTH = 6  # bounds the work that a long chain of recipes repeats

    def __init__(self, compute: Callable[[], Array], key: Hashable, depth: int) -> None:
        self._compute, self.key, self.depth = compute, key, depth

    def array(self) -> Array:
        return self._compute()
