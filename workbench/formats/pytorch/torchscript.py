"""PyTorch's older exporter, which works through TorchScript."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import onnx_ir
import torch

from workbench.formats.pytorch.calls import Call
from workbench.formats.pytorch.tidying import tidy


def trace(module: Any, call: Call) -> Any:
    def arguments(_: Any, tensors: tuple[Any, ...], __: Any) -> tuple[Any, Any]:
        remaining = iter(tensors)
        traced = call.map(lambda _: next(remaining))
        return traced.args, traced.kwargs

    module.register_forward_pre_hook(arguments, prepend=True, with_kwargs=True)
    with TemporaryDirectory() as folder:
        path = str(Path(folder, "model.onnx"))
        torch.onnx.export(
            module,
            tuple(call.tensors),
            path,
            dynamo=False,
            input_names=call.names(module),
            do_constant_folding=False,
            training=torch.onnx.TrainingMode.PRESERVE,
        )
        model = onnx_ir.external_data.load_to_model(onnx_ir.load(path))
    tidy(model)
    return model
