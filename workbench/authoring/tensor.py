"""The tensors that a `Builder` hands out, with Python's operators on them."""

from collections.abc import Callable
from types import EllipsisType
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from workbench.errors import ModelError, require
from workbench.graph.graph import Value
from workbench.tensors.types import DType, Quant, Shape

if TYPE_CHECKING:
    from workbench.authoring.draft import Draft, DraftNode

Operand: TypeAlias = "Tensor | ArrayLike"
Index: TypeAlias = int | slice | EllipsisType | None
FAR_END = np.iinfo(np.int64).max  # past the end of any axis


def _binary(op_type: str, swapped: bool = False) -> Callable[["Tensor", Operand], "Tensor"]:
    def apply(x: "Tensor", other: Operand) -> "Tensor":
        pair = x.draft.alike(x, other)
        return x.draft.op(op_type, *(reversed(pair) if swapped else pair))

    return apply


class Tensor:
    """A tensor of the model being built. It has a type, but no values until the model runs."""

    __array_ufunc__ = None  # makes NumPy leave `array + tensor` to us

    def __init__(self, draft: "Draft", value: Value, producer: "DraftNode | None" = None) -> None:
        self.draft = draft
        self.value = value
        self.producer = producer
        self.given_name = ""

    @property
    def name(self) -> str:
        """The name that it was given, else its node's. It is "" for a constant that has none."""
        if self.given_name or self.producer is None:
            return self.given_name
        position = self.producer.outputs.index(self)
        return f"{self.producer.name}:{position}" if position else self.producer.name

    @property
    def shape(self) -> Shape | None:
        """None for a size that is open, or for the whole if the rank is unknown."""
        return self.value.shape

    @property
    def dtype(self) -> DType:
        """The type in which its elements are stored."""
        return self.value.dtype

    @property
    def quant(self) -> Quant | None:
        """Its scale and zero point, or None if it is not quantized."""
        return self.value.type.quant

    def named(self, name: str) -> "Tensor":
        """Give this tensor a name, and its node too if that has none. Returns the tensor."""
        self.draft.rename(self, name)
        return self

    __add__ = _binary("Add")
    __radd__ = _binary("Add", swapped=True)
    __sub__ = _binary("Sub")
    __rsub__ = _binary("Sub", swapped=True)
    __mul__ = _binary("Mul")
    __rmul__ = _binary("Mul", swapped=True)
    __truediv__ = _binary("Div")
    __rtruediv__ = _binary("Div", swapped=True)
    __pow__ = _binary("Pow")
    __rpow__ = _binary("Pow", swapped=True)
    __matmul__ = _binary("MatMul")
    __rmatmul__ = _binary("MatMul", swapped=True)
    __lt__ = _binary("Less")
    __le__ = _binary("LessOrEqual")
    __gt__ = _binary("Greater")
    __ge__ = _binary("GreaterOrEqual")

    def __neg__(self) -> "Tensor":
        return self.draft.op("Neg", *self.draft.alike(self))

    def __abs__(self) -> "Tensor":
        return self.draft.op("Abs", *self.draft.alike(self))

    def __getitem__(self, key: Index | tuple[Index, ...]) -> "Tensor":
        """NumPy's basic indexing: integers, slices, `...` and None."""
        items = self._spelt_out(key if isinstance(key, tuple) else (key,))
        cuts = []
        dropped = []
        for axis, item in enumerate(item for item in items if item is not None):
            if not isinstance(item, slice):
                size = self.value.dims[axis]
                require(size is None or -size <= item < size, f"index {item} is out of range on axis {axis} of {self}")
                cuts.append((item, item + 1 or FAR_END, axis, 1))
                dropped.append(axis)
            elif item != slice(None):
                step = 1 if item.step is None else item.step
                first, last = (0, FAR_END) if step > 0 else (-1, -FAR_END)
                cuts.append((_or(item.start, first), _or(item.stop, last), axis, step))
        kept = [item for item in items if item is None or isinstance(item, slice)]
        added = [axis for axis, item in enumerate(kept) if item is None]
        y = self.draft.op("Slice", self, *np.array(cuts, np.int64).T) if cuts else self
        y = self.draft.op("Squeeze", y, dropped) if dropped else y
        return self.draft.op("Unsqueeze", y, added) if added else y

    def _spelt_out(self, key: tuple[Any, ...]) -> list[Any]:
        """The key with its `...` replaced by whole slices."""
        for item in key:
            parts = (item.start, item.stop, item.step) if isinstance(item, slice) else () if item is ... else (item,)
            if any(isinstance(part, bool) or not isinstance(part, int | np.integer | None) for part in parts):
                raise ModelError(
                    f"cannot index by {item!r}; use integers, slices, ... and None, or the Gather operator"
                )
        require(self.shape is not None, f"cannot index {self}, whose rank is unknown")
        spare = self.value.rank - sum(item is not None and item is not ... for item in key)
        require(spare >= 0 and key.count(...) <= 1, f"there are too many indices for {self}")
        return [part for item in key for part in ([slice(None)] * spare if item is ... else [item])]

    def __bool__(self) -> bool:
        raise ModelError(f"{self} has no values until the model runs; to choose by a condition, use the Where operator")

    __iter__ = None  # Python would otherwise index an open axis for ever

    def __repr__(self) -> str:
        quant = f" {self.quant}" if self.quant else ""
        return f"Tensor({f'{self.name!r}, ' if self.name else ''}{self.value.type}{quant})"


def _or(bound: int | None, default: int) -> int:
    return default if bound is None else max(-FAR_END, min(int(bound), FAR_END))
