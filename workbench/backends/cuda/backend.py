"""Which nodes the cuda backend takes, and where they run. Only planning for a device that exists imports numba-cuda."""

from collections.abc import Sequence
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from workbench import ops
from workbench.backends import instructions, movement
from workbench.backends.base import TO_DEVICE, TO_HOST, Options, Segment, Step
from workbench.backends.cuda.executor.device import Device, UnavailableError
from workbench.backends.cuda.executor.segment import DeviceSegment
from workbench.backends.cuda.fusion.patterns import FUSIONS, LAYERS
from workbench.backends.cuda.parameters import FLOAT_BYTES, INT32_MAX
from workbench.backends.device import DeviceBackend
from workbench.backends.fusion import Fusion
from workbench.backends.memory import HOST, Memory, View, is_placeable
from workbench.graph.graph import Node, Value
from workbench.tensors.types import FLOAT32
from workbench.uninterrupted import import_whole

if TYPE_CHECKING:
    from workbench.backends.cuda.operators.builder import CudaStepBuilder

_ALONG_AXES = (ops.ReduceSum, ops.ReduceMean, ops.ReduceMax, ops.ReduceMin, ops.AlongAxis, ops.Normalize)
_OPERATORS = (*LAYERS, *_ALONG_AXES, ops.Resize, *instructions.ELEMENTWISE, *movement.EMITTERS)
_INSTALL = "pip install 'nn-workbench[cuda]'"


class Cuda(DeviceBackend):
    name = "cuda"
    device = "cuda"

    @cached_property
    def _opened(self) -> Device | str:
        """The device, or the reason why there is none."""
        try:
            return _open()
        except UnavailableError as problem:
            return str(problem)

    @property
    def memory(self) -> Device:
        assert isinstance(self._opened, Device)
        return self._opened

    def unavailable(self) -> str | None:
        return self._opened if isinstance(self._opened, str) else None

    def decline(self, node: Node) -> str | None:
        op = node.op
        if isinstance(op, ops.Foreign):
            return op.reason
        if not isinstance(op, _OPERATORS):
            return f"there is no kernel for {op.name}"
        return _decline_tensors(node) or _decline_geometry(node) or instructions.decline(node)

    def fusions(self) -> Sequence[Fusion]:
        return FUSIONS

    def emit(self, group: Sequence[Node], memory: Memory, options: Options) -> list[Step]:
        from workbench.backends.cuda.operators import emit_first

        builder = self._builder(memory)
        while group:
            done = emit_first(builder, group)
            group = group[done:]
        return builder.steps

    def deliver(self, value: Value, memory: Memory) -> tuple[View, list[Step]]:
        builder = self._builder(memory)
        result = movement.in_order(builder, memory[value], None, [])
        return result, builder.steps

    def copy(self, source: View, target: View, memory: Memory) -> list[Step]:
        builder = self._builder(memory)
        builder.copy("copy", [(source, target)], target, [], arithmetic=False)
        return builder.steps

    def transfer(self, source: View, target: View) -> Step:
        kernel = TO_HOST if target.buffer.device == HOST else TO_DEVICE
        return Step(self.name, kernel, (source,), (target,), target.dtype.name)

    def link(self, steps: Sequence[Step]) -> Segment:
        return DeviceSegment(steps, self.memory)

    def close(self) -> None:
        opened = vars(self).get("_opened")  # closing must not be what opens it
        if isinstance(opened, Device):
            opened.close()

    def _builder(self, memory: Memory) -> "CudaStepBuilder":
        from workbench.backends.cuda.operators.builder import CudaStepBuilder

        return CudaStepBuilder(memory, self.memory.multiprocessors)


def _decline_tensors(node: Node) -> str | None:
    """Kernels take float32 tensors of known sizes. Inputs that are settings, such as axes, must be constant."""
    op = node.op
    values = (*node.inputs, *node.outputs)
    settings = [x for index, x in enumerate(node.inputs) if index in op.shape_operands]
    if isinstance(op, ops.Gather):
        settings.append(node.inputs[1])
    if not all(map(is_placeable, values)) or any(x.constant is None for x in settings):
        return "its sizes or indices depend on the data, or it is not numeric"
    data = [x for x in values if x not in settings]
    if other_types := {x.dtype.name for x in data if x.dtype != FLOAT32}:
        return f"{op.name} has kernels for float32, not {min(other_types)}"
    if not all(0 < x.type.size <= INT32_MAX // FLOAT_BYTES for x in data):
        return "a tensor is empty, or has over 2 GB"
    return None


def _decline_geometry(node: Node) -> str | None:
    """The limits of single kernels."""
    op = node.op
    if isinstance(op, ops.Convolution | ops.Pool):
        if node.output.rank not in (3, 4):
            return f"there are kernels for one and two spatial axes, not {node.output.rank - 2}"
        if any(x.constant is None for x in node.inputs[1:]):
            return "its weights are not constant"
        if max(*op.strides, *op.dilations) > INT32_MAX:
            return "a stride or a dilation does not fit in 32 bits"
    if isinstance(op, ops.Resize) and node.output.rank > 4:
        return f"there is a kernel for up to four axes, not {node.output.rank}"
    if isinstance(op, ops.Gather) and (indices := node.inputs[1].data) is not None:
        size = node.inputs[0].sizes[op.axis]
        if indices.min() < -size or indices.max() >= size:
            return "an index is out of range"
    return None


def _open() -> Device:
    _require_numba_cuda()
    # Another release of a library, or one that lacks a shared object, can fail in any way as it is imported or used.
    try:
        return _working_device()
    except UnavailableError:
        raise
    except Exception as problem:
        cause = f"{type(problem).__name__}: {problem}".partition("\n")[0]
        raise UnavailableError(f"numba-cuda does not work ({cause}); {_INSTALL}, and restart Python") from problem


def _require_numba_cuda() -> None:
    if find_spec("numba_cuda") is None:
        raise UnavailableError(f"numba-cuda is not installed ({_INSTALL})")
    # It takes the place of Numba's own `numba.cuda` through a hook, which Python sets up only as it starts.
    in_use = find_spec("numba.cuda")
    if in_use is None or "numba_cuda" not in Path(in_use.origin or "").parts:
        raise UnavailableError(
            "numba-cuda is installed but not active yet; restart Python (in a notebook, the kernel) after installing it"
        )


def _working_device() -> Device:
    """Open the device. Import the kernels and compile one, so that a broken installation fails now, not in planning."""
    if import_whole("numba").config.ENABLE_CUDASIM:
        import_whole("workbench.backends.cuda.operators")
        from workbench.backends.cuda.executor.simulator import Simulator

        return Simulator()
    import_whole("workbench.backends.cuda.executor.gpu")
    from workbench.backends.cuda.executor.gpu import Gpu

    gpu = Gpu()  # first, so that a machine with no GPU is spared the slow import of numba.cuda
    import_whole("workbench.backends.cuda.operators")
    gpu.try_compiling()
    return gpu
