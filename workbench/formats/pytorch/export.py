"""From a module to ONNX: by PyTorch's default exporter, and by its older one where that fails."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import torch

from workbench.errors import InputError, ModelError
from workbench.formats.pytorch import blame, torchscript
from workbench.formats.pytorch.borrowing import borrowed, run_and_drop_watchers
from workbench.formats.pytorch.calls import Call, results
from workbench.formats.pytorch.tidying import name_outputs, tidy


def export(module: Any, example: Any, report: Callable[[str], None], keep: Collection[str] = ()) -> Any:
    """An `onnx_ir.Model`, which may share its weights with the module.

    `report` is told of each stage. If the module has any of the outputs named in `keep`, the others are left out.
    """
    with borrowed(module), torch.no_grad():
        call = Call.of(module, example)
        report("running the example")
        names = _output_names(module, call)
        names = [name for name in names if name in keep] or names
        if not isinstance(module, torch.jit.ScriptModule):
            module.register_forward_hook(lambda _, __, output: tuple(results(output)[name] for name in names))
        model = _first_that_works(module, call, report)
        name_outputs(model, names)
        return model


def _output_names(module: Any, call: Call) -> list[str]:
    try:
        output = run_and_drop_watchers(module, call)
    except Exception as problem:
        raise InputError(
            f"PyTorch cannot run the module on this example: {blame.describe(problem, module)}"
        ) from problem
    if not (names := list(results(output))):
        raise ModelError(
            f"the module returns no tensor, but {type(output).__name__}; return tensors, or a tuple or a dict of them"
        )
    return names


def _first_that_works(module: Any, call: Call, report: Callable[[str], None]) -> Any:
    attempts = {
        "exporting": partial(_by_default_exporter, open_batch=True),
        "exporting with a fixed batch": partial(_by_default_exporter, open_batch=False),
        "exporting with the older exporter": torchscript.trace,
    }
    problems = []
    for stage, attempt in attempts.items():
        report(stage)
        try:
            with borrowed(module):
                return attempt(module, call.map(torch.clone))
        except Exception as problem:
            problems.append(problem)
    raise ModelError(
        f"PyTorch cannot export {type(module).__name__}.\n"
        f"  The default exporter: {blame.describe(problems[-2], module)}.\n"
        f"  The older exporter: {blame.describe(problems[-1], module)}.\n"
        "Rewrite that part, or load the modules around it one at a time."
    ) from None


def _by_default_exporter(module: Any, call: Call, *, open_batch: bool) -> Any:
    shapes = torch.export.ShapesCollection()
    for tensor in call.tensors if open_batch else ():
        if tensor.ndim and len(tensor) == len(call.tensors[0]):
            shapes[tensor] = {0: torch.export.Dim.AUTO}
    program = torch.onnx.export(
        module,
        call.args,
        kwargs=call.kwargs,
        dynamic_shapes=shapes.dynamic_shapes(module, call.args, call.kwargs),
        input_names=call.names(module),
        dynamo=True,
        optimize=False,
        verbose=False,
    )
    tidy(program.model)
    return program.model
