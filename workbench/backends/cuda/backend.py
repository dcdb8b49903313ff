"""Which nodes the cuda backend takes, and where they run. Only planning for a device that exists imports numba-cuda."""

from collections.abc import Sequence
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from workbench import ops
from workbench.backends import instructions, movement
from workbench.backends.base import TO_DEVICE, TO_HOST, Options, Segment, Step
from workbench.backends.cuda.device import Device, UnavailableError
from workbench.backends.cuda.launch import LARGEST
from workbench.backends.cuda.segment import DeviceSegment
from workbench.backends.device import DeviceBackend
from workbench.backends.fusion import Fusion, changes_shape
from workbench.backends.memory import HOST, Memory, View, is_placeable
from workbench.graph.graph import Node, Value
from workbench.tensors.types import FLOAT32
from workbench.uninterrupted import import_whole

if TYPE_CHECKING:
    from workbench.backends.cuda.steps.emission import CudaStepBuilder

LAYERS = (ops.Conv, ops.ConvTranspose, ops.Pool, ops.MatMul)
LINES = (ops.ReduceSum, ops.ReduceMean, ops.ReduceMax, ops.ReduceMin, ops.AlongAxis, ops.Normalize)
_KINDS = (*LAYERS, *LINES, ops.Resize, *instructions.ELEMENTWISE, *movement.EMITTERS)
_INSTALL = "pip install 'nn-workbench[cuda]'"


class Cuda(DeviceBackend):
    name = device = "cuda"

    @cached_property
    def _opened(self) -> Device | str:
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
        values = (*node.inputs, *node.outputs)
        if isinstance(op, ops.Foreign):
            return op.reason
        if not isinstance(op, _KINDS):
            return f"there is no kernel for {op.name}"
        settings = [
            x for at, x in enumerate(node.inputs) if at in op.shape_operands or (isinstance(op, ops.Gather) and at)
        ]
        if not all(map(is_placeable, values)) or any(x.constant is None for x in settings):
            return "its sizes or indices depend on the data, or it is not numeric"
        data = [x for x in values if x not in settings]
        if odd := {x.dtype.name for x in data if x.dtype != FLOAT32}:
            return f"{op.name} has kernels for float32, not {min(odd)}"
        if not all(0 < x.type.size <= LARGEST // 4 for x in data):
            return "a tensor is empty, or has over 2 GB"
        if isinstance(op, ops.Convolution | ops.Pool):
            if node.output.rank not in (3, 4):
                return f"there are kernels for one and two spatial axes, not {node.output.rank - 2}"
            if any(x.constant is None for x in node.inputs[1:]):
                return "its weights are not constant"
        if isinstance(op, ops.Resize) and node.output.rank > 4:
            return f"there is a kernel for up to four axes, not {node.output.rank}"
        if isinstance(op, ops.Gather) and (indices := node.inputs[1].data) is not None:
            size = node.inputs[0].sizes[op.axis]
            return None if -size <= indices.min() <= indices.max() < size else "an index is out of range"
        return instructions.decline(node)

    def fusions(self) -> Sequence[Fusion]:
        return FUSIONS

    def emit(self, group: Sequence[Node], memory: Memory, options: Options) -> list[Step]:
        from workbench.backends.cuda.steps import emit_first

        emission = self._emission(memory)
        while group:
            group = group[emit_first(emission, group) :]
        return emission.steps

    def deliver(self, value: Value, memory: Memory) -> tuple[View, list[Step]]:
        emission = self._emission(memory)
        return movement.in_order(emission, memory[value], None, []), emission.steps

    def copy(self, source: View, target: View, memory: Memory) -> list[Step]:
        emission = self._emission(memory)
        emission.copy("copy", [(source, target)], target, [], arithmetic=False)
        return emission.steps

    def transfer(self, source: View, target: View) -> Step:
        kernel = TO_HOST if target.buffer.device == HOST else TO_DEVICE
        return Step(self.name, kernel, (source,), (target,), target.dtype.name)

    def link(self, steps: Sequence[Step]) -> Segment:
        return DeviceSegment(steps, self.memory)

    def close(self) -> None:
        if isinstance(opened := vars(self).get("_opened"), Device):
            opened.close()

    def _emission(self, memory: Memory) -> "CudaStepBuilder":
        from workbench.backends.cuda.steps.emission import CudaStepBuilder

        return CudaStepBuilder(memory, self.memory.multiprocessors)


def _is_elementwise(node: Node) -> bool:
    return isinstance(node.op, instructions.ELEMENTWISE)


FUSIONS = (
    Fusion("epilogue", lambda node: isinstance(node.op, LAYERS), _is_elementwise, changes_shape),
    Fusion("elementwise chain", _is_elementwise, _is_elementwise, changes_shape),
)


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
    """One for which the kernels have been imported, and one of them compiled, so that planning will not fail."""
    import_whole("numba.cuda")
    device: Device
    if import_whole("numba").config.ENABLE_CUDASIM:
        from workbench.backends.cuda.simulator import Simulator

        device = Simulator()
    else:
        from workbench.backends.cuda.gpu import Gpu

        device = Gpu()
        device.try_compiling()
    import_whole("workbench.backends.cuda.steps.emission")
    return device
