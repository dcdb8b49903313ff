"""A standard operator as one part of the lowering of another."""

from collections.abc import Sequence
from typing import Any

from workbench.errors import UnsupportedError
from workbench.formats.attributes import Attributes
from workbench.formats.lowering import call
from workbench.formats.onnx.dialect import DIALECT
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.graph.source import SourceNode

_OPSET = 21


def standard(b: GraphBuilder, op_type: str, *inputs: Value | None, **attributes: Any) -> Value:
    """The result of ONNX's operator of this name. An absent input is None."""
    (result,) = standard_many(b, op_type, 1, inputs, **attributes)
    return result


def standard_many(
    b: GraphBuilder, op_type: str, count: int, inputs: Sequence[Value | None], **attributes: Any
) -> list[Value]:
    """`standard` for an operator with `count` results."""
    names = tuple("" if x is None else f"input {at}" for at, x in enumerate(inputs))
    node = SourceNode("", op_type, names, tuple(f"output {at}" for at in range(count)), attributes, version=_OPSET)
    attrs = Attributes(node, (None,) * count)
    results = call(DIALECT.lowerings[op_type], b, attrs, *inputs)
    if attrs.unread:
        raise UnsupportedError(f"attribute {min(attrs.unread)!r} of its {op_type} is not supported")
    return [result for result in results if result is not None]
