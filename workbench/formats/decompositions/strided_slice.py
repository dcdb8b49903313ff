"""NumPy's indexing, as TensorFlow and its relatives store it: three vectors and five masks."""

from dataclasses import dataclass

import numpy as np

from workbench import ops
from workbench.errors import require
from workbench.formats.attributes import Attributes
from workbench.formats.lowering import fixed
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.ops.axes import integers, length_of
from workbench.tensors.types import INT64

_FIRST = np.iinfo(INT64).min
_LAST = np.iinfo(INT64).max


@dataclass(frozen=True)
class Masks:
    """Bit i of each mask speaks of entry i of the index. Of the last three, the earlier wins."""

    begin: int = 0  # the entry has no start: `:7`
    end: int = 0  # it has no end: `2:`
    ellipsis: int = 0  # it is `...`
    new_axis: int = 0  # it is `None`
    shrink: int = 0  # it is a plain number, whose axis goes

    @classmethod
    def read(cls, attrs: Attributes) -> "Masks":
        """From integer attributes with TensorFlow's names."""
        return cls(*(attrs.get(f"{name}_mask", 0) for name in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")))


def strided_slice(b: GraphBuilder, x: Value, begin: Value, end: Value, strides: Value, masks: Masks) -> Value:
    """`x[begin[0]:end[0]:strides[0], ...]`. Only the strides must be constant, and the rank of `x` may be unknown."""
    steps = np.array(integers(fixed(strides, "the strides")), INT64)
    count = len(steps)
    require({length_of(begin), length_of(end)} <= {count, None}, "begin, end and strides differ in length")

    def entries(mask: int) -> list[int]:
        return [entry for entry in range(count) if mask >> entry & 1]

    def flags(mask: int) -> np.ndarray:
        return np.isin(np.arange(count), entries(mask))

    ellipses = entries(masks.ellipsis)
    require(len(ellipses) <= 1, "the index has more than one ellipsis")
    added = masks.new_axis & ~masks.ellipsis
    dropped = masks.shrink & ~masks.new_axis & ~masks.ellipsis
    # Once the new axes are in, each entry has one axis. Those after an ellipsis count from the back.
    axes = [entry - count if ellipses and entry > ellipses[0] else entry for entry in range(count)]
    if entries(added):
        x = b.add(ops.Unsqueeze(), x, [axes[entry] for entry in entries(added)])

    whole = masks.begin & masks.end & ~dropped
    cut = [entry for entry in entries(~added & ~masks.ellipsis) if not (whole >> entry & 1 and steps[entry] == 1)]
    if cut:
        begin, end = (b.add(ops.Cast(INT64), bound) for bound in (begin, end))
        after = b.add(ops.Where(), b.add(ops.Equal(), begin, -1), np.array(_LAST), b.add(ops.Add(), begin, 1))
        starts = b.add(ops.Where(), flags(masks.begin & ~dropped), np.where(steps > 0, 0, -1), begin)
        ends = b.add(ops.Where(), flags(masks.end), np.where(steps > 0, _LAST, _FIRST), end)
        ends = b.add(ops.Where(), flags(dropped), after, ends)
        starts, ends = (b.add(ops.Gather(), bound, cut) for bound in (starts, ends))
        x = b.add(ops.Slice(), x, starts, ends, [axes[entry] for entry in cut], np.where(flags(dropped), 1, steps)[cut])
    return b.add(ops.Squeeze(), x, [axes[entry] for entry in entries(dropped)]) if entries(dropped) else x
