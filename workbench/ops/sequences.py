"""Sequences: lists of tensors of one element type, whose shapes may differ. A list is never changed once it is made."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from workbench.errors import ModelError, require
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Op, Value
from workbench.limits import MAX_PARTS, at_most
from workbench.ops.axes import axis_of, integers, known, one_number
from workbench.ops.pieces import Concat, Split
from workbench.ops.shapes import Squeeze, Unsqueeze
from workbench.tensors.types import INT64, OBJECT, Array, DType, TensorType

__all__ = [
    "ConcatFromSequence",
    "SequenceAt",
    "SequenceConstruct",
    "SequenceEmpty",
    "SequenceErase",
    "SequenceInsert",
    "SequenceLength",
    "SequenceOp",
    "SplitToSequence",
]

_MOST_SPELT_OUT = 64  # a longer split stays a list, and does not become so many tensors of the graph


@dataclass(frozen=True, slots=True)
class SequenceType(TensorType):
    """Every tensor in the list fits `item`. Of a list that is known to be `empty`, only the dtype counts."""

    item: TensorType = field(kw_only=True)
    empty: bool = False

    def __str__(self) -> str:
        return f"sequence of {self.item}"


def sequence_of(item: TensorType, *, empty: bool = False) -> SequenceType:
    return SequenceType(OBJECT, None, empty=empty, item=item)


def common_type(a: TensorType, b: TensorType) -> TensorType:
    """The narrowest type that a value of either type has."""
    if a == b:
        return a
    if isinstance(a, SequenceType) and isinstance(b, SequenceType):
        item = common_type(a.item, b.item)
        return b if a.empty else a if b.empty else sequence_of(item)
    if any(kind.dtype.hasobject and kind.shape is None for kind in (a, b)):  # nothing is known of one of them
        return TensorType(OBJECT, None)
    require(a.dtype == b.dtype, f"one value cannot be both {a} and {b}")
    quant = a.quant if a.quant == b.quant else None
    if a.shape is None or b.shape is None or a.rank != b.rank:
        return TensorType(a.dtype, None, quant)
    return TensorType(a.dtype, tuple(x if x == y else None for x, y in zip(a.shape, b.shape, strict=True)), quant)


class SequenceOp(Op):
    """Where the graph shows what a list holds, `expand` works on those tensors, and no list is made."""

    foldable = False

    def apply(self, inputs: Sequence[Array], dtypes: Sequence[DType]) -> list[Array]:
        """There is no arithmetic to guard, and a loop may come here in every turn."""
        result = self.evaluate(*inputs)
        return [result if dtypes[0].hasobject else np.asarray(result, dtypes[0])]


@dataclass(frozen=True)
class SequenceEmpty(SequenceOp):
    dtype: DType

    def infer(self) -> TensorType:
        return sequence_of(TensorType(self.dtype, None), empty=True)

    def evaluate(self) -> list[Array]:
        return []


class SequenceConstruct(SequenceOp):
    def infer(self, *items: Value) -> TensorType:
        require(items, "it needs at least one tensor")
        return sequence_of(reduce(common_type, (x.type for x in items)))

    def evaluate(self, *items: Array) -> list[Array]:
        return [x if x is None else x.copy() for x in items]  # a traced value may be an optional one that is absent


class SequenceInsert(SequenceOp):
    """Puts a tensor before the one at a position, or at the end if there is no position."""

    def expand(self, b: GraphBuilder, sequence: Value, x: Value, position: Value | None = None) -> list[Value] | None:
        items = _items_of(sequence)
        if items is None or position is not None or len(items) >= _MOST_SPELT_OUT:
            return None
        return [b.add(SequenceConstruct(), *items, x)]

    def infer(self, sequence: Value, x: Value, position: Value | None = None) -> TensorType:
        _check_position(position)
        return common_type(sequence.type, sequence_of(x.type))

    def evaluate(self, sequence: list[Array], x: Array, position: Array | None = None) -> list[Array]:
        at = len(sequence) if position is None else position.item()
        require(abs(at) <= len(sequence), f"a sequence of {len(sequence)} has no position {at}")
        longer = list(sequence)
        longer.insert(at, x.copy())
        return longer


class SequenceErase(SequenceOp):
    """Drops the tensor at a position, or the last one."""

    def infer(self, sequence: Value, position: Value | None = None) -> TensorType:
        _check_position(position)
        return sequence.type

    def evaluate(self, sequence: list[Array], position: Array | None = None) -> list[Array]:
        at = _index(-1 if position is None else position.item(), len(sequence))
        return [*sequence[:at], *sequence[at + 1 :]]


class SequenceAt(SequenceOp):
    def expand(self, b: GraphBuilder, sequence: Value, position: Value) -> list[Value] | None:
        items = _items_of(sequence)
        numbers = known(position)
        if items is None or numbers is None or len(numbers) != 1:
            return None
        return [items[_index(numbers[0], len(items))]]

    def infer(self, sequence: Value, position: Value) -> TensorType:
        _check_position(position)
        return _item_type(sequence)

    def evaluate(self, sequence: list[Array], position: Array) -> Array:
        return sequence[_index(position.item(), len(sequence))]


class SequenceLength(SequenceOp):
    def known_result(self, sequence: Value) -> Array | None:
        items = _items_of(sequence)
        return None if items is None else np.array(len(items), INT64)

    def infer(self, sequence: Value) -> TensorType:
        return TensorType(INT64, ())

    def evaluate(self, sequence: list[Array]) -> int:
        return len(sequence)


@dataclass(frozen=True)
class SplitToSequence(SequenceOp):
    """The second input is the length of each part, or one length for all but the last.

    With no second input, each part has length 1, and loses the axis unless `keepdims`.
    """

    axis: int
    keepdims: bool

    def expand(self, b: GraphBuilder, x: Value, lengths: Value | None = None) -> list[Value] | None:
        size = None if x.shape is None else x.shape[axis_of(self.axis, x.rank)]
        if not size or (lengths is not None and known(lengths) is None):
            return None
        sizes = self._lengths(size, None if lengths is None else lengths.data)
        if len(sizes) > _MOST_SPELT_OUT:
            return None
        parts: Sequence[Value] = b.add_many(Split(self.axis, len(sizes)), x, sizes)
        if lengths is None and not self.keepdims:
            parts = [b.add(Squeeze(), part, [self.axis]) for part in parts]
        return [b.add(SequenceConstruct(), *parts)]

    def infer(self, x: Value, lengths: Value | None = None) -> TensorType:
        require(lengths is None or lengths.dtype.kind in "iu", "the lengths must be integers")
        if x.shape is None:
            return sequence_of(x.type)
        axis = axis_of(self.axis, x.rank)
        middle = (None,) if lengths is not None else (1,) if self.keepdims else ()
        return sequence_of(x.type.with_shape((*x.shape[:axis], *middle, *x.shape[axis + 1 :])))

    def evaluate(self, x: Array, lengths: Array | None = None) -> list[Array]:
        x = x.copy()
        if lengths is None:
            rows = np.moveaxis(np.expand_dims(x, self.axis % x.ndim) if self.keepdims else x, self._row_axis(x), 0)
            return [rows[at, ...] for at in range(len(rows))]
        sizes = self._lengths(x.shape[self.axis], lengths)
        return np.split(x, np.cumsum(sizes[:-1], dtype=int), self.axis) if sizes else []

    def _row_axis(self, x: Array) -> int:
        """Where the split axis is, once `keepdims` has put an axis of one before it."""
        return self.axis % x.ndim + self.keepdims

    @staticmethod
    def _lengths(size: int, lengths: Array | None) -> list[int]:
        if lengths is not None and lengths.ndim:
            sizes = integers(lengths)
            require(min(sizes, default=0) >= 0 and sum(sizes) == size, f"cannot split an axis of {size} into {sizes}")
            return sizes
        each = 1 if lengths is None else int(lengths)
        require(each > 0, f"cannot split an axis into parts of {each}")
        at_most(MAX_PARTS, 0 if lengths is None else size // each, "parts")
        return [min(each, size - start) for start in range(0, size, each)[: MAX_PARTS + 1]]


@dataclass(frozen=True)
class ConcatFromSequence(SequenceOp):
    """Joins the tensors along `axis`, which is a new one if `stack`."""

    axis: int
    stack: bool

    def expand(self, b: GraphBuilder, sequence: Value) -> list[Value] | None:
        items = _items_of(sequence)
        if not items:
            return None
        parts = [b.add(Unsqueeze(), x, [self.axis]) for x in items] if self.stack else items
        return [b.add(Concat(self.axis), *parts)]

    def infer(self, sequence: Value) -> TensorType:
        item = _item_type(sequence)
        if item.shape is None:
            return item
        axis = axis_of(self.axis, item.rank + self.stack)
        return item.with_shape((*item.shape[:axis], None, *item.shape[axis if self.stack else axis + 1 :]))

    def evaluate(self, sequence: list[Array]) -> Array:
        require(sequence, "the sequence is empty, so there is nothing to join")
        return np.stack(sequence, self.axis) if self.stack else np.concatenate(sequence, self.axis)


def _items_of(sequence: Value) -> Sequence[Value] | None:
    """The tensors in a list, if the graph shows them."""
    node = sequence.producer
    return node.inputs if node is not None and isinstance(node.op, SequenceConstruct | SequenceEmpty) else None


def _item_type(sequence: Value) -> TensorType:
    return sequence.type.item if isinstance(sequence.type, SequenceType) else TensorType(OBJECT, None)


def _check_position(position: Value | None) -> None:
    if position is not None:
        one_number(position, "the position")
        require(position.dtype.kind in "iuO", f"the position must be an integer, not {position.dtype}")


def _index(position: int, length: int) -> int:
    if not -length <= position < length:
        raise ModelError(f"a sequence of {length} has no position {position}")
    return position % length
