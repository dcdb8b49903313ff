"""Finding the author's modules in the names of nodes, for the files that record them nowhere else."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import reduce
from itertools import accumulate
from typing import TypeAlias

from workbench.graph.source import Module, SourceGraph, SourceNode, common_modules

Stack: TypeAlias = tuple[Module, ...]  # the modules that a node runs in, outermost first

MAX_DEPTH = 32  # modules within modules; deeper ones count as part of the last


def with_modules(source: SourceGraph) -> SourceGraph:
    """The graph with the modules that its nodes' names show, unless its reader has found some."""
    nodes = list(source.nodes)
    if not any(node.modules for node in nodes):
        traced = _of_traced_pytorch(source)
        scopes = {node.name.rpartition("/")[0] for node in nodes}
        nodes = [traced.get(node) or _placed(node, _of_name(node, scopes)) for node in nodes]
    if any(node.modules for node in nodes) and not all(node.modules for node in nodes):
        nodes = _with_strays_placed(nodes)
    return source if nodes == list(source.nodes) else replace(source, nodes=tuple(nodes))


def nested(called: Iterable[Module]) -> Stack:
    """PyTorch modules that call each other, with the containers between them that nobody calls, such as lists."""
    stack: list[Module] = []
    for module in called:
        outer = stack[-1].path if stack else ""
        if stack and module.path == outer:
            continue
        paths = list(accumulate(module.path.split(".", MAX_DEPTH), "{}.{}".format))[:-1]
        if not outer or outer in paths:
            stack += [Module(path) for path in paths if len(path) > len(outer)]
        stack.append(module)
    return tuple(stack[:MAX_DEPTH])


def of_scopes(path: str) -> Stack:
    """The scopes in a path such as `MobilenetV1/Conv2d_0/BatchNorm`."""
    return tuple(map(Module, accumulate(_parts(path), "{}/{}".format)))


def of_paddle_layers(path: str) -> Stack:
    """Paddle names a layer by its class, with a number after any but the first: `/ResNet/Sequential_1/Conv2D/`."""
    return tuple(Module(each.path, re.sub(r".*/|_\d+$", "", each.path)) for each in of_scopes(path))


def _parts(path: str) -> list[str]:
    return [part for part in path.split("/") if part][:MAX_DEPTH]


def _placed(node: SourceNode, modules: Stack) -> SourceNode:
    return replace(node, modules=modules) if modules else node


def _with_strays_placed(nodes: Sequence[SourceNode]) -> list[SourceNode]:
    """A node that a converter or an optimizer put in joins the modules that hold both its sources and its readers."""
    before: dict[SourceNode, list[Stack]] = {}
    made: dict[str, Stack] = {}
    for node in nodes:
        before[node] = [made[name] for name in node.inputs if name in made]
        if known := [node.modules] if node.modules else before[node]:
            made.update(dict.fromkeys(filter(None, node.outputs), reduce(common_modules, known)))
    read = defaultdict[str, list[Stack]](list)
    placed = []
    for node in reversed(nodes):
        after = [stack for name in filter(None, node.outputs) for stack in read[name]]
        modules = node.modules or (reduce(common_modules, before[node] + after) if before[node] and after else ())
        placed.append(node if node.modules else _placed(node, modules))
        for name in node.inputs:
            read[name].append(modules)
    return placed[::-1]


def _of_name(node: SourceNode, scopes: Collection[str]) -> Stack:
    """`scopes` are those that directly hold a node."""
    name = node.name.partition(";")[0]  # TFLite joins the names of the nodes that it fused
    if name.startswith("__module."):  # OpenVINO, from PyTorch: __module.layer1.0.conv1/aten::_convolution/Add
        return nested([Module(""), Module(name.removeprefix("__module.").partition("/")[0])])
    if re.match(r"Default/.*-op\d+", name):  # MindSpore: Default/network-Net/conv1-Conv2d/Conv2D-op1
        return _joined([part.partition("-")[::2] for part in _parts(name)[1:-1]])
    if re.match(r"\d+(/|$)|\w+::", name):  # a converter's parts of a tensor that had a number, or of an operator
        return ()
    if name in scopes:  # OpenVINO splits a layer into `conv1/WithoutBiases` and `conv1`
        return of_scopes(name)
    if "/" in name:
        return of_scopes(name.rpartition("/")[0])
    path, _, last = name.rpartition(".")
    if not path or re.fullmatch(r"\d+|tmp_\d+", last):  # a counter, as in Paddle's "conv2d_0.tmp_1"
        return ()
    return nested([Module(name if f"{name}.weight" in node.inputs else path)])


def _joined(children: Sequence[Sequence[str]]) -> Stack:
    """From each module's own name and class."""
    paths = accumulate((name for name, _ in children), "{}.{}".format)
    return tuple(Module(path, kind) for path, (_, kind) in zip(paths, children, strict=True))


# PyTorch's older exporter, which traces.


def _of_traced_pytorch(source: SourceGraph) -> dict[SourceNode, SourceNode]:
    """The nodes with names such as `/layer1/layer1.0/conv1/Conv`, each with its copy that has modules."""
    scopes = {node: _traced_scope(node.name) for node in source.nodes if node.name.startswith("/")}
    scopes = _without_call_numbers(scopes, source)
    paths = _traced_paths(scopes)
    placed = {}
    for node, scope in scopes.items():
        modules = nested([Module(""), *(Module(paths[scope[: at + 1]]) for at in range(len(scope)))])
        # Folding a BatchNorm is what takes the names from both the weight and the bias.
        is_folded = len(node.inputs) == 3 and all(name.startswith("onnx::Conv_") for name in node.inputs[1:])
        placed[node] = replace(node, modules=modules, folded=Module("", "BatchNorm") if is_folded else None)
    return placed


def _traced_scope(name: str) -> tuple[str, ...]:
    """Converters add to such names, as in `/conv1/Conv/WithoutBiases`. Only operators start with a capital there."""
    parts = _parts(name)[:-1]
    if parts and re.fullmatch(r"(Conv|ConvTranspose|Gemm|MatMul|Add|Mul)(_\d+)?|[A-Z]\w*_output_\d+", parts[-1]):
        parts.pop()
    return tuple(parts)


def _without_call_numbers(
    scopes: dict[SourceNode, tuple[str, ...]], source: SourceGraph
) -> dict[SourceNode, tuple[str, ...]]:
    """The second call of `relu` is named `relu_1`. A module that is really called so has other operators or weights."""
    copies = {node.outputs[0]: node.inputs[0] for node in source.nodes if node.op_type == "Identity" and node.inputs}
    weights = {name for name, tensor in source.tensors.items() if tensor.data is not None}
    work = defaultdict(list)
    for node, scope in scopes.items():
        own = [
            name if "." in name else copies.get(name, name) for name in node.inputs if copies.get(name, name) in weights
        ]
        if node.op_type != "Constant":
            work[scope].append((node.op_type, [name for name in own if not name.startswith("onnx::MatMul")]))

    def first_call(scope: tuple[str, ...]) -> tuple[str, ...]:
        first = (*scope[:-1], re.sub(r"_\d+$", "", scope[-1])) if scope else scope
        return first if first in work and work[first] == work.get(scope) else scope

    return {node: first_call(scope) for node, scope in scopes.items()}


def _traced_paths(scopes: dict[SourceNode, tuple[str, ...]]) -> dict[tuple[str, ...], str]:
    """The whole path of each scope and of those around it.

    A scope names a module from the last part of its path that is not a number, so it leaves out a parent that is not
    called itself, such as a `ModuleDict`. The names of parameters have the whole path, and put that back.
    """
    parents: dict[tuple[str, ...], str] = {}
    for node, scope in scopes.items():
        for name in node.inputs:
            if name.endswith((".weight", ".bias")):
                parents.update(_parents(scope, name.rpartition(".")[0]))
    paths: dict[tuple[str, ...], str] = {(): ""}
    for scope in scopes.values():
        for end in range(1, len(scope) + 1):
            if (inner := scope[:end]) not in paths:
                parent = parents.get(_attribute(inner)) or paths[inner[:-1]]
                paths[inner] = f"{parent}.{_own_name(inner)}".removeprefix(".")
    return paths


def _attribute(scope: tuple[str, ...]) -> tuple[str, ...]:
    """The same for all the modules of one list."""
    return (*scope[:-1], _own_name(scope).partition(".")[0])


def _own_name(scope: tuple[str, ...]) -> str:
    """What a scope adds to its parent's path: `0` for `layer1/layer1.0`."""
    return scope[-1].removeprefix(f"{scope[-2]}.") if len(scope) > 1 else scope[-1]


def _parents(scope: tuple[str, ...], path: str) -> dict[tuple[str, ...], str]:
    """The path of what holds `scope`, and each scope around it, by `_attribute`. `path` is a parameter's owner."""
    found: dict[tuple[str, ...], str] = {}
    while scope:
        own = _own_name(scope)
        at = f".{path}.".rfind(f".{own}.")
        if at < 0 or (not found and at + len(own) != len(path)):
            return {}  # a parameter that is shared with another module
        path = path[: max(at - 1, 0)]
        found[_attribute(scope)] = path
        scope = scope[:-1]
    return found
