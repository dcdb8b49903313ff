"""Memory that a session owns and the caller borrows, so that the same code serves any device."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from workbench.errors import BindingError
from workbench.tensors.layout import Sizes, aligned_empty
from workbench.tensors.types import Array, DType, describe

ACCESS_MODES = ("read", "write", "both")


class SessionBuffer:
    """A tensor for `session.bind`, which starts as zeros. `access` says what the caller may do with it."""

    def __init__(self, name: str, shape: Sizes, dtype: DType, access: str, lock: AbstractContextManager[Any]) -> None:
        if access not in ACCESS_MODES:
            raise BindingError(f"access must be one of {ACCESS_MODES}, not {access!r}")
        self.name, self.shape, self.dtype, self.access, self.mapped = name, shape, dtype, access, False
        self._array: Array | None = aligned_empty(shape, dtype)
        self._array[...] = 0
        self._lock = lock

    @contextmanager
    def map(self) -> Iterator[Array]:
        """The contents as an array, for the length of a `with` block. Copy whatever is needed after it."""
        with self._lock:  # the session's, so that a run on another thread ends first
            if self.mapped:
                raise BindingError(f"the buffer for {self.name!r} is already mapped")
            array = self._memory().view()
            array.flags.writeable, self.mapped = self.access != "read", True
        try:
            yield array
        finally:
            array.flags.writeable = self.mapped = False

    def __repr__(self) -> str:
        return f"<SessionBuffer {self.name!r} {describe(self.dtype, self.shape)}, access={self.access!r}>"

    def _memory(self) -> Array:
        if self._array is None:
            raise BindingError(f"the buffer for {self.name!r} belongs to a session that is closed")
        return self._array

    def _release(self) -> None:
        self._array = None
