"""Models for a lesson: one from the network, if that can be had, and one with a fault to find."""

from dataclasses import replace

import numpy as np

from workbench.errors import InputError, ModelError
from workbench.graph.source import SourceTensor
from workbench.model import Model, load


def fetch(name: str) -> Model | None:
    """`wb.load(name)` for a model that a lesson can do without: if that fails, this prints why and gives None."""
    try:
        return load(name)
    except ModelError as problem:
        print(f"{name} is out of reach just now. The rest of the lesson does not need it.\n\n{problem}")
        return None


def sabotage(int8: Model, seed: int = 0, factor: float = 20) -> Model:
    """A model from `wb.quantize`, with the range of one convolution's result made `factor` times too narrow.

    `seed` decides which convolution, so each student can have another.
    """
    if not factor > 0:
        raise InputError(f"factor must be above zero, not {factor}")
    nodes = int8.source.nodes if isinstance(int8, Model) else ()
    results = {name for node in nodes if node.op_type == "Conv" for name in node.outputs}
    results |= {node.outputs[0] for node in nodes if node.op_type in ("Relu", "Clip") and node.inputs[0] in results}
    rounding = [node for node in nodes if node.op_type == "QuantizeLinear" and node.inputs[0] in results]
    if not rounding:
        raise InputError("sabotage needs a model with int8 convolutions, from wb.quantize")
    chosen = rounding[np.random.default_rng(seed).integers(len(rounding))]
    tensors = dict(int8.source.tensors)
    scale = np.asarray(tensors[chosen.inputs[1]].data) / np.float32(factor)
    for node in nodes:
        if node is chosen or node.inputs[:1] == chosen.outputs:
            tensors[node.inputs[1]] = SourceTensor.weight(np.asarray(scale))
    return Model(replace(int8.source, tensors=tensors))
