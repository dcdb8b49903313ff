"""The graph: typed operators with ONNX's meaning, each knowing the source nodes that it came from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from workbench.graph.constant import Constant
from workbench.tensors.types import Array, DType, Shape, TensorType


@dataclass(frozen=True)
class Op:
    """What a node computes: attributes as fields, a type rule, and a meaning in NumPy."""

    shape_operands: ClassVar[tuple[int, ...]] = ()  # positions of the inputs whose values decide the result's shape
    rearranges: ClassVar[bool] = False  # every element of the result is an element of the first input, used once
    selects: ClassVar[bool] = False  # the result is a part of the first input
    foldable: ClassVar[bool] = True  # replaced by its result when all its inputs are constant

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def attributes(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self)}

    @property
    def bodies(self) -> "tuple[Graph, ...]":
        """The graphs that it owns, such as the branches of an If."""
        return ()

    def expand(self, *builder_and_inputs: Any, **_: Any) -> "Sequence[Value] | None":
        """Its results from simpler nodes, added to the `GraphBuilder`, once enough is known of the inputs."""
        return None

    def infer(self, *inputs: Any, **_: Any) -> TensorType | tuple[TensorType, ...]:
        """The result's type, from the input `Value`s, whose sizes may be open. Raises `ModelError` if they do not fit.

        If the rule needs a rank that is unknown, the result has the first input's dtype and an unknown rank.
        """
        raise NotImplementedError

    def evaluate(self, *inputs: Any, **_: Any) -> Any:
        """The result, or a tuple of them, from the input arrays, which it must not change."""
        raise NotImplementedError

    def known_result(self, *inputs: Any, **_: Any) -> Array | None:
        """The result, if the inputs' types alone decide it."""
        return None

    def macs(self, node: "Node") -> int:
        """Multiply-accumulates in one run of `node`, whose sizes are known."""
        return 0

    def apply(self, inputs: Sequence[Array], dtypes: Sequence[DType]) -> list[Array]:
        """`evaluate`, with each result an array of its inferred dtype. Infinities and NaN are no cause for warnings."""
        with np.errstate(all="ignore"):
            results = self.evaluate(*inputs)
            results = results if isinstance(results, tuple) else (results,)
            return [r if t.hasobject else np.asarray(r, t) for r, t in zip(results, dtypes, strict=True)]


@dataclass(eq=False, slots=True)
class Value:
    """An edge of the graph: an input, a constant, or a result of `producer`. `name` is a source tensor's, or ""."""

    type: TensorType
    producer: "Node | None" = None
    constant: Constant | None = None
    name: str = ""
    alias: str = ""  # the author's name for an input, if the file has another

    @property
    def data(self) -> Array | None:
        """A constant's values. For large ones this may compute them, so test `constant` if that is all you need."""
        return None if self.constant is None else self.constant.array()

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def shape(self) -> Shape | None:
        return self.type.shape

    @property
    def dims(self) -> Shape:
        return self.type.dims

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.type.sizes

    @property
    def rank(self) -> int:
        return self.type.rank

    def __repr__(self) -> str:
        return f"{self.name!r} {self.type}" if self.name else str(self.type)


@dataclass(eq=False, slots=True)
class Node:
    """`origin` names the source nodes whose work this does. `notes` say why a rewrite passed it by."""

    op: Op
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...] = ()
    origin: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def output(self) -> Value:
        return self.outputs[0]

    def __repr__(self) -> str:
        return f"{self.op}({', '.join(map(repr, self.inputs))}) -> {', '.join(map(repr, self.outputs))}"


@dataclass(frozen=True, eq=False)
class Graph:
    """Nodes in an order in which they can run. Nothing changes a graph once it is built.

    One value may be several outputs, so their names stand apart. `tensors` finds the value of each source tensor; only
    a freshly lowered graph has it. `folded` names the source nodes of which some part was computed ahead of time.
    """

    nodes: tuple[Node, ...]
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    output_names: tuple[str, ...]
    tensors: Mapping[str, Value] = field(default_factory=dict)
    folded: frozenset[str] = frozenset()

    @cached_property
    def readers(self) -> dict[Value, list[Node]]:
        """The nodes that read each value, once for each time that they do."""
        readers: dict[Value, list[Node]] = {value: [] for value in self.inputs}
        for node in self.nodes:
            for value in node.inputs:
                readers.setdefault(value, []).append(node)
            readers.update((value, []) for value in node.outputs)
        return readers

    @cached_property
    def all_nodes(self) -> tuple[Node, ...]:
        """The nodes, and those in their bodies at any depth."""
        inner = (each for node in self.nodes for body in node.op.bodies for each in body.all_nodes)
        return (*self.nodes, *inner)

    @cached_property
    def all_tensors(self) -> Mapping[str, Value]:
        """`tensors`, with those of the bodies at any depth."""
        found = dict(self.tensors)
        for body in (body for node in self.nodes for body in node.op.bodies):
            found.update((name, value) for name, value in body.all_tensors.items() if name not in found)
        return found

    @cached_property
    def output_set(self) -> frozenset[Value]:
        return frozenset(self.outputs)

    def sole_reader(self, value: Value) -> Node | None:
        """The node that reads `value`, if nothing else needs it."""
        readers = self.readers[value]
        return readers[0] if len(readers) == 1 and value not in self.output_set else None

    def cut(self, names: Iterable[str]) -> "Graph":
        """The part of this graph that computes the named source tensors, with those as its outputs."""
        names = tuple(names)
        outputs = tuple(self.tensors[name] for name in names)
        return Graph(needed(self.nodes, outputs), self.inputs, outputs, names, folded=self.folded)


def needed(nodes: Sequence[Node], outputs: Iterable[Value]) -> tuple[Node, ...]:
    """Those of `nodes` on which `outputs` depend."""
    live = set(outputs)
    kept = []
    for node in reversed(nodes):
        if not live.isdisjoint(node.outputs):
            kept.append(node)
            live.update(node.inputs)
    return tuple(reversed(kept))
