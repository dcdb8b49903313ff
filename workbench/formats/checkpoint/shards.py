"""The files that hold a checkpoint's weights: one safetensors file, or several shards with an index."""

from pathlib import Path

from workbench.errors import ModelError, require
from workbench.formats.checkpoint.config import Config
from workbench.formats.checkpoint.weights import is_safetensors, read_weights
from workbench.formats.files import ModelFile
from workbench.tensors.types import Array

_WHOLE = "model.safetensors"
_INDEX = "model.safetensors.index.json"


def all_weights(file: ModelFile) -> dict[str, Array]:
    """`file` is the config or the weights."""
    if is_safetensors(file.data):
        return read_weights(file.data)
    names = _names(file)
    contents = (file.weights_file(name, named_by_model=name != _WHOLE) for name in names)
    return {name: array for data in contents for name, array in read_weights(data).items()}


def weights_paths(file: ModelFile) -> list[Path]:
    """Where those files can be read, once they have been downloaded."""
    names = [file.name] if is_safetensors(file.data) else _names(file)
    return [file.weights_path(name, named_by_model=name not in (_WHOLE, file.name)) for name in names]


def _names(file: ModelFile) -> list[str]:
    if file.weights is not None or file.path(_WHOLE):
        return [_WHOLE]
    if (index := file.neighbour(_INDEX)) is None:
        raise ModelError(
            f"its weights file {_WHOLE!r} is missing; put it beside the model, or pass weights=. A pickle such as "
            "pytorch_model.bin is never opened: build that model yourself, and pass it to wb.load(module, example=x)"
        )
    names = Config.parse(_INDEX, index).section("weight_map").values()
    require(names and all(isinstance(name, str) for name in names), f"its {_INDEX} lists no files; fetch it again")
    return sorted(set(names))
