"""One session's use of a device: its stream, and the memory and other resources that end with it."""

import ctypes
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias
from weakref import WeakSet, WeakValueDictionary, finalize

import numpy as np

from workbench.backends.cuda.launch import Kernel, Launch
from workbench.backends.memory import Block, View
from workbench.errors import WorkbenchError
from workbench.tensors.layout import address_of
from workbench.tensors.types import Array

PIECE_BYTES = 1 << 21  # an upload goes in pieces: one crosses the bus while the host stages the next


class UnavailableError(WorkbenchError):
    """There is no device to run on. The message says why."""


class Resource:
    """Something that the device lent, known by a handle. It is given back on `release`, or when it is collected."""

    def __init__(self, handle: Any, release: Callable[[Any], None], nbytes: int = 0) -> None:
        self._handle = handle
        self.nbytes = nbytes
        self.release = finalize(self, release, handle)
        self.release.atexit = False
        self.kept: object = None  # an object of the host's that goes with it, such as the array that it is a copy of

    @property
    def handle(self) -> Any:
        if not self.release.alive:
            raise WorkbenchError("this memory belongs to a session that is closed")
        return self._handle

    @property
    def address(self) -> int:
        return int(self.handle)


Work: TypeAlias = Sequence[Launch | Resource]  # launches, and the events to record among them


def bytes_at(address: int, nbytes: int) -> Array:
    """Host memory as an array, which does not keep it alive."""
    return np.ctypeslib.as_array((ctypes.c_uint8 * nbytes).from_address(address))


class Device:
    """What the GPU and the simulator have in common. Each supplies the methods from `current` on.

    Callers must be inside `current()`, except for the methods that `DeviceMemory` lists.
    Work is queued on one stream, and runs in order. Nothing is left in the queue between a session's segments.
    """

    name: str
    multiprocessors: int

    def __init__(self) -> None:
        self._resources: WeakSet[Resource] = WeakSet()
        self._constants: WeakValueDictionary[int, Resource] = WeakValueDictionary()
        self._arena: Resource | None = None
        self._staging: Resource | None = None

    def arena(self, nbytes: int) -> Resource:
        if self._arena is None or self._arena.nbytes < nbytes:
            self._arena = None  # the two need not fit together
            self._arena = self.allocate(nbytes)
        return self._arena

    def staging(self, nbytes: int) -> Array:
        """Pinned memory, which the device reads and writes without the driver's help. Ask again for each use."""
        if self._staging is None or self._staging.nbytes < nbytes:
            self._staging = self.pinned(nbytes)
        assert isinstance(self._staging.kept, np.ndarray) and self._staging.address
        return self._staging.kept

    def constant(self, array: Array) -> Resource:
        """A copy on the device, which the session's plans share, and which lives as long as any of them."""
        block = self._constants.get(id(array))
        if block is None:
            block = self.allocate(array.nbytes)
            self.write(block, array)
            block.kept = array  # while the array lives, no other can get its id
            self._constants[id(array)] = block
        return block

    def write(self, block: Block, array: Array) -> None:
        flat = array.reshape(-1).view(np.uint8)
        with self.current():
            for start in range(0, len(flat), PIECE_BYTES):
                piece = flat[start : start + PIECE_BYTES]
                staging = self.staging(len(piece))
                staging[: len(piece)] = piece
                self.upload(block.address + start, address_of(staging), len(piece))
                self.synchronize()

    def read(self, block: Block, array: Array) -> None:
        flat = array.reshape(-1).view(np.uint8)
        with self.current():
            staged = self.staging(len(flat))
            self.download(address_of(staged), block.address, len(flat))
            self.synchronize()
        flat[...] = staged[: len(flat)]

    def own(self, handle: Any, release: Callable[[Any], None], nbytes: int = 0) -> Resource:
        """Wrap a handle, so that `close` gives it back."""
        resource = Resource(handle, release, nbytes)
        self._resources.add(resource)
        return resource

    def close(self) -> None:
        for resource in list(self._resources):
            resource.release()

    def current(self) -> AbstractContextManager[Any]:
        """Makes this the calling thread's device for a while."""
        return nullcontext()

    def allocate(self, nbytes: int) -> Resource:
        raise NotImplementedError

    def pinned(self, nbytes: int) -> Resource:
        """Its `kept` is the memory as an array of bytes."""
        raise NotImplementedError

    def obstacle(self, address: int) -> str | None:
        raise NotImplementedError

    def load(self, kernels: Sequence[Kernel]) -> None:
        """Get these kernels ready to launch, compiling those that need it."""

    def prepare(self, work: Work, locate: Callable[[View], int]) -> Callable[[], None]:
        """A function that queues all of `work`, as often as it is called. `locate` gives each view's address."""
        raise NotImplementedError

    def upload(self, target: int, source: int, nbytes: int) -> None:
        raise NotImplementedError

    def download(self, target: int, source: int, nbytes: int) -> None:
        raise NotImplementedError

    def event(self) -> Resource:
        raise NotImplementedError

    def record(self, event: Resource) -> None:
        """Queue the taking of a time stamp."""
        raise NotImplementedError

    def elapsed_ns(self, start: Resource, end: Resource) -> int:
        raise NotImplementedError

    def synchronize(self) -> None:
        """Wait for the stream."""

    def synchronize_all(self) -> None:
        """Wait for every stream of the process, on one of which the caller's arrays may still be in use."""
