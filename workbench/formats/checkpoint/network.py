"""Writes a source graph in ONNX's operators, naming each node after the PyTorch module whose work it does."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np

from workbench.errors import UnsupportedError, require
from workbench.graph.metadata import Metadata
from workbench.graph.source import Module, SourceGraph, SourceNode, SourceTensor
from workbench.tensors.types import FLOAT32, Array, Shape, TensorType
from workbench.wording import some

INPUT = "pixel_values"
OUTPUT = "logits"

_OPSET = 20
_ONNX_FLOAT = 1
_UNUSED = ("num_batches_tracked", "position_ids")  # buffers that are saved with the weights

MISFIT = "so they do not fit its config; they seem to be another model's, so fetch both files again"


class Network:
    """Its methods take and return the names of tensors. A node's result has the node's name.

    `classes` has the class of each module by its path. A node is in the innermost of them that its name begins with.
    """

    def __init__(self, weights: Mapping[str, Array]) -> None:
        self._weights = weights
        self.classes: dict[str, str] = {}
        self._nodes: list[SourceNode] = []
        self._homes: dict[str, str] = {}
        self._tensors: dict[str, SourceTensor] = {}

    def has(self, module: str, parameter: str = "weight") -> bool:
        return f"{module}.{parameter}" in self._weights

    def shape(self, module: str, parameter: str = "weight") -> tuple[int, ...]:
        require(self.has(module, parameter), f"its weights lack '{module}.{parameter}', {MISFIT}")
        return self._weights[f"{module}.{parameter}"].shape

    def filters(self, module: str) -> tuple[int, ...]:
        """The shape of a convolution's weight: filters, channels, height and width."""
        shape = self.shape(module)
        require(len(shape) == 4 and min(shape) > 0, f"its weights have '{module}.weight' of {list(shape)}, {MISFIT}")
        return shape

    def weight(self, module: str, parameter: str = "weight", *, transposed: bool = False) -> str:
        self.shape(module, parameter)
        name = f"{module}.{parameter}"
        array = self._weights[name]
        self._tensors[name] = SourceTensor.weight(array.T if transposed else array)
        return name if array.dtype == FLOAT32 else self.add("Cast", f"{name}_float32", name, to=_ONNX_FLOAT)

    def constant(self, name: str, numbers: float | Sequence[int]) -> str:
        """Floats become float32, and integers int64."""
        self._tensors[name] = SourceTensor.weight(
            np.array(numbers, FLOAT32 if isinstance(numbers, float) else np.int64)
        )
        return name

    def add(self, op_type: str, name: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        self._nodes.append(SourceNode(name, op_type, inputs, (output or name,), attributes, "onnx", _OPSET))
        return output or name

    def layer(self, kind: str, op_type: str, module: str, *inputs: str, **attributes: Any) -> str:
        """A node that is the whole of a module of the class `kind`."""
        self.classes[module] = kind
        return self.add(op_type, module, *inputs, **attributes)

    def place(self, node: str, module: str, kind: str = "") -> str:
        """Put the last node in a module that its name does not tell. `kind` is the class of a new one."""
        self._homes[self._nodes[-1].name] = module
        self.classes.setdefault(module, kind)
        return node

    def reshape(self, name: str, x: str, shape: Sequence[int]) -> str:
        return self.add("Reshape", name, x, self.constant(f"{name}.shape", shape))

    def parameters(self, module: str) -> list[str]:
        """A module's weight, and its bias if it has one."""
        return [self.weight(module), *([self.weight(module, "bias")] if self.has(module, "bias") else [])]

    def classify(self, module: str, features: str) -> None:
        self.layer("Linear", "Gemm", module, features, *self.parameters(module), transB=1, output=OUTPUT)

    def graph(self, title: str, library: str, input_shape: Shape, metadata: Metadata) -> SourceGraph:
        """A weight that nothing took means that the checkpoint has a part which the graph lacks."""
        if spare := [name for name in self._weights if name not in self._tensors and not name.endswith(_UNUSED)]:
            listed = some(spare)
            raise UnsupportedError(f"the weights {listed} have no place in {title}")
        tensors = {INPUT: SourceTensor(TensorType(FLOAT32, input_shape)), **self._tensors}
        nodes = tuple(replace(node, modules=self._modules_of(node)) for node in self._nodes)
        return SourceGraph(title, f"{library} checkpoint", nodes, tensors, (INPUT,), (OUTPUT,), metadata)

    def _modules_of(self, node: SourceNode) -> tuple[Module, ...]:
        paths = accumulate(self._homes.get(node.name, node.name).split("."), "{}.{}".format)
        return tuple(Module(path, self.classes[path]) for path in ("", *paths) if path in self.classes)
