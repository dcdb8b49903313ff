"""What all the OpenVINO lowerings share."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import ml_dtypes
import numpy as np

from workbench import ops
from workbench.errors import UnsupportedError
from workbench.formats.attributes import Attributes
from workbench.formats.lowering import Dialect, fixed
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.ops.axes import integers
from workbench.tensors.types import FLOAT32, DType

T = TypeVar("T")

# Attributes spell an element type in the first way, and ports in the second.
_ELEMENT_TYPES: dict[tuple[str, str], Any] = {
    ("boolean", "bool"): bool,
    ("bf16", "bf16"): ml_dtypes.bfloat16,
    ("f8e4m3", "f8e4m3"): ml_dtypes.float8_e4m3fn,
    ("f8e5m2", "f8e5m2"): ml_dtypes.float8_e5m2,
    ("i4", "i4"): ml_dtypes.int4,
    ("u4", "u4"): ml_dtypes.uint4,
    **{(f"f{bits}", f"fp{bits}"): f"float{bits}" for bits in (16, 32, 64)},
    **{(f"i{bits}",) * 2: f"int{bits}" for bits in (8, 16, 32, 64)},
    **{(f"u{bits}",) * 2: f"uint{bits}" for bits in (8, 16, 32, 64)},
}
DTYPES: dict[str, DType] = {name: np.dtype(dtype) for names, dtype in _ELEMENT_TYPES.items() for name in names}
HALVES = (DTYPES["f16"], DTYPES["bf16"])


class OpenVino(Dialect):
    """Computes in float32 whatever the file has in half precision, as OpenVINO's CPU device does.

    A result that the file declares as half gets a cast, which its readers bypass: only a model's output keeps it.
    """

    def lower(self, b: GraphBuilder, attrs: Attributes, inputs: Sequence[Value | None]) -> Sequence[Value | None]:
        results = super().lower(b, attrs, [value and widened(b, value) for value in inputs])
        return [
            cast(b, value, kind.dtype) if value and not value.constant and kind and kind.dtype in HALVES else value
            for value, kind in zip(results, attrs.declared, strict=False)
        ]


DIALECT = OpenVino("openvino")
lowers = DIALECT.lowers


def widened(b: GraphBuilder, x: Value) -> Value:
    if x.dtype not in HALVES:
        return x
    if x.producer and isinstance(x.producer.op, ops.Cast):
        x = x.producer.inputs[0]
    return cast(b, x, FLOAT32)


def cast(b: GraphBuilder, x: Value, dtype: DType) -> Value:
    return x if x.dtype == dtype else b.add(ops.Cast(dtype), x)


def vector(b: GraphBuilder, x: Value) -> Value:
    """A list of sizes or axes as int64[n]. OpenVINO also takes narrower integers, and a scalar for a list of one."""
    x = cast(b, x, DTYPES["i64"])
    return x if x.shape is not None and x.rank == 1 else b.add(ops.Reshape(), x, [-1])


def fixed_ints(x: Value, what: str) -> list[int]:
    return integers(fixed(x, what))


def choose(attrs: Attributes, name: str, meanings: Mapping[str, T], default: str | None = None) -> T:
    """`Attributes.choose` for OpenVINO's enumerations, which may be written in either case."""
    value = attrs[name] if default is None else attrs.get(name, default)
    if str(value).lower() not in meanings:
        raise UnsupportedError(f"{name}={value!r} is not supported")
    return meanings[str(value).lower()]


def word(attrs: Attributes, name: str, *allowed: str) -> str:
    """The attribute in lower case, if it is one of `allowed`, of which the first is the default."""
    return choose(attrs, name, dict(zip(allowed, allowed, strict=True)), allowed[0])


def broadcasts_as_numpy(attrs: Attributes) -> None:
    word(attrs, "auto_broadcast", "numpy", "none", "explicit")  # the last two are for equal shapes
