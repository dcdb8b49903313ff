"""One of the two things that are compared: a session of a model, or a live PyTorch module."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from workbench import ops
from workbench.analysis.compare.kinds import upstream
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Graph, Node, Value
from workbench.graph.modules import Modules
from workbench.graph.source import Module
from workbench.model import Model
from workbench.runtime.feeds import arrays_of
from workbench.runtime.others import OURS
from workbench.runtime.part import Part
from workbench.runtime.session import Session
from workbench.tensors.types import Array, TensorInfo, is_float

_AT_A_TIME = 16  # tensors that a survey computes together


class Network(ABC):
    """`tensors` finds the values of `graph` by name. Arrays go in the order of `inputs` and of `outputs`.

    `computes_in` names the floating-point types of its arithmetic, and `stores_in` those of its weights.
    """

    name: str
    given: Any  # the model or the module
    graph: Graph
    tensors: Mapping[str, Value]
    inputs: Sequence[TensorInfo]
    outputs: Sequence[TensorInfo]
    computes_in: Collection[str]
    stores_in: Collection[str]
    is_quantized = False
    is_replayable = False  # whether one layer can run by itself; if not, tensors are recorded from whole runs

    @abstractmethod
    def arrays_of(self, example: Any) -> list[Array]:
        """One input as the user gives it, checked."""

    @abstractmethod
    def run(self, arrays: Sequence[Array]) -> dict[str, Array]:
        """The outputs, by name."""

    @abstractmethod
    def record(self, arrays: Sequence[Array], values: Collection[Value]) -> dict[Value, Array]:
        """These tensors, from one whole run. Any that the run does not compute is left out."""

    @abstractmethod
    def survey(self, arrays: Sequence[Array], values: Sequence[Value]) -> Iterator[tuple[Value, Array]]:
        """As `record`, but each may be dropped when the next is asked for."""

    @abstractmethod
    def module_of(self, node: Node) -> Module:
        """The innermost module that a node of `graph` runs in."""

    @abstractmethod
    def traits(self) -> dict[str, str]:
        """What may set it apart from the other network, in a title."""

    def can_give(self, value: Value) -> bool:
        return True

    def choose_outputs(self, arrays: Sequence[Array], wanted: Mapping[str, Array]) -> None:  # noqa: B027
        """Called if the other network has fewer outputs, which are `wanted` for this input."""


class Compiled(Network):
    """A model and the session that runs it."""

    def __init__(self, given: Model | Session) -> None:
        self.model = given if isinstance(given, Model) else Model(given.source)
        self.session = given.compile() if isinstance(given, Model) else given
        self.given = self.model
        self.name = self.model.name
        names = self.session.graph.output_names  # some may be paths of modules
        results = Modules(self.model.source).tensors(names, self.model.graph.tensors)
        self.graph = replace(self.model.graph.cut(results), output_names=names)
        self.tensors = {**self.model.graph.tensors, **dict(zip(names, self.graph.outputs, strict=True))}
        self.inputs = self.model.inputs
        self.outputs = [self._info(name) for name in self.graph.output_names]
        self.is_quantized = _is_quantized(self.model)
        self.is_replayable = self.session.runtime == OURS
        made = {y.dtype for node in self.graph.nodes for y in node.outputs}
        weights = {tensor.type.dtype for tensor in self.model.source.all_tensors.values() if tensor.data is not None}
        self.computes_in = {dtype.name for dtype in made if is_float(dtype)}
        self.stores_in = {self.session.precision, *(dtype.name for dtype in weights if is_float(dtype))}
        self.source_nodes = {node.name: node for node in self.model.source.all_nodes}

    def arrays_of(self, example: Any) -> list[Array]:
        return arrays_of(example, self.graph.inputs)

    def run(self, arrays: Sequence[Array]) -> dict[str, Array]:
        outputs = self.session.run(self.named(arrays))
        return dict(zip(outputs.names, outputs, strict=True))

    def record(self, arrays: Sequence[Array], values: Collection[Value]) -> dict[Value, Array]:
        traced = self.session.trace(self.named(arrays), [self._names[value] for value in values]) if values else {}
        return {value: traced[self._names[value]] for value in values}

    def survey(self, arrays: Sequence[Array], values: Sequence[Value]) -> Iterator[tuple[Value, Array]]:
        if not self.is_replayable:
            yield from self.record(arrays, values).items()
            return
        order = {node: at for at, node in enumerate(self.graph.nodes)}
        known = set(self.graph.inputs)
        pieces = []
        for start in range(0, len(values), _AT_A_TIME):
            wanted = values[start : start + _AT_A_TIME]
            nodes, reads = upstream(wanted, known)
            pieces.append((reads, sorted(nodes, key=order.__getitem__), wanted))
            known.update(wanted)
        last_read = {x: at for at, (reads, _, _) in enumerate(pieces) for x in reads}
        held = dict(zip(self.graph.inputs, arrays, strict=True))
        for at, (reads, needed, wanted) in enumerate(pieces):
            part = Part(self.session, _copied(reads, needed, wanted))
            held |= dict(zip(wanted, part([held[x] for x in reads]), strict=True))
            yield from ((value, held[value]) for value in wanted)
            held = {x: array for x, array in held.items() if last_read.get(x, -1) > at}

    def module_of(self, node: Node) -> Module:
        modules = self.source_nodes[node.origin[0]].modules if node.origin else ()
        return modules[-1] if modules else Module("")

    def traits(self) -> dict[str, str]:
        return {
            "name": self.name,
            "precision": "int8" if self.is_quantized else self.session.precision.removesuffix("32"),
            "format": self.model.source.format,
            "runtime": "+".join(self.session.backends),
        }

    def can_give(self, value: Value) -> bool:
        return self.is_replayable or value in self._names

    def named(self, arrays: Sequence[Array]) -> dict[str, Array]:
        return {info.name: array for info, array in zip(self.inputs, arrays, strict=True)}

    @cached_property
    def own_session(self) -> Session:
        """One that can run a part of the model."""
        return self.session if self.is_replayable else self.model.compile(threads=self.session.threads)

    @cached_property
    def _names(self) -> dict[Value, str]:
        return {value: name for name, value in reversed(list(self.tensors.items()))}

    def _info(self, name: str) -> TensorInfo:
        value = self.tensors[name]
        inner = TensorInfo(name, value.shape, value.dtype, quant=value.type.quant)
        return next((end for end in self.model.outputs if end.name == name), inner)


def _is_quantized(model: Model) -> bool:
    """Whether it rounds activations to integers, or keeps a matrix of weights in bytes."""
    weights = (tensor.data for tensor in model.source.all_tensors.values() if tensor.data is not None)
    has_bytes = any(x.ndim > 1 and x.itemsize == 1 and "int" in x.dtype.name for x in weights)
    return has_bytes or any(isinstance(node.op, ops.Quantize) for node in model.graph.nodes)


def _copied(reads: Sequence[Value], nodes: Sequence[Node], results: Sequence[Value]) -> Graph:
    """The nodes as a graph of their own."""
    b = GraphBuilder()
    copies = {x: Value(x.type, name=x.name) for x in reads}
    inputs = tuple(copies.values())
    for node in nodes:
        b.origin = node.origin
        for old, new in zip(node.outputs, b.add_many(node.op, *(copies.get(x, x) for x in node.inputs)), strict=True):
            copies.setdefault(old, new)
    return Graph(tuple(b.nodes), inputs, tuple(copies[y] for y in results), tuple(y.name for y in results))
