"""Operators whose tensors may have their channels first or last, with any number of spatial axes."""

from collections.abc import Sequence
from dataclasses import dataclass

from workbench import ops
from workbench.errors import UnsupportedError
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value


@dataclass(frozen=True)
class Channels:
    """Where a node's tensors of this `rank` have their channels."""

    last: bool
    rank: int = 4

    @property
    def to_first(self) -> ops.Transpose:
        return ops.Transpose((0, self.rank - 1, *range(1, self.rank - 1)))

    def enter(self, b: GraphBuilder, x: Value) -> Value:
        """With the channels first, as our operators take it."""
        return b.add(self.to_first, x) if self.last else x

    def leave(self, b: GraphBuilder, y: Value) -> Value:
        return b.add(self.to_first.inverse, y) if self.last else y

    @property
    def area_axes(self) -> range:
        return range(1, self.rank - 1) if self.last else range(2, self.rank)

    def spatial(self, numbers: Sequence[int], neutral: int = 1) -> tuple[int, ...]:
        """Of one number for each axis, those of the spatial axes. The others must be `neutral`."""
        if len(numbers) != self.rank or {numbers[0], numbers[-1 if self.last else 1]} != {neutral}:
            raise UnsupportedError(f"{list(numbers)} must be {neutral} for the batch and the channels")
        return tuple(numbers[axis] for axis in self.area_axes)
