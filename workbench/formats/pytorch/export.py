"""From a module to ONNX: by PyTorch's default exporter, and by its older one where that fails."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from workbench.errors import InputError, ModelError
from workbench.formats.pytorch import blame, open_sizes, torchscript
from workbench.formats.pytorch.borrowing import borrowed
from workbench.formats.pytorch.calls import Call, Shapes, results
from workbench.formats.pytorch.hooks import drop_watchers
from workbench.formats.pytorch.naming import name_nodes, name_outputs
from workbench.formats.pytorch.tidying import tidy


@dataclass(frozen=True)
class Export:
    """`model` is an `onnx_ir.Model`, which may share its weights with the module. `caveat` is for the user."""

    model: Any
    caveat: str = ""


def export(
    module: Any,
    example: Any,
    report: Callable[[str], None],
    choose_outputs: Callable[[list[str]], list[str]] = list,
    other_shapes: Sequence[Shapes] = (),
) -> Export:
    """The batch stays open if the module allows, and so do the axes in which `other_shapes` differ from the example.

    `report` is told of each stage. `choose_outputs` picks among the names of the module's results.
    """
    with borrowed(module), torch.no_grad():
        call = Call.of(module, example)
        report("running the example")
        drop_watchers(module, call)
        names = choose_outputs(_output_names(module, call))
        if not isinstance(module, torch.jit.ScriptModule):
            module.register_forward_hook(lambda _, __, output: tuple(results(output)[name] for name in names))
        exported = _by_either_exporter(module, call, other_shapes, report)
        name_outputs(exported.model, names)
        name_nodes(
            exported.model, {path: blame.kind_of(part) for path, part in module.named_modules(remove_duplicate=False)}
        )
        return exported


def _output_names(module: Any, call: Call) -> list[str]:
    try:
        output = call.run(module)
    except Exception as problem:
        shapes = ", ".join(str(list(shape)) for shape in call.shapes)
        raise InputError(
            f"PyTorch cannot run {blame.kind_of(module)} on an example of {shapes}: {blame.describe(problem, module)}"
        ) from problem
    if not (names := list(results(output))):
        raise ModelError(
            f"{blame.kind_of(module)} returns {type(output).__name__}, with no tensor in it; "
            "return a tensor, or a tuple, a dict or a dataclass of them"
        )
    return names


def _by_either_exporter(
    module: Any, call: Call, other_shapes: Sequence[Shapes], report: Callable[[str], None]
) -> Export:
    batches = open_sizes.with_other_batches(call)
    attempts = {"exporting": [*batches, *other_shapes]}
    if other_shapes:
        attempts["exporting with a fixed size"] = batches
    if batches:
        attempts["exporting with a fixed batch"] = []
    for stage, others in attempts.items():
        report(stage)
        try:
            with borrowed(module):
                return Export(_by_default_exporter(module, call, others))
        except Exception as problem:
            first_problem = problem
        if blame.depends_on_values(first_problem):
            break  # whatever the sizes

    report("exporting with the older exporter")
    try:
        return _by_older_exporter(module, call, first_problem)
    except Exception as problem:
        raise ModelError(
            f"PyTorch cannot export {blame.kind_of(module)}.\n"
            f"  Its default exporter: {blame.describe(first_problem, module)}.\n"
            f"  Its older exporter: {blame.describe(problem, module)}.\n"
            "Rewrite that part, or load the modules around it one at a time."
        ) from None


def _by_default_exporter(module: Any, call: Call, others: Sequence[Shapes]) -> Any:
    axes = open_sizes.varying_axes(call, others)
    traced = open_sizes.without_ones(call, axes).map(torch.clone)
    shapes = torch.export.ShapesCollection()
    for tensor, open_axes in zip(traced.tensors, axes, strict=True):
        if open_axes:
            shapes[tensor] = dict.fromkeys(open_axes, torch.export.Dim.AUTO)
    program = torch.onnx.export(
        module,
        traced.args,
        kwargs=traced.kwargs,
        dynamic_shapes=shapes.dynamic_shapes(module, traced.args, traced.kwargs) if others else None,
        input_names=call.names(module),
        dynamo=True,
        optimize=False,
        verbose=False,
    )
    if others:
        open_sizes.check(program.exported_program, module, call, others)
    tidy(program.model)
    return program.model


def _by_older_exporter(module: Any, call: Call, first_problem: Exception) -> Export:
    if not blame.depends_on_values(first_problem):
        with borrowed(module):
            return Export(torchscript.export(module, call))
    culprit = blame.culprit(first_problem, module)
    try:
        with borrowed(module):
            return Export(torchscript.export(torchscript.with_scripted(module, culprit.path), call))
    except Exception:  # TorchScript compiles only a small part of Python
        with borrowed(module):
            model = torchscript.export(module, call)
    return Export(
        model,
        f"{culprit}, the Python code depends on the values in a tensor. The graph holds the path that the example and "
        "our trial inputs took, so it is wrong for an input that takes another",
    )
