"""Memory that a session owns and the caller borrows, so that the same code serves any device."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from workbench.backends.device import DeviceArray, DeviceMemory
from workbench.errors import BindingError
from workbench.limits import require_memory_for_input
from workbench.runtime.turns import Turns
from workbench.tensors.layout import Sizes, aligned_empty, dense_strides
from workbench.tensors.types import Array, DType, describe

ACCESS_MODES = ("read", "write", "both")


class SessionBuffer:
    """A tensor for `session.bind`, which starts as zeros. `access` says what the caller may do with it.

    On a `device`, the caller sees a copy on the host: `map` brings it up to date, and sends it back at the block's end.
    """

    def __init__(
        self,
        name: str,
        shape: Sizes,
        dtype: DType,
        access: str,
        turns: Turns,
        device: DeviceMemory | None = None,
    ) -> None:
        if access not in ACCESS_MODES:
            raise BindingError(f"access must be one of {ACCESS_MODES}, not {access!r}")
        self.name = name
        self.shape = shape
        self.dtype = dtype
        self.access = access
        self.mapped = False
        require_memory_for_input(math.prod(shape) * dtype.itemsize)
        self._array: Array | None = aligned_empty(shape, dtype)
        self._array[...] = 0
        self._turns = turns
        self._device = device
        self._remote: DeviceArray | None = None
        if device is not None:
            block = device.allocate(self._array.nbytes)
            device.write(block, self._array)
            self._remote = DeviceArray(block, shape, dense_strides(shape, dtype.itemsize), dtype)

    @contextmanager
    def map(self) -> Iterator[Array]:
        """The contents as an array, for the length of a `with` block. Copy whatever is needed after it."""
        self._memory()
        array = self._turns.take(self._map)  # so that a run on another thread ends first
        try:
            yield array
        finally:
            array.flags.writeable = False
            if not self._turns.closed:
                self._turns.take(self._unmap, array)

    def __repr__(self) -> str:
        return f"<SessionBuffer {self.name!r} {describe(self.dtype, self.shape)}, access={self.access!r}>"

    def _map(self) -> Array:
        if self.mapped:
            raise BindingError(f"the buffer for {self.name!r} is already mapped")
        array = self._memory().view()
        if self._device and self._remote and self.access != "write":
            self._device.read(self._remote.block, array)
        array.flags.writeable = self.access != "read"
        self.mapped = True
        return array

    def _unmap(self, array: Array) -> None:
        self.mapped = False
        if self._device and self._remote and self.access != "read":
            self._device.write(self._remote.block, array)

    def _memory(self) -> Array:
        if self._array is None:
            raise BindingError(f"the buffer for {self.name!r} belongs to a session that is closed")
        return self._array

    def _bound(self) -> Array | DeviceArray:
        """What kernels use."""
        return self._remote or self._memory()

    def _release(self) -> None:
        self._array = None
        self._remote = None
        self.mapped = False
