"""One set of lowerings for Paddle's two vocabularies.

A `.pdmodel` operator takes its operands from named ports, or from attributes when they are constant. In Paddle 3's
JSON, much the same operators have new names and take operands by position. A signature joins the two:

    @lowers("reshape", "X #ShapeTensor|Shape|shape", old="reshape2")

Each word is one operand, in Paddle 3's order, and lists the ports and attributes where a `.pdmodel` may have it; the
first that is present wins. The lowering gets `#...` as one int64 vector, `*...` as a list of values, and None for an
absent operand. The older output ports follow `->`, and are `Out` unless given.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench import ops
from workbench.errors import UnsupportedError
from workbench.formats.attributes import Attributes, is_list
from workbench.formats.lowering import Dialect, L, Lowering, call
from workbench.formats.paddle.schema import DTYPE_BY_NAME
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.graph.source import SourceNode
from workbench.tensors.types import INT64, Array, DType

DIALECT = Dialect("paddle")

# Attributes that choose a device or a kernel, or that only training and calibration read.
_HINTS = re.compile(
    r"use_(cudnn|mkldnn|onednn|addto|quantizer)|(mkldnn|onednn)_data_type|Scale_\w+|force_(cpu|fp32_output)|place(_type)?"
    r"|exhaustive_search|workspace_size_MB|[xy]_data_format|is_test|stop_gradient|persistable|infer_flags|inplace|name"
    r"|skip_quant|(out|[A-Z]\w*\d)_threshold|fuse_(alpha|beta|brelu_threshold)"
)
_FUSIONS = re.compile(r"fused?_\w+")  # set by Paddle's own optimiser, and harmless while they are off


@dataclass(frozen=True, eq=False)
class PaddleNode(SourceNode):
    """`ports` has the port of each input: a name in a `.pdmodel`, where `version` is 0, and a position in JSON."""

    dialect: str = "paddle"
    ports: tuple[str, ...] = ()


@dataclass(frozen=True)
class Form:
    lowering: Lowering
    operands: tuple[str, ...]
    results: tuple[str, ...]

    @property
    def sources(self) -> list[str]:
        """Every port and attribute that the operands may come from."""
        return [source for operand in self.operands for source in _sources(operand)]


OLD_FORMS: dict[str, Form] = {}
NEW_FORMS: dict[str, Form] = {}


def lowers(names: str, signature: str = "X", old: str | None = None) -> Callable[[L], L]:
    """Make a function the lowering of the operators in `names`, which a `.pdmodel` calls `old` if that is given."""
    operands, _, results = signature.partition("->")

    def register(lowering: L) -> L:
        form = Form(lowering, tuple(operands.split()), tuple(results.split() or ["Out"]))
        for forms, listed in (NEW_FORMS, names), (OLD_FORMS, names if old is None else old):
            forms.update(dict.fromkeys(listed.split(), form))
            DIALECT.lowers(*listed.split())(_lower)
        return lowering

    return register


def spelt(attrs: Attributes, *names: str) -> str:
    """Which of an attribute's names this node uses."""
    return next((name for name in names if name in attrs), names[0])


def dtype_in(attrs: Attributes, name: str, default: DType) -> DType:
    """The element type that an attribute names, if it names one."""
    unset = dict.fromkeys([None, -1, "Undefined(ALL_DTYPE)"], default)
    meanings: dict[Any, DType] = {**DTYPE_BY_NAME, **unset}
    return attrs.choose(name, meanings, None)


def scalar(b: GraphBuilder, x: Value, dtype: DType) -> Value:
    """An operand that holds one number, without axes."""
    return cast(b, x if x.shape == () else b.add(ops.Reshape(), x, []), dtype)


def cast(b: GraphBuilder, x: Value, dtype: DType) -> Value:
    return x if x.dtype == dtype else b.add(ops.Cast(dtype), x)


def _lower(b: GraphBuilder, attrs: Attributes, *inputs: Value | None) -> Sequence[Value | None]:
    node = attrs.node
    form = (NEW_FORMS if node.version else OLD_FORMS).get(node.op_type)
    if form is None or not isinstance(node, PaddleNode):
        raise UnsupportedError("this operator is not implemented")
    attrs.ignore(*filter(_HINTS.fullmatch, node.attributes))
    attrs.ignore(*(name for name, value in node.attributes.items() if _FUSIONS.fullmatch(name) and not value))
    ports: dict[str, list[Value]] = {}
    for port, value in zip(node.ports, inputs, strict=False):
        if value is not None:
            ports.setdefault(port, []).append(value)
    operands = [_operand(b, attrs, ports, word, str(place)) for place, word in enumerate(form.operands)]
    if ports:
        raise UnsupportedError(f"input {', '.join(ports)} is not supported")
    results = list(call(form.lowering, b, attrs, *operands))
    for index, (y, declared) in enumerate(zip(results, attrs.declared, strict=False)):
        if y is not None and y.shape == () and declared is not None and declared.shape == (1,):
            results[index] = b.add(ops.Reshape(), y, [1])  # before 2.5, Paddle had no tensors without axes
    return results


def _operand(
    b: GraphBuilder, attrs: Attributes, ports: dict[str, list[Value]], word: str, place: str
) -> Value | list[Value] | None:
    """Takes what it uses out of `ports`."""
    found = [ports.pop(source) for source in (place, *_sources(word)) if source in ports]
    given = [source for source in _sources(word) if source in attrs]
    attrs.ignore(*given)  # only the first source that is present counts
    values = found[0] if found else [b.constant(_as_array(attrs, source)) for source in given[:1]]
    if word.startswith("*"):
        return values
    if not word.startswith("#") or not values:
        return values[0] if values else None
    parts = [cast(b, x if len(x.shape or ()) == 1 else b.add(ops.Reshape(), x, [-1]), INT64) for x in values]
    return b.add(ops.Concat(0), *parts) if parts[1:] else parts[0]


def _as_array(attrs: Attributes, name: str) -> Array:
    return np.array(attrs.numbers(name) if is_list(attrs[name]) else attrs.number(name))


def _sources(word: str) -> list[str]:
    return word.lstrip("#*").split("|")
