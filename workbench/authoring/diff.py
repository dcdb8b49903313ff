"""`wb.diff`: how two models differ, whatever their formats."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from workbench import ops
from workbench.authoring.alignment import Traits, align, walk
from workbench.authoring.unnested import unnested
from workbench.display import Displayable
from workbench.errors import InputError
from workbench.graph.graph import Node, Value
from workbench.model import Model
from workbench.passes.transposes import cancel_transposes
from workbench.tensors.types import Array, TensorType, is_float

Kind: TypeAlias = Literal["added", "removed", "operator", "wiring", "shape", "dtype", "attribute", "weights", "name"]
Finding: TypeAlias = tuple[Kind, str]
TOLERANCES = {"float32": 1e-4, "float16": 1e-3, "bfloat16": 1e-3}  # weights are the same if they differ by less
OTHER_TOLERANCE = 1e-5


@dataclass(frozen=True)
class Difference:
    """One way in which the second model departs from the first.

    `a_nodes` and `b_nodes` name the source nodes concerned in each. "added" is what only the second has.
    """

    kind: Kind
    message: str
    a_nodes: tuple[str, ...] = ()
    b_nodes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Diff(Displayable):
    """The differences between models `a` and `b`, from the inputs to the outputs."""

    a: Model
    b: Model
    differences: tuple[Difference, ...]

    @property
    def equal(self) -> bool:
        """Whether there are no `differences`."""
        return not self.differences

    @property
    def message(self) -> str:
        """The first difference."""
        if self.equal:
            return "the models are equal"
        more = len(self.differences) - 1
        return self.differences[0].message + (f" (and {more} more)" if more else "")

    def __bool__(self) -> bool:
        raise InputError("a diff is neither true nor false; test its .equal or its .differences")

    def __repr__(self) -> str:
        return "\n".join(difference.message for difference in self.differences) or self.message


def diff(
    a: Model, b: Model, *, names: bool = True, attributes: bool = True, dtypes: bool = True, weights: bool = True
) -> Diff:
    """Compare two models operator by operator, after lowering, so that their formats do not matter.

    Operators, wiring and shapes always count. The options say whether these do too: the `names` of inputs, outputs,
    nodes and their results; `attributes`, which include constant shapes and axes; `dtypes`, with quantization; and
    the values of `weights`. A shape or a dtype that only follows from an earlier difference is not listed again.
    Without `names`, transposes that cancel are ignored too.
    """
    for model in (a, b):
        if not isinstance(model, Model):
            raise InputError(f"diff compares two models, not a {type(model).__name__}; open a file with wb.load")
    found = _Comparison(_Side(a, names), _Side(b, names), names, attributes, dtypes, weights).differences()
    return Diff(a, b, tuple(dict.fromkeys(found)))


class _Side:
    """One of the two models."""

    def __init__(self, model: Model, names: bool) -> None:
        # Formats put the transposes of a channels-last model in different places, but its names hang on them.
        self.graph = unnested(model.graph if names else cancel_transposes(model.graph))
        self.names = names
        self.op_types = {node.name: node.op_type for node in model.source.all_nodes}
        self.inputs = dict(zip(model.source.inputs, self.graph.inputs, strict=True))
        self.outputs = dict(zip(self.graph.output_names, self.graph.outputs, strict=True))
        self.serial = {  # names such as Conv_12, which only count the nodes and all change when one is inserted
            name
            for node in model.source.all_nodes
            for name in (node.name, *node.outputs)
            if re.fullmatch(rf"{re.escape(node.op_type)}_\d+(:\d+)?", name)
        }

    def chosen(self, name: str) -> str:
        return "" if name in self.serial else name

    def label(self, node: Node) -> str:
        return f"node {node.origin[0]!r} ({self.op_types[node.origin[0]]})"

    def surplus(self, node: Node, paired: set[str]) -> str:
        """A node without a counterpart, which is only a part of its source node if that is among the `paired`."""
        return f"the {node.op.name} in {self.label(node)}" if node.origin[0] in paired else self.label(node)

    def traits(self, node: Node) -> Traits:
        constants = [data for x in node.inputs if (data := x.data) is not None]
        samples = tuple((data.shape, data.flat[:: data.size // 8 + 1].tobytes()) for data in constants)
        shapes = tuple(y.shape for y in node.outputs)
        name = self.chosen(node.origin[0]) if self.names else ""  # an exporter's numbers shift, and would mislead
        return Traits(node.op.name, repr(_attributes(node)), shapes, samples, name)


class _Comparison:
    def __init__(self, a: _Side, b: _Side, names: bool, attributes: bool, dtypes: bool, weights: bool) -> None:
        self.a = a
        self.b = b
        self.names = names
        self.attributes = attributes
        self.dtypes = dtypes
        self.weights = weights
        self.inputs, self.outputs = self._pair(a.inputs, b.inputs), self._pair(a.outputs, b.outputs)
        self.a_nodes = walk([*(a.outputs[name] for name in self.outputs), *a.outputs.values()])
        self.b_nodes = walk([*(b.outputs[name] for name in self.outputs.values()), *b.outputs.values()])
        self.pairs = align([*map(a.traits, self.a_nodes)], [*map(b.traits, self.b_nodes)])
        self.a_paired = {self.a_nodes[i].origin[0] for i in self.pairs}
        self.b_paired = {self.b_nodes[j].origin[0] for j in self.pairs.values()}

        # Paired values get the same mark. The result of a node that only one side has stands for what that node reads.
        self.a_marks: dict[Value, set[object]] = {a.inputs[name]: {name} for name in self.inputs}
        self.b_marks: dict[Value, set[object]] = {b.inputs[other]: {name} for name, other in self.inputs.items()}
        self.a_only = _mark(self.a_nodes, {i: i for i in self.pairs}, self.a_marks)
        self.b_only = _mark(self.b_nodes, {j: i for i, j in self.pairs.items()}, self.b_marks)

    def differences(self) -> Iterator[Difference]:
        a, b = self.a, self.b
        yield from self._ends("input", a.inputs, b.inputs, self.inputs)
        placed: list[tuple[float, Difference]] = []
        for i, node in enumerate(self.a_nodes):
            if i not in self.pairs:
                text = f"only the first model has {a.surplus(node, self.a_paired)}"
                placed.append((i, Difference("removed", text, node.origin)))
                continue
            other = self.b_nodes[self.pairs[i]]
            for kind, text in self._nodes(node, other):
                placed.append((i, Difference(kind, f"{a.label(node)}: {text}", node.origin, other.origin)))
        place = -0.5
        partners = {j: i for i, j in self.pairs.items()}
        for j, node in enumerate(self.b_nodes):
            if j in partners:
                place = partners[j] + 0.5
            else:
                text = f"only the second model has {b.surplus(node, self.b_paired)}"
                placed.append((place, Difference("added", text, (), node.origin)))
        yield from (difference for _, difference in sorted(placed, key=lambda item: item[0]))
        yield from self._ends("output", a.outputs, b.outputs, self.outputs)

    def _pair(self, first: Mapping[str, Value], second: Mapping[str, Value]) -> dict[str, str]:
        """Inputs or outputs pair by name, failing that by position."""
        shared = {name for name in first if self.names and name in second and self.a.chosen(name)}
        rest = dict(zip(*([name for name in side if name not in shared] for side in (first, second)), strict=False))
        return {name: rest.get(name, name) for name in first if name in shared or name in rest}

    def _ends(
        self, role: str, first: Mapping[str, Value], second: Mapping[str, Value], pairs: dict[str, str]
    ) -> Iterator[Difference]:
        for name, x in first.items():
            if name not in pairs:
                yield Difference("removed", f"only the first model has {role} {name!r}", _origin(x))
                continue
            y = second[pairs[name]]
            found = [*self._name("the name", name, pairs[name])]
            found += self._types("it", x.type, y.type) if role == "input" else self._operands("it", x, y, False)
            yield from (Difference(kind, f"{role} {name!r}: {text}", _origin(x), _origin(y)) for kind, text in found)
        partners = list(pairs.values())
        for name, y in second.items():
            if name not in partners:
                yield Difference("added", f"only the second model has {role} {name!r}", (), _origin(y))
        if partners != [name for name in second if name in partners]:
            yield Difference("name", _versus(f"the order of the {role}s", list(first), list(second)))

    def _nodes(self, x: Node, y: Node) -> list[Finding]:
        if x.op.name != y.op.name:
            return [("operator", f"it is {x.op.name} in the first model and {y.op.name} in the second")]
        found: list[Finding] = []
        if self.attributes and not _pick_the_same_pixels(x, y):
            first = _attributes(x)
            second = _attributes(y)
            changed = (key for key in first | second if not _same(first.get(key), second.get(key)))
            found += [("attribute", _versus(key, first.get(key), second.get(key))) for key in changed]
        for what, ours, theirs in (("inputs", x.inputs, y.inputs), ("outputs", x.outputs, y.outputs)):
            if len(ours) != len(theirs):
                found.append(("wiring", _versus(f"the number of {what}", len(ours), len(theirs))))
        operands = list(zip(x.inputs, y.inputs, strict=False))
        for at, (p, q) in enumerate(operands):
            found += self._operands(f"input {at}", p, q, at in x.op.shape_operands)
        results = list(zip(x.outputs, y.outputs, strict=False))
        if not found and not any(self._types("", p.type, q.type) for p, q in operands if p.constant is None):
            found += [each for p, q in results for each in self._types("the result", p.type, q.type)]
        # A node from the middle of a source node's lowering has no names, and so cannot have the wrong ones.
        named = [(p.name, q.name) for p, q in results if p.name and q.name]
        labels = dict.fromkeys(named, "the name of its result") | {(x.origin[0], y.origin[0]): "its name"}
        for (ours_, theirs_), what in labels.items() if named else ():
            if self.outputs.get(ours_) != theirs_:
                found += self._name(what, ours_, theirs_)
        return found

    def _operands(self, what: str, x: Value, y: Value, is_attribute: bool) -> list[Finding]:
        first = x.data
        second = y.data
        if first is not None and second is not None:
            if not is_attribute:
                return self._types(what, x.type, y.type) or self._weights(what, first, second)
            same = not self.attributes or _same(first, second)
            return [] if same else [("attribute", _versus(what, first.tolist(), second.tolist()))]
        ours = self.a_marks.get(x, set())
        theirs = self.b_marks.get(y, set())
        explained = (x.producer in self.a_only or y.producer in self.b_only) and not (ours and theirs)
        if ours & theirs or explained:
            return []
        return [("wiring", f"{what} is {_described(x)} in the first model and {_described(y)} in the second")]

    def _types(self, what: str, x: TensorType, y: TensorType) -> list[Finding]:
        if x.shape != y.shape or (self.dtypes and x.dtype != y.dtype):
            return [("shape" if x.shape != y.shape else "dtype", _versus(what, x, y))]
        if self.dtypes and not _same(x.quant, y.quant):
            return [("dtype", _versus(f"the quantization of {what}", x.quant, y.quant))]
        return []

    def _weights(self, what: str, x: Array, y: Array) -> list[Finding]:
        if not self.weights:
            return []
        wrong = np.asarray(x != y)
        if wrong.any() and (is_float(x.dtype) or is_float(y.dtype)):
            p = x[wrong].astype(np.float64)
            q = y[wrong].astype(np.float64)
            tolerance = max(TOLERANCES.get(data.dtype.name, OTHER_TOLERANCE) for data in (x, y))
            wrong[wrong.copy()] = ~((np.abs(p - q) < tolerance) | (np.isnan(p) & np.isnan(q)))
        if not wrong.any():
            return []
        place = np.unravel_index(wrong.argmax(), wrong.shape)
        where = f"{what} at {[int(index) for index in place]}" if x.ndim else what
        count = f"; {wrong.sum()} of {wrong.size} values differ" if x.size > 1 else ""
        return [("weights", _versus(where, x[place], y[place]) + count)]

    def _name(self, what: str, x: str, y: str) -> list[Finding]:
        differs = self.names and x != y and (self.a.chosen(x) or self.b.chosen(y))
        return [("name", _versus(what, repr(x), repr(y)))] if differs else []


def _mark(nodes: Sequence[Node], pair_numbers: Mapping[int, int], marks: dict[Value, set[object]]) -> set[Node]:
    """Mark the results of the nodes, and return those nodes that are in no pair."""
    for at, node in enumerate(nodes):
        for port, y in enumerate(node.outputs):
            inherited = (mark for x in node.inputs for mark in marks.get(x, ()))
            marks[y] = {(pair_numbers[at], port)} if at in pair_numbers else set(inherited)
    return {node for at, node in enumerate(nodes) if at not in pair_numbers}


def _attributes(node: Node) -> dict[str, Any]:
    """With one spelling for what has two."""
    found = node.op.attributes
    if isinstance(found.get("axis"), int) and node.inputs and node.inputs[0].shape:
        found["axis"] %= node.inputs[0].rank
    if not any(found.get("output_padding", ())):
        found.pop("output_padding", None)
    return found


def _pick_the_same_pixels(x: Node, y: Node) -> bool:
    """Each format has its own arithmetic for nearest-neighbour resizing, which at most sizes makes no difference."""
    if not (isinstance(x.op, ops.Resize) and isinstance(y.op, ops.Resize) and x.op.mode == y.op.mode == "nearest"):
        return False
    if x.op.arithmetic == y.op.arithmetic or x.op.axes != y.op.axes:
        return False
    sizes = x.op.known_sizes(*x.inputs)
    target = x.inputs[1].data
    return sizes is not None and target is not None and x.op.picks_like(y.op, sizes, target)


def _same(x: Any, y: Any) -> bool:
    """Equality of attributes. Formats store floats in 32 bits or in 64, so those need only agree to 32."""
    if is_dataclass(x) and type(x) is type(y):
        return all(_same(getattr(x, item.name), getattr(y, item.name)) for item in fields(x))
    if isinstance(x, Mapping) and isinstance(y, Mapping):
        return x.keys() == y.keys() and all(_same(x[key], y[key]) for key in x)
    if isinstance(x, list | tuple) and isinstance(y, list | tuple):
        return len(x) == len(y) and all(map(_same, x, y))
    if isinstance(x, float | np.ndarray) or isinstance(y, float | np.ndarray):
        x = np.asarray(x)
        y = np.asarray(y)
        if x.shape == y.shape and is_float(x.dtype) and is_float(y.dtype):
            return np.allclose(x.astype(np.float64), y.astype(np.float64), rtol=1e-6, atol=0, equal_nan=True)
        return np.array_equal(x, y)
    return (x is None) == (y is None) and bool(x == y)


def _versus(what: str, x: object, y: object) -> str:
    return f"{what} is {x!s:.200} in the first model and {y!s:.200} in the second"


def _origin(value: Value) -> tuple[str, ...]:
    return value.producer.origin if value.producer else ()


def _described(value: Value) -> str:
    if value.constant is not None:
        return "a constant"
    return repr(value.name) if value.name else f"computed by {_origin(value)[0]!r}"
