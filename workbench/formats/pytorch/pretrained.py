"""From a checkpoint's files to an ONNX file, by way of the module that its own library builds."""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stderr
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx_ir
import safetensors
import safetensors.torch
import torch

from workbench.errors import InputError, ModelError, UnsupportedError, WorkbenchError
from workbench.formats.impostors import explain
from workbench.formats.pytorch import blame
from workbench.formats.pytorch.built import Built
from workbench.formats.pytorch.described import metadata_of, record
from workbench.formats.pytorch.export import export
from workbench.formats.pytorch.stages import quiet_stages
from workbench.uninterrupted import import_whole


def write(
    config: Mapping[str, Any],
    preprocessing: Mapping[str, Any] | None,
    fetch_weights: Callable[[], Sequence[Path]],
    path: Path,
    name: str,
) -> None:
    """The weights go in a second file beside `path`. A caveat about the export is the model's description."""
    terminal = sys.stderr

    def weights() -> dict[str, Any]:
        with redirect_stderr(terminal):  # downloads show their own progress
            return _read_weights(fetch_weights())

    with quiet_stages(name) as report, torch.random.fork_rng(devices=[]):
        report("building")
        built = _build(config, preprocessing, weights)
        try:
            exported = export(built.module, built.example, report, built.choose_outputs, built.other_shapes)
        except InputError as problem:
            raise UnsupportedError(
                f"{problem}. If it needs other inputs, build it yourself, and pass it to wb.load(module, example=x)"
            ) from problem
        model = exported.model
        metadata = metadata_of(built.module, model)
        metadata = replace(metadata, image=built.image or metadata.image)
        metadata = replace(metadata, task=built.task or metadata.task, head="raw" if built.task == "raw" else "")
        record(metadata, model)
        model.graph.name = built.name
        model.doc_string = exported.caveat
        report("saving the export")
        onnx_ir.save(model, path, external_data=f"{path.name}.data")


def _build(
    config: Mapping[str, Any], preprocessing: Mapping[str, Any] | None, weights: Callable[[], dict[str, Any]]
) -> Built:
    library = "timm" if "architecture" in config else "transformers"
    builder = import_whole(f"{__package__}.from_{library}")
    try:
        built: Built = builder.build(config, preprocessing, weights)
    except (WorkbenchError, MemoryError):
        raise
    except Exception as problem:
        raise ModelError(
            f"{library} cannot build it from its config and weights: {blame.describe(problem)}"
        ) from problem
    return built


def _read_weights(paths: Sequence[Path]) -> dict[str, Any]:
    state: dict[str, Any] = {}
    for path in paths:
        try:
            state |= safetensors.torch.load_file(path)
        except (safetensors.SafetensorError, OSError) as problem:
            with path.open("rb") as file:
                cause = explain(file.read(4096)) or f"it is cut short or damaged ({problem}); fetch it again"
            raise ModelError(f"its weights file {path.name!r} cannot be read: {cause}") from problem
    return state
