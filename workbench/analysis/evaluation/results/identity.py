"""What decides a pipeline's results, in a form that can be stored and compared on another day or machine."""

import hashlib
import inspect
import json
import re
import sys
from collections import deque
from collections.abc import Collection, Iterator, Mapping, Set
from contextlib import suppress
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import partial
from pathlib import PurePath
from types import CodeType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from workbench.graph.source import SourceGraph
from workbench.runtime.others import OURS
from workbench.vision.pipeline import Pipeline
from workbench.vision.preprocessing import SETTINGS, Preprocessing

_VALUES = "decode values"
_DEEPEST = 6  # levels of objects within objects that a decode function's values are followed through


def identity_of(pipeline: Pipeline, scratch: Collection[str] = ()) -> dict[str, Any]:
    """Keyed by words for a message. A file's name, our backends and the threads play no part; another runtime does.

    `scratch` names the values that the decode function changes as it runs, such as a count of its calls.
    """
    source = pipeline.model.source
    decode = pipeline.decoder
    identity = {
        "model": _digest(_contents(source)),
        **{f"preprocessing {name}": getattr(pipeline.preprocessing, name) for name in SETTINGS},
        "min_score": pipeline.min_score,
        "max_overlap": pipeline.max_overlap,
        "precision": pipeline.precision,
        "runtime": pipeline.runtime,
        "runtime options": _digest(pipeline.runtime_options) if pipeline.runtime_options else None,
        "inputs": _digest(pipeline.inputs) if pipeline.inputs else None,
        "decode function": decode and _digest(_text_of(decode)),
        "head": None if decode else pipeline.head,
        _VALUES: {name: None if name in scratch else digest for name, digest in values_of(decode).items()},
    }
    return dict(_as_read_back(identity))


def _contents(source: SourceGraph) -> list[Any]:
    """All that decides a graph's results. The bodies of an ONNX node are among its attributes."""
    nodes = [(node.op_type, node.version, node.inputs, node.outputs, node.attributes) for node in source.nodes]
    tensors = {name: (tensor.data, tensor.type.quant) for name, tensor in source.tensors.items()}
    bodies = (body for node in source.nodes if node.dialect != "onnx" for body in node.bodies)
    return [nodes, tensors, source.inputs, source.outputs, *(_contents(body.graph) for body in bodies)]


def changed_settings(model: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    """In words, each difference between two identities that makes them different pipelines."""
    defaults = {f"preprocessing {name}": getattr(Preprocessing(), name) for name in SETTINGS}
    defaults |= {"runtime": OURS, "runtime options": None}
    for key, before in (_as_read_back(defaults) | dict(old)).items():  # an old record lacks the newer settings
        if key == _VALUES or before == new.get(key):
            continue
        if key == "model":
            yield f"another model, or other weights ({model})"
        elif key in ("inputs", "runtime options"):
            yield f"other {key}"
        elif key == "decode function":
            yield "another decode function"
        else:
            yield f"{key} {before}, not {new.get(key)}"


def changed_values(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """The names of the decode function's values that are not known to be as they were."""
    before = old.get(_VALUES, {})
    now = new[_VALUES]
    if _VALUES not in old:  # version 1 knew only the source
        now = {name: digest for name, digest in now.items() if name != "code"}
    digests = {name: (before.get(name, ""), now.get(name, "")) for name in {**before, **now}}
    return [name for name, pair in digests.items() if None not in pair and pair[0] != pair[1]]


def values_of(function: Any) -> dict[str, str]:
    """A digest of each value that a function works with, beyond its source and its argument.

    Those are its bound and default arguments, the variables around it that it reads, and its object's attributes.
    """
    return {name: _digest(_outline(value, _DEEPEST, {id(function)})) for name, value in _parts(function).items()}


def _parts(function: Any) -> dict[str, Any]:
    if function is None:
        return {}
    if isinstance(function, partial):
        bound = {f"argument {number}": value for number, value in enumerate(function.args, 1)}
        return _parts(function.func) | bound | function.keywords
    if inspect.ismethod(function):
        attributes = _attributes(function.__self__)
        return _parts(function.__func__) | {f"self.{name}": value for name, value in attributes.items()}
    if not inspect.isfunction(function):
        return _parts(function.__call__) if inspect.ismethod(function.__call__) else {"code": function}
    code = function.__code__
    parts = {"code": code} | {name: function.__globals__[name] for name in _names(code) if name in function.__globals__}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # it is not assigned yet
            parts[name] = cell.cell_contents
    arguments = reversed(code.co_varnames[: code.co_argcount])
    defaults = dict(zip(arguments, reversed(function.__defaults__ or ()), strict=False))
    return parts | defaults | (function.__kwdefaults__ or {})


def _names(code: CodeType) -> list[str]:
    inner = (name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names(constant))
    return [*code.co_names, *inner]


def _attributes(thing: object) -> dict[str, Any]:
    """Its own, and its class's constants and methods."""
    found: dict[str, Any] = {}
    for owner in reversed(type(thing).__mro__):
        if not _is_installed(owner):
            found |= {name: value for name, value in vars(owner).items() if not name.startswith("__")}
    for name, value in found.items():
        if isinstance(value, MemberDescriptorType):  # a slot
            found[name] = getattr(thing, name, None)
    return found | getattr(thing, "__dict__", {})


def _outline(thing: Any, depth: int, above: set[int]) -> Any:
    """A value in terms that JSON can hold, without the addresses that differ between processes."""
    if thing is None or isinstance(thing, str | int | float):
        return thing
    if isinstance(thing, bytes | complex | PurePath | Enum | range | slice | re.Pattern | np.generic | np.dtype):
        return repr(thing)
    if isinstance(thing, ModuleType | type) or (inspect.isroutine(thing) and _is_installed(thing)):
        return thing.__name__
    if depth == 0 or id(thing) in above:
        return type(thing).__name__
    inner = partial(_outline, depth=depth - 1, above=above | {id(thing)})
    if isinstance(thing, CodeType):
        return [thing.co_code.hex(), thing.co_names, list(map(inner, thing.co_consts))]
    if isinstance(thing, Mapping):
        return [[inner(key), inner(value)] for key, value in list(thing.items())]
    if isinstance(thing, list | tuple | deque):
        return list(map(inner, list(thing)))
    if isinstance(thing, Set):
        return sorted(_digest(inner(each)) for each in list(thing))
    if hasattr(type(thing), "__array__"):
        with suppress(TypeError, RuntimeError, ValueError):  # a tensor that is on a GPU, or needs gradients
            array = np.asarray(thing)
            return inner(array.tolist()) if array.dtype.hasobject else _plain(array)
    parts = _parts(thing) if inspect.isroutine(thing) or isinstance(thing, partial) else _attributes(thing)
    return [type(thing).__name__, {str(name): inner(value) for name, value in list(parts.items())}]


def _is_installed(thing: Any) -> bool:
    """Whether a function or a class is Python's or a library's, rather than the user's own."""
    if inspect.ismethod(thing):
        return False
    module = getattr(thing, "__module__", None) or "builtins"
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return module.partition(".")[0] in {*sys.stdlib_module_names, "workbench"} or "-packages" in file


def _as_read_back(thing: object) -> Any:
    return json.loads(json.dumps(thing, default=_plain))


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
