"""The ONNX forms of branches, loops and sequences. A body is written by `write.py`, once its node has names."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from onnx import GraphProto, ModelProto, numpy_helper

from workbench import ops
from workbench.formats.onnx.write_emitter import Emitter, element_type, form
from workbench.formats.onnx.write_foreign import fresh_name, rename_within
from workbench.graph.bodies import enclosed, inlined
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Graph, Op, Value
from workbench.graph.source import unique_names
from workbench.ops.sequences import SequenceType
from workbench.tensors.types import BOOL, OBJECT, TensorType

_MOST_INSIDE = 1 << 25  # bytes of weights in a body, where they cannot be moved to a file of their own


@dataclass(frozen=True)
class BodyAttribute:
    """A graph whose last inputs stand for the `captured` values, which in ONNX it reads from the graph around it."""

    graph: Graph
    captured: tuple[Value, ...]

    def named(self) -> Graph:
        """The graph, with a name of its own for each input and output."""
        graph = enclosed(self.graph.nodes, self.graph.inputs, self.graph.outputs)
        names = unique_names(x.name or "value" for x in (*graph.inputs, *graph.outputs))
        for x, name in zip(graph.inputs, names, strict=False):
            x.name = name
        return replace(graph, output_names=tuple(names[len(graph.inputs) :]))

    def within(
        self, model: ModelProto, own: ModelProto, weights: Mapping[str, Value], names: dict[Value, str], taken: set[str]
    ) -> GraphProto:
        """From the body as a model of its `own`, a subgraph for `model`, whose `names` gain the body's `weights`."""
        graph = own.graph
        formal = len(graph.input) - len(self.captured)
        inner = _kept_inside(graph, weights)
        graph.initializer.extend(numpy_helper.from_array(np.asarray(x.data), name) for name, x in inner.items())
        outer = {name: x for name, x in weights.items() if name not in inner}
        outer |= {end.name: x for end, x in zip(graph.input[formal:], self.captured, strict=True)}
        del graph.input[formal:]
        for name, x in outer.items():
            if x not in names:
                names[x] = fresh_name(name, taken)
        rename_within(graph, {name: names[x] for name, x in outer.items()}, taken)
        domains = {opset.domain for opset in model.opset_import}
        model.opset_import.extend(opset for opset in own.opset_import if opset.domain not in domains)
        return graph


def _kept_inside(graph: GraphProto, weights: Mapping[str, Value]) -> dict[str, Value]:
    """ONNX Runtime fails on a product in a body if the integers of its weights lie in the graph around it."""
    read = (name for node in graph.node if node.op_type == "DequantizeLinear" for name in node.input)
    quantized = {name: weights[name] for name in read if name in weights}
    return quantized if sum(x.type.nbytes for x in quantized.values()) <= _MOST_INSIDE else {}


@form(ops.If)
def if_(e: Emitter, op: ops.If, condition: Value, *operands: Value) -> list[Value]:
    then, otherwise = (BodyAttribute(body, operands) for body in op.bodies)
    dtypes = [y.dtype for y in e.node.outputs]
    return e.emit("If", [condition], dtypes, {"then_branch": then, "else_branch": otherwise})


@form(ops.Loop)
def loop(e: Emitter, op: ops.Loop, most: Value, start: Value, *operands: Value) -> list[Value]:
    """ONNX's body also takes the condition. It cannot chain sequences, so it carries those, and adds to them."""
    number, *formals = op.body.inputs
    carried = formals[: op.carried]
    b = GraphBuilder()
    going, *results = inlined(b, op.body, op.body.inputs)
    b.origin = e.node.origin
    layers = list(enumerate(results))[op.carried :]
    lists = {at: y.type for at, y in layers if isinstance(y.type, SequenceType)}
    listed = {at: Value(kind) for at, kind in lists.items()}
    for at, before in listed.items():
        maker = results[at].producer
        assert maker is not None, "the list of one turn is made in the body"
        results[at] = before
        for item in maker.inputs:
            results[at] = b.add(ops.SequenceInsert(), results[at], item)
    order = [*range(op.carried), *listed, *(at for at, _ in layers if at not in listed)]
    inputs = [number, Value(TensorType(BOOL, ())), *carried, *listed.values(), *formals[op.carried :]]
    outputs = [b.add(ops.Reshape(), going, []) if going.shape != () else going, *map(results.__getitem__, order)]
    body = BodyAttribute(enclosed(b.nodes, inputs, outputs), operands[op.carried :])

    empties = [sequence_empty(e, ops.SequenceEmpty(kind.item.dtype)) for kind in lists.values()]
    given = [e.scalar(most), e.scalar(start), *operands[: op.carried], *empties]
    made = e.emit("Loop", given, [e.node.outputs[at].dtype for at in order], {"body": body})
    return [made[order.index(at)] for at in range(len(order))]


@form(ops.SequenceEmpty)
def sequence_empty(e: Emitter, op: ops.SequenceEmpty) -> Value:
    return e.emit("SequenceEmpty", [], [OBJECT], {"dtype": element_type(op.dtype)})[0]


@form(ops.SequenceAt, ops.SequenceConstruct, ops.SequenceErase, ops.SequenceInsert, ops.SequenceLength)
def on_a_sequence(e: Emitter, op: Op, *inputs: Value) -> list[Value]:
    return e.emit(op.name, inputs, [e.node.output.dtype], {})


@form(ops.SplitToSequence)
def split_to_sequence(e: Emitter, op: ops.SplitToSequence, *inputs: Value) -> list[Value]:
    return e.emit(op.name, inputs, [OBJECT], {"axis": op.axis, "keepdims": int(op.keepdims)})


@form(ops.ConcatFromSequence)
def concat_from_sequence(e: Emitter, op: ops.ConcatFromSequence, sequence: Value) -> list[Value]:
    return e.emit(op.name, [sequence], [e.node.output.dtype], {"axis": op.axis, "new_axis": int(op.stack)})
