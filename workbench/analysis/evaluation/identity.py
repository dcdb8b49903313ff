"""What decides a pipeline's results, in a form that can be stored and compared on another day or machine."""

import hashlib
import inspect
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from workbench.vision.pipeline import Pipeline
from workbench.vision.preprocessing import SETTINGS


def identity_of(pipeline: Pipeline) -> dict[str, Any]:
    """Keyed by words for a message. A file's name, the backends and the threads play no part."""
    source, decode = pipeline.model.source, pipeline.decoder
    nodes = [(node.op_type, node.version, node.inputs, node.outputs, node.attributes) for node in source.nodes]
    tensors = {name: (tensor.data, tensor.type.quant) for name, tensor in source.tensors.items()}
    identity = {
        "model": _digest([nodes, tensors, source.inputs, source.outputs]),
        **{f"preprocessing {name}": getattr(pipeline.preprocessing, name) for name in SETTINGS},
        "min_score": pipeline.min_score,
        "max_overlap": pipeline.max_overlap,
        "precision": pipeline.precision,
        "inputs": _digest(pipeline.inputs) if pipeline.inputs else None,
        "decode function": decode and _digest(_text_of(decode)),
    }
    return dict(json.loads(json.dumps(identity, default=_plain)))  # as it will be when it is read back


def _digest(thing: object) -> str:
    return hashlib.sha256(json.dumps(thing, sort_keys=True, default=_plain).encode()).hexdigest()[:16]


def _plain(thing: Any) -> Any:
    """A stand-in for what JSON cannot hold."""
    if isinstance(thing, np.ndarray) and not thing.dtype.hasobject:
        return [thing.dtype.name, thing.shape, hashlib.sha256(thing.ravel().view(np.uint8).data).hexdigest()]
    if isinstance(thing, np.ndarray | np.generic):
        return thing.tolist()
    if is_dataclass(thing):
        return {field.name: getattr(thing, field.name) for field in fields(thing)}
    return dict(thing) if isinstance(thing, Mapping) else str(thing)


def _text_of(function: Any) -> str:
    """Its source code, or its name if Python has kept none."""
    with suppress(OSError, TypeError):
        return inspect.getsource(function)
    return getattr(function, "__qualname__", type(function).__qualname__)
