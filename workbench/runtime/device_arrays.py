"""Other libraries' arrays in a GPU's memory, through `__cuda_array_interface__` or DLPack."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.backends.device import DeviceArray
from workbench.tensors.layout import dense_strides

_DLPACK_CUDA = 2


@dataclass(frozen=True)
class _Borrowed:
    address: int
    owner: object


def device_array(given: Any) -> DeviceArray | None:
    """The same memory, if it is on a GPU. No stream is waited for now: each run waits for them all."""
    if (interface := getattr(given, "__cuda_array_interface__", None)) is not None:
        if interface.get("mask") is not None:
            raise ValueError("it has a mask")
        (address, read_only) = interface["data"]
        dtype = np.dtype(interface["typestr"])
        owner = given
        shape = tuple(interface["shape"])
        strides = interface.get("strides")
    elif hasattr(given, "__dlpack_device__") and given.__dlpack_device__()[0] == _DLPACK_CUDA:
        from cuda.core.utils import StridedMemoryView

        owner = StridedMemoryView.from_dlpack(given, stream_ptr=-1)
        address = owner.ptr
        read_only = owner.readonly
        dtype = np.dtype(owner.dtype)
        shape = owner.shape
        strides = owner.strides and [stride * dtype.itemsize for stride in owner.strides]
    else:
        return None
    strides = tuple(map(int, strides or dense_strides(shape, dtype.itemsize)))
    return DeviceArray(_Borrowed(int(address or 0), owner), tuple(map(int, shape)), strides, dtype, not read_only, True)
