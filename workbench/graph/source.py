"""The source graph: a model in its file's own words, whether or not we can run it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from heapq import heappop, heappush
from itertools import accumulate, takewhile
from typing import Any, NamedTuple

from workbench.errors import ModelError, require
from workbench.graph.metadata import Metadata
from workbench.graph.signature import Signature
from workbench.limits import MAX_NODES, at_most
from workbench.tensors.types import Array, TensorType

_AGAIN = "export it again"
UNSIGNED = Signature()


@dataclass(frozen=True, eq=False)
class SourceTensor:
    """What the file says of one tensor. Weights have `data`, which nobody writes to.

    If the file names any open size, such as "batch", `size_names` has a name or "" for each axis. A convolution's
    filters have `axes`, such as "OHWI".
    """

    type: TensorType
    data: Array | None = None
    size_names: tuple[str, ...] = ()
    axes: str = ""

    @classmethod
    def weight(cls, data: Array) -> "SourceTensor":
        return cls(TensorType(data.dtype, data.shape), data)


class Module(NamedTuple):
    """A part of the network as its author knows it: a PyTorch module, or a scope in another format.

    `path` is whole, as in `layer3.0.act1`, and "" for the network itself. `type` is the class, if the file records it.
    """

    path: str
    type: str = ""


def common_modules(a: tuple[Module, ...], b: tuple[Module, ...]) -> tuple[Module, ...]:
    """The modules that two nodes both run in."""
    if a == b:
        return a
    return tuple(x for x, _ in takewhile(lambda pair: pair[0].path == pair[1].path, zip(a, b, strict=False)))


def is_pytorch_stack(modules: Sequence[Module]) -> bool:
    """Whether a node's modules are PyTorch's, which start from the network itself, and not just scopes in its name."""
    return len(modules) > 1 and not modules[0].path


@dataclass(frozen=True, eq=False)
class SourceNode:
    """One operator of the file. Inputs and outputs are tensor names, and "" is one that is absent.

    `dialect` names the table of lowerings that knows `op_type`, and `version` is the operator's opset there. Nodes
    of several dialects can share a graph. `modules` are those that the node runs in, outermost first. `folded` is a
    module that an exporter folded into the node's weights, such as a BatchNorm: the node's result is that module's.
    A branch or a loop has `bodies`.
    """

    name: str
    op_type: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    dialect: str = "onnx"
    version: int = 0
    modules: tuple[Module, ...] = ()
    folded: Module | None = None
    bodies: tuple["Body", ...] = ()

    @property
    def module(self) -> str:
        """The path of the innermost module that the node runs in, such as `layer3.0.act1`, or ""."""
        return self.modules[-1].path if self.modules else ""

    @property
    def module_type(self) -> str:
        """The class of that module, such as `ReLU`, or ""."""
        return self.modules[-1].type if self.modules else ""

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Older pickles have `scope`, the parts of a path. Only Paddle's says more than the node's name does."""
        scope = state.pop("scope", ())
        if scope and state["dialect"] == "paddle":
            state["modules"] = tuple(map(Module, accumulate(scope, "{}/{}".format)))
        vars(self).update(state)


@dataclass(frozen=True, eq=False)
class SourceGraph:
    """Nodes have unique names and come after those that feed them, as `arrange` leaves them.

    `tensors` has every input and weight, and any other tensor whose type the file records. `format` is for people.
    """

    name: str
    format: str
    nodes: tuple[SourceNode, ...]
    tensors: Mapping[str, SourceTensor]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    metadata: Metadata = field(default_factory=Metadata)
    signature: Signature = UNSIGNED

    @cached_property
    def all_nodes(self) -> tuple[SourceNode, ...]:
        """The nodes, each followed by those in its bodies at any depth."""
        inner = {node: [each for body in node.bodies for each in body.graph.all_nodes] for node in self.nodes}
        return tuple(each for node in self.nodes for each in (node, *inner[node]))

    @cached_property
    def all_tensors(self) -> Mapping[str, SourceTensor]:
        """`tensors`, with those of the bodies at any depth."""
        found = dict(self.tensors)
        for body in (body for node in self.all_nodes for body in node.bodies):
            captured = set(body.graph.inputs).difference(body.own_inputs)
            found.update((name, tensor) for name, tensor in body.graph.tensors.items() if name not in captured)
        return found

    @cached_property
    def holders(self) -> Mapping[str, SourceNode]:
        """By the name of each node in a body, the node whose body that is."""
        return {each.name: node for node in self.all_nodes for body in node.bodies for each in body.graph.nodes}


@dataclass(frozen=True, eq=False)
class Body:
    """A graph inside a node: one side of a branch, or what a loop `repeats`. `role` is the file's word for it.

    `feeds` has, for each of the graph's inputs, the position of the node's input that first gives it a value, or None
    for one such as a loop's counter. `gives` has, for each of its outputs, the position of the node's output that it
    makes, or None. `carries` has, for each output of a loop's body, the position of the input that it becomes in
    the next turn, or None. The last `captured` inputs are the very tensors of the graph around it, and have their
    names. Any other name of a node or a tensor occurs only once in a whole model.
    """

    role: str
    graph: SourceGraph
    feeds: tuple[int | None, ...]
    gives: tuple[int | None, ...]
    repeats: bool = False
    captured: int = 0
    carries: tuple[int | None, ...] = ()

    @property
    def own_inputs(self) -> tuple[str, ...]:
        return self.graph.inputs[: len(self.graph.inputs) - self.captured]

    @property
    def own_tensors(self) -> list[str]:
        """The names of what it is handed and what its own nodes compute."""
        return [*self.own_inputs, *(name for node in self.graph.nodes for name in node.outputs if name)]


def arrange(source: SourceGraph) -> SourceGraph:
    """Name every node uniquely and sort the nodes, keeping the file's order where it works. Checks the wiring."""
    at_most(MAX_NODES, len(source.nodes), "nodes")
    names = unique_names(node.name or f"{node.op_type}_{i}" for i, node in enumerate(source.nodes))
    nodes = [n if n.name == name else replace(n, name=name) for n, name in zip(source.nodes, names, strict=True)]
    for name in source.inputs:
        require(name in source.tensors, f"input {name!r} has no type")
    given = {"", *source.inputs, *(name for name, tensor in source.tensors.items() if tensor.data is not None)}
    made = set(given)
    for node in nodes:
        for name in filter(None, node.outputs):
            require(
                name not in made, f"node {node.name!r} writes tensor {name!r}, which already has a source; {_AGAIN}"
            )
            made.add(name)
    for node in nodes:
        for name in node.inputs:
            require(name in made, f"node {node.name!r} reads tensor {name!r}, which nothing produces; {_AGAIN}")
    for name in source.outputs:
        require(name and name in made, f"nothing produces output {name!r}; {_AGAIN}")
    return replace(source, nodes=_sorted(nodes, given))


def unique_names(wanted: Iterable[str]) -> list[str]:
    """The names, with a number after each that repeats an earlier one."""
    names = list(wanted)
    taken = set(names)
    repeats = dict[str, int]()
    for index, name in enumerate(names):
        if name in repeats:
            while names[index] in taken:
                repeats[name] += 1
                names[index] = f"{name}_{repeats[name]}"
            taken.add(names[index])
        repeats.setdefault(name, 0)
    return names


def _sorted(nodes: Sequence[SourceNode], given: set[str]) -> tuple[SourceNode, ...]:
    missing = [set(node.inputs) - given for node in nodes]
    readers = defaultdict(list)
    for index, names in enumerate(missing):
        for name in names:
            readers[name].append(index)
    ready = [index for index, names in enumerate(missing) if not names]
    order = []
    while ready:
        order.append(nodes[heappop(ready)])
        for name in order[-1].outputs:
            for index in readers.get(name, ()):
                missing[index].discard(name)
                if not missing[index]:
                    heappush(ready, index)
    if len(order) < len(nodes):
        stuck = next(node for node, names in zip(nodes, missing, strict=True) if names)
        raise ModelError(f"the graph has a cycle: node {stuck.name!r} waits for its own result; {_AGAIN}")
    return tuple(order)
