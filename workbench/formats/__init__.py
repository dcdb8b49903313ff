"""Model files. Each format is a folder here, whose `__init__` offers:

- `recognises(data: bytes) -> bool`, a quick look at the content, which also says yes to a file that is cut short;
- `read(file: ModelFile) -> SourceGraph`, which succeeds even on operators that we cannot run;
- `DIALECT`, its lowerings, if its nodes are in a vocabulary of its own.

A format's code is imported only when a file gets as far as its turn.
"""

from types import ModuleType

from workbench.errors import ModelError, require
from workbench.formats.compiled import explain_binary
from workbench.formats.conventions import with_conventions
from workbench.formats.files import ModelFile
from workbench.formats.impostors import explain, explain_download
from workbench.formats.lowering import Dialect
from workbench.graph.source import SourceGraph, arrange
from workbench.uninterrupted import import_whole

# Folder: the usual endings of its main file. Those with a sure signature come first.
FORMATS: dict[str, tuple[str, ...]] = {
    "tflite": (".tflite", ".lite"),
    "mindspore": (".ms",),
    "openvino": (".xml",),
    "checkpoint": (".safetensors",),
    "paddle": (".pdmodel", ".json", "__model__"),
    "tensorflow": (".pb", ".pbtxt"),
    "onnx": (".onnx",),
}


def read(file: ModelFile) -> SourceGraph:
    """The model in `file`, whose format is told by its content."""
    try:
        return _read_by_content(file)
    except ModelError as problem:
        # A quick look can take a picture or an archive for a model, and "damaged" would then be the wrong word.
        if cause := _explain(file):
            raise ModelError(cause) from problem
        raise


def _explain(file: ModelFile) -> str | None:
    """Some compiled files are archives, so their names count for more. A failed download counts for most."""
    has_arrived = len(file.data) and not explain_download(file.data)
    return (explain_binary(file.name, file.data) if has_arrived else None) or explain(file.data)


def _read_by_content(file: ModelFile) -> SourceGraph:
    for name in sorted(FORMATS, key=lambda name: not file.name.lower().endswith(FORMATS[name])):
        if _module(name).recognises(file.data):
            source = _module(name).read(file)
            require(file.asked or not file.weights, "it holds all its weights itself, so leave out weights=")
            require(file.signature in (None, source.signature.key), "it has no signatures, so leave out signature=")
            return with_conventions(arrange(source), file)
    raise ModelError("it is not an ONNX, TFLite, Paddle, OpenVINO IR, TensorFlow or MindSpore Lite model")


def dialect_named(name: str) -> Dialect:
    dialect: Dialect = _module(name).DIALECT
    return dialect


def _module(name: str) -> ModuleType:
    return import_whole(f"{__name__}.{name}")
