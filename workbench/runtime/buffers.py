"""Memory that a session owns and the caller borrows, so that the same code serves any device."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from workbench.backends.device import DeviceArray, DeviceMemory
from workbench.errors import BindingError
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
        lock: AbstractContextManager[Any],
        device: DeviceMemory | None = None,
    ) -> None:
        if access not in ACCESS_MODES:
            raise BindingError(f"access must be one of {ACCESS_MODES}, not {access!r}")
        self.name, self.shape, self.dtype, self.access, self.mapped = name, shape, dtype, access, False
        self._array: Array | None = aligned_empty(shape, dtype)
        self._array[...] = 0
        self._lock, self._device = lock, device
        self._remote: DeviceArray | None = None
        if device is not None:
            block = device.allocate(self._array.nbytes)
            device.write(block, self._array)
            self._remote = DeviceArray(block, shape, dense_strides(shape, dtype.itemsize), dtype)

    @contextmanager
    def map(self) -> Iterator[Array]:
        """The contents as an array, for the length of a `with` block. Copy whatever is needed after it."""
        with self._lock:  # the session's, so that a run on another thread ends first
            if self.mapped:
                raise BindingError(f"the buffer for {self.name!r} is already mapped")
            array = self._memory().view()
            if self._device and self._remote and self.access != "write":
                self._device.read(self._remote.block, array)
            array.flags.writeable, self.mapped = self.access != "read", True
        try:
            yield array
        finally:
            with self._lock:
                array.flags.writeable = self.mapped = False
                if self._device and self._remote and self.access != "read":
                    self._device.write(self._remote.block, array)

    def __repr__(self) -> str:
        return f"<SessionBuffer {self.name!r} {describe(self.dtype, self.shape)}, access={self.access!r}>"

    def _memory(self) -> Array:
        if self._array is None:
            raise BindingError(f"the buffer for {self.name!r} belongs to a session that is closed")
        return self._array

    def _bound(self) -> Array | DeviceArray:
        """What kernels use."""
        return self._remote or self._memory()

    def _release(self) -> None:
        self._array = self._remote = None
