"""Whether the machine has room to explore a model at some input sizes, known before anything is allocated."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from workbench.errors import InputError
from workbench.graph.source import SourceTensor
from workbench.machine import memory_limit
from workbench.model import Model
from workbench.runtime.feeds import shapes_of
from workbench.wording import quantity

# A run holds a layer's input, its output and a skip connection, and a trace has a plan and a result of its own.
COPIES_OF_LARGEST = 6
BYTES_PER_INPUT_ELEMENT = 24  # a picture is resized, scaled and transposed on its way in, and is drawn afterwards
SHARE_OF_MEMORY = 0.75


def with_shapes(model: Model, shapes: Mapping[str, Sequence[int]]) -> Model:
    """The model lowered again for these input shapes, which gives every source tensor its sizes."""
    inputs = model.graph.inputs
    sized = {x: shape for x, shape in zip(inputs, shapes_of(shapes, inputs), strict=True) if shape != x.shape}
    tensors = {x.name: SourceTensor(replace(x.type, shape=shape)) for x, shape in sized.items()}
    return Model(replace(model.source, tensors={**model.source.tensors, **tensors})) if sized else model


def require_room(model: Model, shapes: Mapping[str, Sequence[int]]) -> None:
    """Raise `InputError` if running and tracing the model at these sizes would take most of the memory."""
    room = SHARE_OF_MEMORY * memory_limit()
    needed = BYTES_PER_INPUT_ELEMENT * sum(map(math.prod, shapes.values()))
    if needed <= room:  # lowering may itself make tables as large as the input
        types = (value.type for value in with_shapes(model, shapes).graph.tensors.values() if value.constant is None)
        needed += COPIES_OF_LARGEST * max((kind.nbytes for kind in types if kind.is_static), default=0)
    if needed > room:
        sizes = " and ".join(" x ".join(map(str, shape)) for shape in shapes.values())
        raise InputError(
            f"an input of {sizes} is too large: it needs {quantity(needed, 'bytes')} of memory or more, and this "
            f"machine has {quantity(memory_limit(), 'bytes')}. Choose smaller sizes"
        )
