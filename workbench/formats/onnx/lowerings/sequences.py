"""Sequences of tensors."""

from collections.abc import Sequence

from onnx import TensorProto

from workbench import ops
from workbench.errors import UnsupportedError
from workbench.formats.attributes import Attributes
from workbench.formats.control import inline, loop
from workbench.formats.onnx.decode import dtype_of
from workbench.formats.onnx.dialect import DIALECT, lowers
from workbench.formats.onnx.lowerings.control import only_body, own_and_captured
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Op, Value
from workbench.ops.sequences import SequenceType
from workbench.tensors.types import BOOL

_ON_A_SEQUENCE: dict[str, Op] = {
    "SequenceAt": ops.SequenceAt(),
    "SequenceErase": ops.SequenceErase(),
    "SequenceInsert": ops.SequenceInsert(),
    "SequenceLength": ops.SequenceLength(),
}

DIALECT.direct({"SequenceConstruct": ops.SequenceConstruct()})
DIALECT.takes_objects |= {*_ON_A_SEQUENCE, "ConcatFromSequence", "Identity", "SequenceMap"}


@lowers("SequenceEmpty")
def sequence_empty(b: GraphBuilder, attrs: Attributes) -> Value:
    return b.add(ops.SequenceEmpty(dtype_of(attrs.integer("dtype", TensorProto.FLOAT))))


@lowers(*_ON_A_SEQUENCE)
def on_a_sequence(b: GraphBuilder, attrs: Attributes, sequence: Value, *operands: Value) -> Value:
    return b.add(_ON_A_SEQUENCE[attrs.node.op_type], _checked(sequence), *operands)


@lowers("SplitToSequence")
def split_to_sequence(b: GraphBuilder, attrs: Attributes, x: Value, *lengths: Value) -> Value:
    return b.add(ops.SplitToSequence(attrs.integer("axis", 0), bool(attrs.integer("keepdims", 1))), x, *lengths)


@lowers("ConcatFromSequence")
def concat_from_sequence(b: GraphBuilder, attrs: Attributes, sequence: Value) -> Value:
    return b.add(ops.ConcatFromSequence(attrs.integer("axis"), bool(attrs.integer("new_axis", 0))), _checked(sequence))


@lowers("SequenceMap")
def sequence_map(b: GraphBuilder, attrs: Attributes, *operands: Value) -> list[Value]:
    """The body is given one tensor of each sequence at a time, and any other input whole."""
    body = only_body(attrs)
    own, captured = own_and_captured(body, operands)

    def turn(b: GraphBuilder, number: Value, carried: Sequence[Value]) -> list[Value]:
        items = [b.add(ops.SequenceAt(), x, number) if isinstance(x.type, SequenceType) else x for x in own]
        results = inline(b, DIALECT, body, [*items, *captured])
        return [b.constant(True, BOOL), *(b.add(ops.SequenceConstruct(), y) for y in results)]

    return loop(b, b.add(ops.SequenceLength(), _checked(own[0])), None, [], turn)


def _checked(sequence: Value) -> Value:
    if not isinstance(sequence.type, SequenceType):
        raise UnsupportedError("" if sequence.dtype.hasobject else f"it needs a sequence, not {sequence.type}")
    return sequence
