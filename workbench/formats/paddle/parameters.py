"""Weights files: records one after another, with no names, in the order of the weights' sorted names."""

from collections.abc import Mapping

import numpy as np

from workbench.errors import ModelError, require
from workbench.formats.files import ModelFile
from workbench.formats.paddle.schema import SCHEMA, tensor_type
from workbench.tensors.types import Array, TensorType, fits


def read_weights(file: ModelFile, types: Mapping[str, TensorType]) -> dict[str, Array]:
    """A view of each of the weights that the graph declares."""
    if not types:
        return {}
    name = f"{file.stem}.pdiparams"
    if file.name == "__model__" and file.weights is None:  # Paddle 1 wrote one file, or one for each weight
        name = next((name for name in ("__params__", "params") if file.locate(name)), "")
        if not name:
            return {key: _Records(file, key, True).take_all({key: kind})[key] for key, kind in types.items()}
    return _Records(file, name).take_all(types)


class _Records:
    def __init__(self, file: ModelFile, name: str, named_by_model: bool = False) -> None:
        self.data = memoryview(file.weights_file(name, named_by_model=named_by_model))
        self.offset = 0
        self.what = f"its weights file {name!r}" if file.weights is None else "its weights file"

    def take_all(self, types: Mapping[str, TensorType]) -> dict[str, Array]:
        weights = {name: self._record(name, types[name]) for name in sorted(types)}
        require(self.offset == len(self.data), f"{self.what} has too many weights; it belongs to another model")
        return weights

    def _record(self, name: str, declared: TensorType) -> Array:
        require(self._number(4, name) == 0, f"{self.what} is not a .pdiparams file; export the model for inference")
        for _ in range(self._number(8, name)):  # tables of sequence lengths, which weights do not use
            self._bytes(self._number(8, name), name)
        self._number(4, name)
        found = tensor_type(SCHEMA.parse("Tensor", self._bytes(self._number(4, name), name), self.what))
        if not found.is_static or found.dtype.hasobject or not _matches(found, declared):
            raise ModelError(f"{self.what} has {found} for {name!r}, not {declared}; it belongs to another model")
        return np.frombuffer(self._bytes(found.nbytes, name), found.dtype).reshape(found.sizes)

    def _number(self, size: int, name: str) -> int:
        return int.from_bytes(self._bytes(size, name), "little")

    def _bytes(self, count: int, name: str) -> memoryview:
        start = self.offset
        self.offset = self.offset + count
        require(self.offset <= len(self.data), f"{self.what} is cut short at {name!r}; download or export it again")
        return self.data[start : self.offset]


def _matches(found: TensorType, declared: TensorType) -> bool:
    """A single number may have one axis or none, depending on the version of Paddle."""
    single = found.size == 1 and declared.shape in ((), (1,))
    return found.dtype == declared.dtype and (single or fits(found.sizes, declared.shape))
