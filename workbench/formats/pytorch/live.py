"""From a module or a program that the user holds to an ONNX file in memory."""

import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import onnx_ir
import torch

from workbench.errors import ModelError
from workbench.formats.files import ModelFile, read_model
from workbench.formats.pytorch import blame
from workbench.formats.pytorch.described import metadata_of, record
from workbench.formats.pytorch.export import export
from workbench.formats.pytorch.naming import name_nodes
from workbench.formats.pytorch.stages import quiet_stages
from workbench.formats.pytorch.tidying import tidy


def as_file(source: Any, example: Any) -> ModelFile:
    name = blame.kind_of(source)
    caveat = ""
    with quiet_stages(name) as report, TemporaryDirectory() as folder:
        if isinstance(source, torch.onnx.ONNXProgram):
            model = source.model
        elif isinstance(source, torch.export.ExportedProgram):
            report("exporting")
            model = _translate(source)
        else:
            exported = export(source, example, report)
            model = exported.model
            caveat = exported.caveat
            record(metadata_of(source, model), model)
        report("copying the weights")
        graph = Path(folder, "model.onnx")
        weights = Path(folder, "weights")  # apart, since one protobuf message holds at most 2 GB
        onnx_ir.save(model, graph, external_data=weights.name)
        file = ModelFile(read_model(graph), name, read_model(weights) if weights.exists() else None)
    if caveat:
        warnings.warn(f"{name}: {caveat}", stacklevel=5)
    return file


def _translate(program: Any) -> Any:
    try:
        model = torch.onnx.export(program, dynamo=True, optimize=False, verbose=False).model
    except Exception as problem:
        raise ModelError(f"PyTorch cannot export this program to ONNX: {blame.describe(problem)}") from problem
    tidy(model)
    name_nodes(model, {})
    return model
