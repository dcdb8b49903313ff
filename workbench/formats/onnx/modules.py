"""The modules that an ONNX node's metadata records: as PyTorch's exporter writes them, and as we do."""

import ast
import json
import re
from collections.abc import Sequence
from functools import lru_cache

from onnx import NodeProto

from workbench.formats.modules import nested
from workbench.graph.source import Module

# Ours are JSON: a list of [path, class], outermost first, and one such pair.
MODULES_KEY = "workbench.modules"
FOLDED_KEY = "workbench.folded"
# PyTorch's are Python lists of text, whose last items are about the operator itself.
_PATHS_KEY = "pkg.torch.onnx.name_scopes"
_CLASSES_KEY = "pkg.torch.onnx.class_hierarchy"
_RULES_KEY = "pkg.onnxscript.rewriter.rule_name"
_NO_STACK = "_empty_nn_module_stack_from_metadata_hook"  # the path of a node that one of its own passes added
_UNREADABLE = (SyntaxError, ValueError, TypeError, RecursionError, MemoryError)


def read_modules(proto: NodeProto) -> tuple[tuple[Module, ...], Module | None]:
    """A node's `modules` and `folded`. They change no result, so a damaged record only counts as none."""
    if not proto.metadata_props:
        return (), None
    entries = {entry.key: entry.value for entry in proto.metadata_props}
    try:
        if MODULES_KEY in entries:
            folded = Module(*map(str, json.loads(entries[FOLDED_KEY]))) if FOLDED_KEY in entries else None
            return _ours(entries[MODULES_KEY]), folded
        if _PATHS_KEY in entries and _NO_STACK not in entries[_PATHS_KEY]:
            modules = _pytorchs(entries[_PATHS_KEY], entries.get(_CLASSES_KEY, "[]"))
            return _unfolded(proto, modules) if "FuseBatchNorm" in entries.get(_RULES_KEY, "") else (modules, None)
    except _UNREADABLE:
        pass
    return (), None


def write_modules(proto: NodeProto, modules: Sequence[Module], folded: Module | None = None) -> None:
    """A node in no module is recorded as in the network itself, so that no scope is later read into its name."""
    proto.metadata_props.add(key=MODULES_KEY, value=json.dumps(modules or [Module("")], separators=(",", ":")))
    if folded is not None:
        proto.metadata_props.add(key=FOLDED_KEY, value=json.dumps(folded, separators=(",", ":")))


@lru_cache(maxsize=64)
def _ours(record: str) -> tuple[Module, ...]:
    return tuple(Module(str(path), str(kind)) for path, kind in json.loads(record))


def _pytorchs(paths: str, classes: str) -> tuple[Module, ...]:
    own_paths = [re.sub(r"@\d+", "", path) for path in ast.literal_eval(paths)[:-1]]  # "@1" marks a second call
    kinds = [str(kind).rpartition(".")[2] for kind in ast.literal_eval(classes)[:-1]]
    kinds = kinds if len(kinds) == len(own_paths) else [""] * len(own_paths)
    return nested(map(Module, own_paths, kinds))


def _unfolded(proto: NodeProto, modules: tuple[Module, ...]) -> tuple[tuple[Module, ...], Module | None]:
    """The exporter records a layer with a BatchNorm folded into it as the BatchNorm. Its weight tells the layer."""
    path, _, parameter = "".join(proto.input[1:2]).rpartition(".")
    if parameter != "weight" or not modules or modules[-1].path == path:
        return modules, None
    *around, norm = modules
    axes = [len(item.ints) for item in proto.attribute if item.name in ("strides", "dilations", "kernel_shape")]
    kind = "Linear" if proto.op_type == "Gemm" else f"{proto.op_type}{axes[0]}d" if axes else ""
    return nested([*around, Module(path, kind)]), norm
