"""From a source graph to our graph, one source node at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from functools import partial
from numbers import Integral, Real
from typing import Any, TypeAlias, TypeVar

import numpy as np

from workbench.errors import LoweringError, ModelError, UnsupportedError, WorkbenchError, require
from workbench.formats.attributes import Attributes
from workbench.formats.compiled import why_missing
from workbench.formats.signatures import Inputs, check_inputs
from workbench.graph.builder import GraphBuilder
from workbench.graph.constant import Constant
from workbench.graph.graph import Graph, Op, Value
from workbench.graph.source import Body, SourceGraph, SourceNode
from workbench.ops.foreign import Foreign, has_unknown_rank
from workbench.tensors.types import OBJECT, Array, TensorType, UnknownRankError

# Called as lowering(builder, attributes, *inputs), with None for an absent input. It returns a value for each output;
# one that it cannot give is None or left off, which is an error only if something reads it.
Lowering: TypeAlias = Callable[..., Value | Sequence[Value | None]]
L = TypeVar("L", bound=Lowering)
UNKNOWN = TensorType(OBJECT, None)
# What an operator's field may hold, by its annotation.
_NUMBERS: dict[object, Any] = {float: Real, int: Integral, tuple[int, ...]: Integral, bool: (Integral, np.bool_)}


@dataclass
class Dialect:
    """The lowerings of one format's operators. A subclass may change what happens around each of them."""

    name: str
    lowerings: dict[str, Lowering] = field(default_factory=dict)
    takes_objects: set[str] = field(default_factory=set)  # the operators whose inputs need not be plain tensors

    def lowers(self, *op_types: str) -> Callable[[L], L]:
        """Make a function the lowering of these operators."""

        def register(lowering: L) -> L:
            self.lowerings.update(dict.fromkeys(op_types, lowering))
            return lowering

        return register

    def direct(self, table: dict[str, Op]) -> None:
        """Register operators that are one of ours, with the same inputs and no attributes."""
        for op_type, op in table.items():
            self.lowerings[op_type] = _as_op(op)

    def lower(self, b: GraphBuilder, attrs: Attributes, inputs: Sequence[Value | None]) -> Sequence[Value | None]:
        """The values of one node's outputs. Raises `UnsupportedError` to decline the node."""
        return call(self.lowerings[attrs.node.op_type], b, attrs, *inputs)

    def bodies(self, node: SourceNode) -> tuple[Body, ...]:
        """The graphs inside a node, for a format whose reader leaves them in the node's attributes."""
        return ()

    def foreign(self, attrs: Attributes, inputs: Sequence[Value], reason: str) -> Foreign:
        """The stand-in for a node that did not lower."""
        types = [kind or UNKNOWN for name, kind in zip(attrs.node.outputs, attrs.declared, strict=True) if name]
        return Foreign(attrs.node, reason, tuple(types))


def call(lowering: Lowering, b: GraphBuilder, attrs: Attributes, *inputs: Any) -> Sequence[Value | None]:
    """The results of a lowering, once the inputs are seen to be those that it takes."""
    check_inputs(lowering, inputs)
    results = lowering(b, attrs, *inputs)
    return [results] if isinstance(results, Value) else results


def fixed(value: Value, what: str) -> Array:
    """The contents of an input that a lowering can support only as a constant."""
    data = value.data
    if data is None:
        raise UnsupportedError(f"{what} must be constant")
    return data


def fixed_number(value: Value, what: str) -> Any:
    """The one number in a constant input."""
    data = fixed(value, what)
    require(data.size == 1, f"{what} must be one number, not {value.type}")
    return data.item()


def lower(source: SourceGraph, dialect_named: Callable[[str], Dialect]) -> Graph:
    """Nodes that we cannot run become `Foreign`; ones that are inconsistent raise `ModelError`."""
    b = GraphBuilder()
    inputs = tuple(
        Value(source.tensors[name].type.checked(), name=name, alias=source.signature.input_alias(name))
        for name in source.inputs
    )
    outputs = lower_graph(b, source, inputs, dialect_named)
    return Graph(tuple(b.nodes), inputs, tuple(outputs), source.outputs, b.tensors, frozenset(b.folded))


def lower_graph(
    b: GraphBuilder, source: SourceGraph, operands: Sequence[Value], dialect_named: Callable[[str], Dialect]
) -> list[Value]:
    """Add the nodes of a model or of a body, given a value for each of its inputs. Returns its outputs."""
    values = dict(zip(source.inputs, operands, strict=True))
    for name, tensor in source.tensors.items():
        if tensor.data is not None and name not in values:
            values[name] = Value(tensor.type, constant=Constant(tensor.data))
    _enter(b, values)
    read = {*source.outputs, *(name for node in source.nodes for name in node.inputs)} - {""}
    for node in source.nodes:
        declared = tuple(source.tensors[name].type if name in source.tensors else None for name in node.outputs)
        inputs = [values[name] if name else None for name in node.inputs]
        b.origin = (node.name,)
        results = lower_node(b, dialect_named(node.dialect), Attributes(node, declared), inputs, read)
        _enter(b, results)
        values |= results
    return [values[name] for name in source.outputs]


def _enter(b: GraphBuilder, values: Mapping[str, Value]) -> None:
    b.tensors |= values
    for name, value in values.items():
        value.name = value.name or name


def lower_node(
    b: GraphBuilder, dialect: Dialect, attrs: Attributes, inputs: Sequence[Value | None], read: set[str]
) -> dict[str, Value]:
    """The value of each of one node's outputs, by name. `read` names the tensors that something needs."""
    node = attrs.node
    first = len(b.nodes)
    present = [value for value in inputs if value is not None]
    while inputs and inputs[-1] is None:
        inputs = inputs[:-1]
    with _blaming(node, present):
        try:
            if node.op_type not in dialect.lowerings:
                raise UnsupportedError(why_missing(node))
            if node.op_type not in dialect.takes_objects and any(value.dtype.hasobject for value in present):
                raise UnsupportedError("")
            results = dialect.lower(b, attrs, inputs)
            for added in b.nodes[first:]:
                _check_numbers(added.op)
            return _named(node, attrs, results, read)
        except UnsupportedError as refusal:
            del b.nodes[first:]
            op = dialect.foreign(attrs, present, str(refusal))
            if (isinstance(refusal, UnknownRankError) or not op.reason) and any(map(has_unknown_rank, present)):
                op = replace(op, lower_again=partial(_lower_again, dialect, node, attrs.declared))
            return dict(zip(filter(None, node.outputs), b.add_many(op, *present), strict=True))


def _lower_again(
    dialect: Dialect,
    node: SourceNode,
    declared: tuple[TensorType | None, ...],
    b: GraphBuilder,
    present: Sequence[Value],
) -> list[Value]:
    given = iter(present)
    inputs = [next(given) if name else None for name in node.inputs]
    outputs = list(filter(None, node.outputs))
    results = lower_node(b, dialect, Attributes(node, declared), inputs, set(outputs))
    return [results[name] for name in outputs]


@contextmanager
def _blaming(node: SourceNode, present: Sequence[Value]) -> Iterator[None]:
    """A lowering says what is wrong with a file through `ModelError`. Other exceptions are the lowering's fault."""
    try:
        yield
    except ModelError as problem:
        raise ModelError(f"{_where(node, present)}: {problem}") from problem
    except OverflowError as problem:  # of the file's numbers, or of their products, on their way into an array
        raise ModelError(f"{_where(node, present)} has a number that is out of range: {problem}") from problem
    except (WorkbenchError, MemoryError, RecursionError):
        raise
    except Exception as problem:
        raise LoweringError(
            f"nn-workbench failed while it translated {_where(node, present)}: {problem!r}. This is a fault in"
            " nn-workbench, which should either run the node or say what is wrong with it; please report it"
        ) from problem


def _named(node: SourceNode, attrs: Attributes, results: Sequence[Value | None], read: set[str]) -> dict[str, Value]:
    if attrs.unread:
        raise UnsupportedError(f"attribute {', '.join(map(repr, sorted(attrs.unread)))} is not supported")
    require(node.outputs, "the node has no outputs")
    named = {name: value for name, value in zip(node.outputs, results, strict=False) if name and value is not None}
    for index, name in enumerate(node.outputs):
        if name in read and name not in named:
            raise UnsupportedError(f"output {index} is not supported")
    return named


def _check_numbers(op: Op) -> None:
    """A lowering hands attributes on as they came, and one of the wrong kind would fail only in a pass or a kernel."""
    for item in fields(op):
        if (kind := _NUMBERS.get(item.type)) is not None:
            value = getattr(op, item.name)
            if not all(isinstance(number, kind) for number in (value if isinstance(value, tuple | list) else [value])):
                raise ModelError(f"{item.name} cannot be {value!r:.60}")


def _as_op(op: Op) -> Lowering:
    wanted = Inputs.of(op.infer, skip=0)

    def lowering(b: GraphBuilder, attrs: Attributes, *inputs: Value) -> Value:
        wanted.check_count(len(inputs))
        return b.add(op, *inputs)

    return lowering


def _where(node: SourceNode, inputs: Sequence[Value]) -> str:
    return f"node {node.name!r} ({node.op_type} of {', '.join(str(value.type) for value in inputs) or 'nothing'})"
