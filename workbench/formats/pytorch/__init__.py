"""PyTorch's modules and programs, which PyTorch's own exporters turn into ONNX.

Importing this package does not import PyTorch. Most of the modules in it do.
"""

import sys
from importlib.util import find_spec
from typing import Any

from workbench.errors import InputError, UnsupportedError
from workbench.formats.files import ModelFile
from workbench.uninterrupted import import_whole


def is_module(source: object) -> bool:
    torch = sys.modules.get("torch")  # whoever has a module has imported it
    return torch is not None and isinstance(source, torch.nn.Module)


def is_program(source: object) -> bool:
    """Whether it is the result of `torch.export.export` or of `torch.onnx.export`."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(source, torch.export.ExportedProgram | torch.onnx.ONNXProgram)


def absent_packages(*others: str) -> list[str]:
    """Which of PyTorch, its exporter and these others are not installed. This imports none of them."""
    return [name for name in ("torch", "onnxscript", *others) if find_spec(name) is None]


def how_to_get(absent: list[str]) -> str:
    return f'that needs {", ".join(absent)}; run: pip install "nn-workbench[torch]"'


def as_file(source: Any, example: Any) -> ModelFile:
    """A module that is called with `example`, or a program, as an ONNX file in memory."""
    if is_module(source) and example is None:
        raise InputError(
            "a PyTorch module needs an example of its input, as in wb.load(module, example=torch.zeros(1, 3, 224, 224))"
        )
    if absent := absent_packages():
        raise UnsupportedError(f"a module or a program loads through PyTorch's exporter, and {how_to_get(absent)}")
    file: ModelFile = import_whole(f"{__name__}.live").as_file(source, example)
    return file
