"""PyTorch's older exporter, which records the operators of one run.

It does not say what that run took for granted. So we record other runs too, and see whether the graph stays the same.
"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import onnx
import onnx_ir
import torch

from workbench.formats.pytorch import open_sizes
from workbench.formats.pytorch.calls import Call
from workbench.formats.pytorch.tidying import tidy
from workbench.ops.onnx_node import all_nodes

_TRIAL_BATCHES = 3  # the first few, and each is a whole export


class PathError(Exception):
    """The module's Python code does other things for other inputs."""


def export(module: Any, call: Call) -> Any:
    """An `onnx_ir.Model` of a borrowed module."""
    names = call.names(module)
    if not isinstance(module, torch.jit.ScriptModule):
        module.register_forward_pre_hook(
            lambda _, tensors, __: _arguments(call, tensors), prepend=True, with_kwargs=True
        )
    batches = open_sizes.with_other_batches(call)[:_TRIAL_BATCHES]
    axes = dict(zip(names, open_sizes.varying_axes(call, batches), strict=True))
    model = _record(module, call, axes)
    outline = _outline(model)
    if any(_outline_for(module, other, axes) not in (None, outline) for other in _other_values(call)):
        raise PathError("it would record one path through the code, and other inputs take another")
    others = (call.resized(shapes) for shapes in batches if shapes != call.shapes)
    if any(_outline_for(module, other, axes) != outline for other in others):
        model = _record(module, call, {name: [] for name in names})
    tidied = onnx_ir.from_proto(model)
    tidy(tidied)
    return tidied


def with_scripted(module: Any, path: str) -> Any:
    """A borrowed module, with its part at `path` compiled by TorchScript. That keeps both sides of each `if`."""
    if path:
        module.set_submodule(path, torch.jit.script(module.get_submodule(path)))
        return module
    module._forward_hooks.popitem()  # ours, which names the results and cannot be compiled
    return torch.jit.script(module)


def _arguments(call: Call, tensors: tuple[Any, ...]) -> tuple[Any, Any]:
    """The exporter passes only tensors, in one row."""
    remaining = iter(tensors)
    traced = call.map(lambda _: next(remaining))
    return traced.args, traced.kwargs


def _other_values(call: Call) -> list[Call]:
    """Inputs that are likely to be on both sides of a threshold."""
    return [
        call.map(lambda tensor, scale=scale: torch.rand_like(tensor) * scale if tensor.is_floating_point() else tensor)  # type: ignore[misc]
        for scale in (-4, 4)
    ]


def _outline_for(module: Any, call: Call, open_axes: dict[str, list[int]]) -> Any:
    """None if the module does not take this input."""
    try:
        return _outline(_record(module, call, open_axes))
    except Exception:
        return None


def _outline(model: onnx.ModelProto) -> list[Any]:
    """Its operators, their attributes and their wiring. The names of results differ from one export to the next."""
    nodes = list(all_nodes(model.graph.node))
    makers = {name: (at, port) for at, node in enumerate(nodes) for port, name in enumerate(node.output)}
    given = {end.name for end in model.graph.input} | {weight.name for weight in model.graph.initializer}
    return [
        (
            node.op_type,
            [name if name in given else makers.get(name) for name in node.input],
            [attribute for attribute in node.attribute if not attribute.HasField("g")],
        )
        for node in nodes
    ]


def _record(module: Any, call: Call, open_axes: dict[str, list[int]]) -> onnx.ModelProto:
    call = call.map(torch.clone)
    is_scripted = isinstance(module, torch.jit.ScriptModule)
    if not is_scripted and any(isinstance(part, torch.jit.ScriptModule) for part in module.modules()):
        module = torch.jit.trace(module, tuple(call.tensors), check_trace=False)  # the exporter's tracer refuses those
    with TemporaryDirectory() as folder:
        path = str(Path(folder, "model.onnx"))  # it writes a model past 2 GB only to a file
        torch.onnx.export(
            module,
            call.args if is_scripted else tuple(call.tensors),
            path,
            kwargs=call.kwargs if is_scripted else None,
            input_names=list(open_axes),
            dynamic_axes=open_axes,
            dynamo=False,
            do_constant_folding=False,  # which would fold BatchNorm
            training=torch.onnx.TrainingMode.PRESERVE,
        )
        return onnx.load(path)
