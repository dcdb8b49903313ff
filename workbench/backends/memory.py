"""Buffers, and the views through which steps see them. While a plan is made, neither has an address yet."""

import math
from array import array as packed
from collections.abc import Callable, Hashable, Mapping, MutableMapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, Literal, Protocol

import numpy as np

from workbench.graph.graph import Graph, Node, Value
from workbench.tensors import layout
from workbench.tensors.layout import Order, Sizes
from workbench.tensors.mapping import release_mapped_pages
from workbench.tensors.types import Array, DType, describe
from workbench.uninterrupted import on_threads

HOST = "host"
_BYTES_A_THREAD = 1 << 23  # of packed weights; less is not worth starting a thread for


class Slot(int):
    """The number of a block of memory in a run's `Frame`: the arena, then each input, then each output.

    Inputs and outputs together are a graph's *ends*, which are counted in that order too.
    """

    @classmethod
    def of_end(cls, end: int) -> "Slot":
        return cls(1 + end)

    @classmethod
    def of_output(cls, graph: Graph, output: int) -> "Slot":
        return cls.of_end(len(graph.inputs) + output)

    @property
    def end(self) -> int:
        return self - 1


ARENA_SLOT = Slot(0)


@dataclass(eq=False)
class Buffer:
    """A block of memory. A constant holds its `array`; any other is at `offset` in the `Frame`'s block `slot`.

    `first_step` and `last_step` bound its lifetime. The planner sets them, and the place, once all steps are known.
    A constant serves every `device`. A caller's array on a device may not be `aligned` as its backend's own are.
    """

    nbytes: int
    name: str = ""
    role: Literal["arena", "input", "output", "constant"] = "arena"
    array: Array | None = field(default=None, repr=False)
    slot: Slot = ARENA_SLOT
    offset: int = 0
    first_step: int = 0
    last_step: int = 0
    device: str = HOST
    aligned: bool = True


@dataclass(frozen=True, eq=False, slots=True)
class View:
    """A tensor in a buffer, with NumPy's strides. The shape is the graph's, whatever the order in memory."""

    buffer: Buffer
    dtype: DType
    shape: Sizes
    strides: Sizes
    offset: int = 0

    def __post_init__(self) -> None:
        low, high = layout.extent(self.shape, self.strides, self.dtype.itemsize)
        if low < high and (self.offset + low < 0 or self.offset + high > self.buffer.nbytes):
            raise IndexError(f"{self} reaches outside its buffer of {self.buffer.nbytes} bytes")

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def order(self) -> Order:
        return layout.order_of(self.shape, self.strides)

    @property
    def layout(self) -> str:
        return layout.layout_name(self.shape, self.strides, self.dtype.itemsize)

    @property
    def can_be_an_output(self) -> bool:
        """Whether it is the whole of a buffer in the arena, in C order, so that the caller's array can replace that."""
        return self.buffer.role == "arena" and self.is_dense() and self.nbytes == self.buffer.nbytes

    def is_dense(self, order: Order | None = None) -> bool:
        return layout.is_dense(self.shape, self.strides, self.dtype.itemsize, order)

    def restrided(self, shape: Sizes, strides: Sizes, shift: int = 0) -> "View":
        return View(self.buffer, self.dtype, shape, strides, self.offset + shift)

    def transposed(self, perm: Order) -> "View":
        return self.restrided(tuple(self.shape[axis] for axis in perm), tuple(self.strides[axis] for axis in perm))

    def reshaped(self, shape: Sizes) -> "View | None":
        """None if the elements would have to move."""
        strides = layout.reshaped_strides(self.shape, self.strides, shape)
        return None if strides is None else self.restrided(shape, strides)

    def broadcast(self, shape: Sizes) -> "View":
        strides = tuple(0 if size == 1 else stride for size, stride in zip(self.shape, self.strides, strict=True))
        return self.restrided(shape, (0,) * (len(shape) - len(strides)) + strides)

    def sliced(self, parts: dict[int, slice]) -> "View":
        """`parts` maps axes to what is kept of them."""
        shape = list(self.shape)
        strides = list(self.strides)
        shift = 0
        for axis, part in parts.items():
            kept = range(shape[axis])[part]
            shift += kept.start * strides[axis] if kept else 0
            shape[axis] = len(kept)
            strides[axis] = strides[axis] * (kept.step if len(kept) > 1 else 1)
        return self.restrided(tuple(shape), tuple(strides), shift)

    def __repr__(self) -> str:
        return f"{self.buffer.name!r} {describe(self.dtype, self.shape)} {self.layout}"


class Memory:
    """Where each value of a graph lives. Backends fill it in as they emit steps.

    A value whose size depends on the data, or that is not numeric, has no view: it is passed on as a Python object.
    """

    def __init__(self, graph: Graph, store: MutableMapping[Hashable, Array], device: str = HOST) -> None:
        self.graph = graph
        self._store = store
        self.device = device
        self._unfilled: dict[Hashable, tuple[Array, Callable[[Array], None]]] = {}
        self._views: dict[Value, View] = {}
        self.parts: dict[Node, dict[Value, View]] = {}  # of each Concat's result, once that has a place

    def elsewhere(self, device: str) -> "Memory":
        """An empty one on a device, with the same constants."""
        return Memory(self.graph, self._store, device)

    def __contains__(self, value: Value) -> bool:
        return value in self._views

    def __getitem__(self, value: Value) -> View:
        if value not in self._views and value.constant is not None:
            make = value.constant.array
            self._views[value] = self.constant(
                value.constant.key, lambda: np.require(make(), None, ["C", "A"]), value.name
            )
        return self._views[value]

    def __setitem__(self, value: Value, view: View) -> None:
        self._views[value] = view

    def activations(self) -> dict[Value, View]:
        """The view of every value here that is not a constant."""
        return {value: view for value, view in self._views.items() if value.constant is None}

    def allocate(self, shape: Sizes, dtype: DType, order: Order | None = None, name: str = "") -> View:
        """A new tensor in the arena, with no gaps."""
        buffer = Buffer(math.prod(shape) * dtype.itemsize, name, device=self.device)
        return View(buffer, dtype, shape, layout.dense_strides(shape, dtype.itemsize, order))

    def place(self, value: Value, order: Order | None = None) -> View:
        """Give `value` a buffer of its own."""
        self[value] = self.allocate(value.sizes, value.dtype, order, value.name)
        return self[value]

    def constant(self, key: Hashable | None, make: Callable[[], Array], name: str = "") -> View:
        """The C-ordered array that `make` returns. The session's plans share it, if it has a `key`."""
        array = None if key is None else self._store.get(key)
        if array is None:
            array = make()
            if key is not None:
                self._store[key] = array
        return _constant_view(array, name)

    def constant_later(
        self, key: Hashable, allocate: Callable[[], Array], fill: Callable[[Array], None], name: str
    ) -> View:
        """`constant`, for an array that `fill_constants` fills. Until then, no other plan can see it."""
        array = self._store.get(key)
        if array is None:
            if key not in self._unfilled:
                self._unfilled[key] = allocate(), fill
            array, _ = self._unfilled[key]
        return _constant_view(array, name)

    def fill_constants(self, threads: int) -> None:
        """On so many threads, which NumPy lets work at the same time."""

        def fill_one(key: Hashable) -> None:
            array, fill = self._unfilled[key]
            fill(array)
            self._store[key] = array
            release_mapped_pages()

        large_first = sorted(self._unfilled, key=lambda key: -self._unfilled[key][0].nbytes)
        total_bytes = sum(array.nbytes for array, _ in self._unfilled.values())
        on_threads(fill_one, large_first, min(threads, 1 + total_bytes // _BYTES_A_THREAD))
        self._unfilled.clear()


def _constant_view(array: Array, name: str) -> View:
    buffer = Buffer(array.nbytes, name, "constant", array)
    return View(buffer, array.dtype, array.shape, layout.dense_strides(array.shape, array.itemsize))


def is_placeable(value: Value) -> bool:
    """Whether the value can have a view."""
    return value.type.is_static and not value.dtype.hasobject and value.dtype.kind not in "SU"


class Block(Protocol):
    """Memory on a device, which lasts as long as this object, unless its session is closed."""

    @property
    def address(self) -> int: ...


class Frame:
    """The memory of one run: a C-ordered block for each slot (the arena, the inputs, the outputs).

    A device has an arena of its own, and any ends that were bound there. The frame `borrows` if some are the caller's.
    """

    on_device: Mapping[Slot, Block] = MappingProxyType({})
    borrows = False
    tallies: Mapping[object, Any] | None = None  # in a timed run, where a step that runs a plan keeps that plan's times

    def __init__(self, blocks: list[Array]) -> None:
        self.blocks = blocks
        self.addresses = packed("q", map(layout.address_of, blocks))
        self.addresses_at = self.addresses.buffer_info()[0]
        self.unplaced: dict[Value, Array] = {}
        self._arrays: dict[View, Array] = {}

    def array(self, view: View) -> Array:
        """The view's elements, not copied."""
        array = self._arrays.get(view)  # a loop asks again in every turn
        if array is None:
            array = self._arrays[view] = self._array(view)
        return array

    def _array(self, view: View) -> Array:
        if 0 in view.shape:
            return np.empty(view.shape, view.dtype)
        buffer = view.buffer
        block = self.blocks[buffer.slot] if buffer.array is None else buffer.array
        return np.ndarray(view.shape, view.dtype, block, buffer.offset + view.offset, view.strides)
