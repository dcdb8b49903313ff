"""The rules for using a caller's memory: what counts as a buffer, and when one must go through a copy."""

import ctypes
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any, Literal

import numpy as np

from workbench.backends.device import DeviceArray, DeviceBackend
from workbench.errors import BindingError, InputError
from workbench.graph.graph import Value
from workbench.runtime.buffers import SessionBuffer
from workbench.runtime.device_arrays import device_array
from workbench.runtime.feeds import check_names, converts, without_aliases
from workbench.runtime.plan import DeviceEnd, Plan
from workbench.tensors.layout import address_of
from workbench.tensors.types import FLOAT32, Array, describe, fits

Side = Literal["input", "output"]


@dataclass(frozen=True)
class Bound:
    """A caller's buffer for one tensor. `copy` is True for always, False for never, and None for when it must be."""

    side: Side
    name: str
    given: Any
    array: Any  # the same memory, as a NumPy array or a DeviceArray
    copy: bool | None
    staged: bool = False  # whether something about the array itself calls for a copy

    @property
    def on_device(self) -> bool:
        return isinstance(self.array, DeviceArray)

    @property
    def result(self) -> Any:
        """What a run returns for it. A session buffer must be mapped to be read, wherever it is."""
        return self.given if self.on_device or isinstance(self.given, SessionBuffer) else self.array

    def locator(self) -> Callable[[], Hashable] | None:
        """A function that says where the memory is now; None if it cannot move while we hold it.

        Holding an array does not stop `resize(refcheck=False)`, or PyTorch's `resize_`, from freeing its memory.
        """
        given = self.given
        array = self.array
        if isinstance(given, SessionBuffer):
            return None
        if self.on_device:
            return lambda: (there := device_array(given)) and (there.block.address, there.shape)
        if not isinstance(given, np.ndarray) and hasattr(given, "__dlpack__"):
            return lambda: (address_of(now := _from_dlpack(given)), now.shape)
        owner = _owner(array)
        # `PyArrayObject.data`, which NumPy's C interface puts first. Any other way to read it takes as long as a call.
        data = ctypes.c_void_p.from_address(id(owner) + object.__basicsize__)
        return lambda: (data.value, owner.size, array.shape)

    def overlaps(self, other: "Bound") -> bool:
        if self.on_device != other.on_device:
            return False
        return bool(
            self.array.may_overlap(other.array) if self.on_device else np.shares_memory(self.array, other.array)
        )

    def __str__(self) -> str:
        return f"{self.side} {self.name!r}"


def bind_side(
    side: Side,
    given: Mapping[str, Any],
    names: Sequence[str],
    values: Sequence[Value],
    copy: bool | None,
    device: DeviceBackend | None,
    aliases: Mapping[str, str],
) -> list[Bound]:
    """One for each of the model's inputs or outputs, in its order."""
    if copy not in (True, False, None):
        raise BindingError(f"copy_{side}s must be True (always), False (never) or None (if need be), not {copy!r}")
    if not isinstance(given, Mapping):
        raise BindingError(f"{side}s must be a dict from name to buffer; the names are {list(names)}")
    try:
        given = without_aliases(given, {alias: name for alias, name in aliases.items() if name in names})
        check_names(given, names, side)
    except InputError as problem:
        raise BindingError(str(problem)) from None
    if missing := [name for name in names if name not in given]:
        raise BindingError(f"no buffer was given for {side} {', '.join(map(repr, missing))}")
    copy = None if copy is None else bool(copy)
    return [_bind(side, name, given[name], value, copy, device) for name, value in zip(names, values, strict=True)]


def staged(inputs: Sequence[Bound], outputs: Sequence[Bound], plan: Plan) -> set[int]:
    """Which buffers on the host go through a copy, counting the inputs first."""
    both = [*inputs, *outputs]
    for at in plan.device.crossing if plan.device else ():
        if (bound := both[at]).copy is False and not isinstance(bound.given, SessionBuffer):
            here, there = ("GPU", "host") if bound.on_device else ("host", "GPU")
            raise BindingError(
                f"{bound} cannot be used without a copy, as it is on the {here} and its kernels run on the {there}; "
                f"use session.buffer({bound.name!r}), or pass copy_{bound.side}s=None"
            )
    return {at for at in _copied(inputs, outputs, plan) if not both[at].on_device}


def device_ends(inputs: Sequence[Bound], outputs: Sequence[Bound], plan: Plan) -> tuple[DeviceEnd, ...]:
    """The buffers that are on the device, given the plan for if none were."""
    there = {at: bound.array for at, bound in enumerate((*inputs, *outputs)) if bound.on_device}
    copied = _copied(inputs, outputs, plan) if there else ()
    # Other types than float32 are only ever transferred, which is itself a copy.
    return tuple(
        DeviceEnd(at, x.strides, at not in copied or x.dtype != FLOAT32 or not x.size) for at, x in there.items()
    )


def _copied(inputs: Sequence[Bound], outputs: Sequence[Bound], plan: Plan) -> set[int]:
    for a, b in combinations(outputs, 2):
        if a.name != b.name and a.overlaps(b):
            raise BindingError(f"{a} overlaps {b}; give each its own memory")
    both = [*inputs, *outputs]
    chosen = {at for at, bound in enumerate(both) if bound.copy or bound.staged}
    # An input that is passed through is still being read while the outputs are filled.
    passed = {view.buffer.slot.end for view in plan.outputs if view is not None and view.buffer.role == "input"}
    for (i, x), (o, y) in product(enumerate(inputs), enumerate(outputs, len(inputs))):
        if x.on_device and x.overlaps(y) and (x.copy is False or x.array.dtype != FLOAT32):
            raise BindingError(f"{y} overlaps {x}; on a GPU that needs a float32 input, and copy_inputs=None")
        if i not in chosen and x.overlaps(y):
            if x.copy is False and (y.copy is False or i in passed):
                advice = "use other memory, or pass copy_inputs=None"
                raise BindingError(f"{y} overlaps {x}, which it would overwrite; {advice}")
            chosen.add(o if x.copy is False else i)
    return chosen


def _bind(side: Side, name: str, given: Any, value: Value, copy: bool | None, device: DeviceBackend | None) -> Bound:
    where = f"{side} {name!r}"
    if value.dtype.hasobject or (side == "output" and not value.type.is_static):
        raise BindingError(f"{where} is not numeric, or has a size that depends on the data; use session.run")
    if isinstance(given, SessionBuffer) and given.access == ("read" if side == "input" else "write"):
        raise BindingError(f"{where} cannot use a buffer whose access is {given.access!r}")
    array = _as_array(where, given, value)
    misfit = f"{where} needs {value.type} but the buffer is {describe(array.dtype, array.shape)}"
    if isinstance(array, DeviceArray):
        castable = False
    elif side == "input":
        castable = converts(array, value.dtype, typed=True) and array.dtype.kind not in "iu"
    else:
        castable = np.can_cast(value.dtype, array.dtype)
    if not fits(array.shape, value.shape) or not (array.dtype == value.dtype or castable):
        raise BindingError(misfit)
    if side == "output" and not (array if isinstance(array, DeviceArray) else array.flags).writeable:
        raise BindingError(f"{where} is read-only")
    obstacle = None
    if isinstance(array, DeviceArray):
        obstacle = _device_obstacle(where, array, device)
    elif array.dtype != value.dtype:
        obstacle = f"its dtype is {array.dtype}, not {value.dtype}"
    elif not array.flags.c_contiguous:
        obstacle = f"it is strided ({array.strides} bytes), not contiguous in C order"
    elif array.size and (excess := address_of(array) % array.itemsize):
        obstacle = f"it is misaligned: its address is {excess} past a multiple of {array.itemsize}"
    if obstacle and copy is False:
        raise BindingError(
            f"{where} cannot be used without a copy, as {obstacle}; mend that, or pass copy_{side}s=None"
        )
    return Bound(side, name, given, array, copy, obstacle is not None)


def _device_obstacle(where: str, array: DeviceArray, device: DeviceBackend | None) -> str | None:
    """What calls for a copy on the device. Raises if not even that would do."""
    if device is None:
        raise BindingError(f"{where} is on a GPU, and this session has none; compile with backends=['cuda', 'cpu']")
    address = array.block.address
    if array.size and (reason := device.memory.obstacle(address)):
        raise BindingError(f"{where} cannot be used, as {reason}")
    strided = None if array.is_dense else f"it is strided ({array.strides} bytes), not contiguous in C order"
    if array.dtype != FLOAT32:
        if strided:
            raise BindingError(f"{where} cannot be used, as {strided}, which on a GPU only float32 may be")
        return None
    if any(number % FLOAT32.itemsize for number in (address, *array.strides)):
        raise BindingError(f"{where} cannot be used, as its address or a stride is not a multiple of 4 bytes")
    excess = address % device.alignment
    return strided or (f"its address is {excess} past a multiple of {device.alignment}" if excess else None)


def _as_array(where: str, given: Any, value: Value) -> Array | DeviceArray:
    """The same memory, never a copy."""
    if isinstance(given, np.ndarray):
        return given
    if isinstance(given, SessionBuffer):
        return given._bound()
    try:
        if (there := device_array(given)) is not None:
            return there
        if hasattr(given, "__dlpack__"):
            return _from_dlpack(given)
        array = np.asarray(memoryview(given))
    except (TypeError, ValueError, BufferError, RuntimeError, KeyError, ImportError) as problem:
        kinds = (
            "a NumPy array, an object with the buffer protocol or DLPack, an array on the GPU, or session.buffer(...)"
        )
        raise BindingError(f"{where} is a {type(given).__name__}, but must be {kinds}: {problem}") from problem
    if array.ndim != 1 or not array.flags.c_contiguous or not value.type.is_static:
        return array
    # Flat memory (a bytearray, an mmap, an array.array) has no shape of its own, and plain bytes have no type.
    if array.dtype not in (value.dtype, np.uint8):
        return array.reshape(value.sizes) if array.size == value.type.size else array
    if array.nbytes != value.type.nbytes:
        raise BindingError(f"{where} needs {value.type}, which is {value.type.nbytes} bytes, not {array.nbytes}")
    return array.view(value.dtype).reshape(value.sizes)


def _owner(array: Array) -> Array:
    """The array whose memory this one is a view of, or else itself."""
    base = array.base.obj if isinstance(array.base, memoryview) else array.base
    return _owner(base) if isinstance(base, np.ndarray) else array


def _from_dlpack(given: Any) -> Array:
    try:
        return np.from_dlpack(given, copy=False)
    except TypeError:  # DLPack before 1.0 has no such option, and never copies
        return np.from_dlpack(given)
