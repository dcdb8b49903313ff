"""An NVIDIA GPU, through the driver's API.

Numba compiles the kernels but does not launch them: its dispatcher converts every argument in Python at every launch.
Here a run of launches becomes a CUDA graph once, and is then queued by one call.
"""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

from cuda.bindings import driver

from workbench.backends.cuda.executor.device import Device, Resource, UnavailableError, Work, bytes_at
from workbench.backends.cuda.launch import Kernel, Launch
from workbench.backends.cuda.parameters import FLOAT_BYTES, SCALARS
from workbench.backends.memory import View
from workbench.errors import InputError, WorkbenchError
from workbench.progress_bar import progress_bar
from workbench.uninterrupted import uninterrupted

OLDEST_GPU = (7, 5)  # the lowest compute capability that CUDA 13 supports
OLDEST_DRIVER = 13_000  # CUDA 13.0, as the driver writes it

_Result = driver.CUresult
_Attribute = driver.CUdevice_attribute
_functions: dict[Kernel, Any] = {}  # loaded once in a process, for all sessions


def _check(returned: tuple[Any, ...], wanted: str = "") -> Any:
    """Each of the driver's functions returns a status and then its result, if it has one."""
    status = returned[0]
    if status == _Result.CUDA_SUCCESS:
        return returned[-1]
    if status == _Result.CUDA_ERROR_OUT_OF_MEMORY:
        raise InputError(f"the GPU is out of memory{wanted}; use a smaller input or batch, or close other sessions")
    raise WorkbenchError(f"the CUDA driver reports {status.name}")


@cache
def _context() -> tuple[Any, Any]:
    """The first visible GPU and its primary context, which PyTorch, CuPy and Numba use too."""
    try:
        (status,) = driver.cuInit(0)
    except (RuntimeError, OSError) as problem:
        raise UnavailableError("there is no NVIDIA driver on this machine") from problem
    if status == _Result.CUDA_ERROR_NO_DEVICE:
        raise UnavailableError("the NVIDIA driver finds no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES")
    _check((status,))
    if (version := _check(driver.cuDriverGetVersion())) < OLDEST_DRIVER:
        found = f"{version // 1000}.{version % 1000 // 10}"
        raise UnavailableError(f"the NVIDIA driver is for CUDA {found}, and 13 is needed (release 580 or later)")
    device = _check(driver.cuDeviceGet(0))
    return device, _check(driver.cuDevicePrimaryCtxRetain(device))


def _attribute(device: Any, attribute: Any) -> int:
    return int(_check(driver.cuDeviceGetAttribute(attribute, device)))


def _releasing(function: Callable[[Any], Any]) -> Callable[[Any], None]:
    """Wrap one of the driver's functions as a finalizer, which may run on any thread and cannot report a failure."""

    def release(handle: Any) -> None:
        if driver.cuCtxPushCurrent(_context()[1])[0] == _Result.CUDA_SUCCESS:
            function(handle)
            driver.cuCtxPopCurrent()

    return release


class Gpu(Device):
    def __init__(self) -> None:
        super().__init__()
        try:
            device, self._context = _context()
            major = _attribute(device, _Attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
            minor = _attribute(device, _Attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
            self.multiprocessors = _attribute(device, _Attribute.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
            self.name = _check(driver.cuDeviceGetName(256, device)).partition(b"\0")[0].decode()
            self.capability = major, minor
            if self.capability < OLDEST_GPU:
                raise UnavailableError(f"the {self.name} has compute capability {major}.{minor}, and 7.5 is needed")
            with self.current():
                stream = _check(driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING))
        except WorkbenchError as problem:
            raise UnavailableError(str(problem)) from problem
        self._stream = self.own(stream, _releasing(driver.cuStreamDestroy))

    @contextmanager
    def current(self) -> Iterator[None]:
        _check(driver.cuCtxPushCurrent(self._context))
        try:
            yield
        finally:
            driver.cuCtxPopCurrent()

    def allocate(self, nbytes: int) -> Resource:
        with self.current():
            address = _check(driver.cuMemAlloc(max(nbytes, 1)), f" ({nbytes / 1e6:,.0f} MB more were needed)")
        return self.own(int(address), _releasing(driver.cuMemFree), nbytes)

    def pinned(self, nbytes: int) -> Resource:
        address = _check(driver.cuMemAllocHost(max(nbytes, 1)), f" ({nbytes / 1e6:,.0f} MB could not be pinned)")
        block = self.own(int(address), _releasing(driver.cuMemFreeHost), nbytes)
        block.kept = bytes_at(block.address, max(nbytes, 1))
        return block

    def obstacle(self, address: int) -> str | None:
        with self.current():
            attribute = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
            status, ordinal = driver.cuPointerGetAttribute(attribute, address)
        if status != _Result.CUDA_SUCCESS:
            return "the CUDA driver does not know its address"
        return f"it is on GPU {ordinal}, and the session is on GPU 0" if ordinal else None

    def try_compiling(self) -> None:
        """Raises whatever the compiler does if it cannot make the simplest kernel. The result is cached on disk."""
        from workbench.backends.cuda.compiler import machine_code
        from workbench.backends.cuda.kernels.copy import copy

        machine_code(copy, self.capability)

    def load(self, kernels: Sequence[Kernel]) -> None:
        from workbench.backends.cuda.compiler import machine_code

        missing = [kernel for kernel in dict.fromkeys(kernels) if kernel not in _functions]
        for kernel in progress_bar(
            missing, "Compiling kernels for this GPU", unit="kernel", leave=False, delay=1, disable=None
        ):
            code = uninterrupted(partial(machine_code, kernel, self.capability))
            module = _check(driver.cuModuleLoadData(code))
            _functions[kernel] = _check(driver.cuModuleGetFunction(module, kernel.name.encode()))

    def prepare(self, work: Work, locate: Callable[[View], int]) -> Callable[[], None]:
        graph = _check(driver.cuGraphCreate(0))
        before: list[Any] = []  # the graph's last node, which the next must wait for
        try:
            for item in work:
                if isinstance(item, Launch):
                    before = [_add_launch(graph, before, item, locate)]
                else:
                    before = [_check(driver.cuGraphAddEventRecordNode(graph, before, len(before), item.handle))]
            ready = self.own(_check(driver.cuGraphInstantiate(graph, 0)), _releasing(driver.cuGraphExecDestroy))
        finally:
            driver.cuGraphDestroy(graph)
        return lambda: _check(driver.cuGraphLaunch(ready.handle, self._stream.handle))

    def upload(self, target: int, source: int, nbytes: int) -> None:
        _check(driver.cuMemcpyHtoDAsync(target, source, nbytes, self._stream.handle))

    def download(self, target: int, source: int, nbytes: int) -> None:
        _check(driver.cuMemcpyDtoHAsync(target, source, nbytes, self._stream.handle))

    def event(self) -> Resource:
        event = _check(driver.cuEventCreate(driver.CUevent_flags.CU_EVENT_DEFAULT))
        return self.own(event, _releasing(driver.cuEventDestroy))

    def record(self, event: Resource) -> None:
        _check(driver.cuEventRecord(event.handle, self._stream.handle))

    def elapsed_ns(self, start: Resource, end: Resource) -> int:
        return round(1e6 * float(_check(driver.cuEventElapsedTime(start.handle, end.handle))))

    def synchronize(self) -> None:
        _check(driver.cuStreamSynchronize(self._stream.handle))

    def synchronize_all(self) -> None:
        _check(driver.cuCtxSynchronize())


def _add_launch(graph: Any, before: Sequence[Any], launch: Launch, locate: Callable[[View], int]) -> Any:
    """The driver copies the arguments, which it is given as an array of pointers to each."""
    arguments = []
    for kind, value in launch.scalars():
        if isinstance(value, View):
            arguments.append(SCALARS[kind](locate(value)))
        else:
            arguments.append(SCALARS[kind](0 if value is None else value))
    pointers = (ctypes.c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
    node = driver.CUDA_KERNEL_NODE_PARAMS()
    node.func = _functions[launch.kernel]
    node.kernelParams = ctypes.addressof(pointers)
    node.gridDimX = launch.blocks
    node.blockDimX = launch.threads
    node.sharedMemBytes = FLOAT_BYTES * launch.kernel.shared_floats
    node.gridDimY = node.gridDimZ = node.blockDimY = node.blockDimZ = 1
    return _check(driver.cuGraphAddKernelNode(graph, before, len(before), node))
