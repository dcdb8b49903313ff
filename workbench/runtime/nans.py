"""Finds where a NaN in a model's outputs comes from."""

from collections.abc import Iterable

import numpy as np

from workbench.errors import NaNError
from workbench.runtime.feeds import Feed
from workbench.runtime.outputs import Outputs
from workbench.runtime.session import Session
from workbench.tensors.types import is_float

_NODES_AT_ONCE = 64  # whose results are held together


def has_nan(values: Iterable[object]) -> bool:
    arrays = (value for value in values if isinstance(value, np.ndarray) and is_float(value.dtype))
    return any(np.isnan(array).any() for array in arrays)


def refuse_nans(session: Session, inputs: Feed, outputs: Outputs) -> None:
    """If an output of this run holds NaN, raise `NaNError` with the first node that made one."""
    spoilt = [name for name, value in zip(outputs.names, outputs, strict=True) if has_nan([value])]
    if spoilt:
        raise NaNError(f"output {spoilt[0]!r} holds NaN: {_cause(session, inputs)}")


def _cause(session: Session, inputs: Feed) -> str:
    source = session.source
    for name, value in session.trace(inputs, source.inputs).items():
        if has_nan([value]):
            return f"so does input {name!r}"
    live = set(session.activations())
    nodes = [node for node in source.nodes if live.intersection(node.outputs)]
    for start in range(0, len(nodes), _NODES_AT_ONCE):
        some = nodes[start : start + _NODES_AT_ONCE]
        tensors = session.trace(inputs, [name for node in some for name in node.outputs if name in live])
        for node in some:
            if has_nan(tensors.get(name) for name in node.outputs):
                weights = (
                    name for name in node.inputs if name in source.tensors and has_nan([source.tensors[name].data])
                )
                blame = "".join(f", whose weights {name!r} hold NaN" for name in list(weights)[:1])
                return f"the first node to make one is {node.name!r} ({node.op_type}){blame}"
    return "it comes from the model's constants, or arises only where nodes are fused"
