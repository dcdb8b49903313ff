"""What the runtime needs of a backend whose memory is not the host's."""

import math
from dataclasses import dataclass
from typing import Protocol

from workbench.backends.base import Backend, Step
from workbench.backends.memory import Block, Memory, View
from workbench.tensors import layout
from workbench.tensors.layout import Sizes
from workbench.tensors.types import Array, DType


@dataclass(frozen=True, eq=False)
class DeviceArray:
    """A tensor in a device's memory, with strides in bytes. `block` starts at its first element, and keeps it alive."""

    block: Block
    shape: Sizes
    strides: Sizes
    dtype: DType
    writeable: bool = True
    borrowed: bool = False  # from another library, which may have work queued for it

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_dense(self) -> bool:
        return layout.is_dense(self.shape, self.strides, self.dtype.itemsize)

    def may_overlap(self, other: "DeviceArray") -> bool:
        """By their extents alone, so two that interleave count."""
        (a, b) = self._extent()
        (c, d) = other._extent()
        return max(a, c) < min(b, d)

    def _extent(self) -> tuple[int, int]:
        low, high = layout.extent(self.shape, self.strides, self.dtype.itemsize)
        return self.block.address + low, self.block.address + high


class DeviceMemory(Protocol):
    """A session's share of a device. Running out of memory raises `InputError`, and harms nothing."""

    def allocate(self, nbytes: int) -> Block: ...

    def arena(self, nbytes: int) -> Block:
        """A block of at least this size, which all the session's plans share."""

    def write(self, block: Block, array: Array) -> None:
        """Copy to the block's start, and wait until that is done."""

    def read(self, block: Block, array: Array) -> None: ...

    def obstacle(self, address: int) -> str | None:
        """Why kernels cannot use the caller's memory at this address; None if they can."""


class DeviceBackend(Backend):
    """Its steps see views of buffers on its `device`. The planner asks for transfers wherever a value must cross."""

    alignment = 16  # what its kernels assume of the start of every buffer, in bytes

    @property
    def memory(self) -> DeviceMemory:
        raise NotImplementedError

    def transfer(self, source: View, target: View) -> Step:
        """A step that copies between the host and the device. The view on the device has no gaps."""
        raise NotImplementedError

    def copy(self, source: View, target: View, memory: Memory) -> list[Step]:
        """Steps that copy float32 within the device, whatever the strides and the alignment."""
        raise NotImplementedError
