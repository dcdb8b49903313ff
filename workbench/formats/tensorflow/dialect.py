"""What all of TensorFlow's lowerings share."""

import re
from collections.abc import Sequence

from workbench import ops
from workbench.formats.attributes import Attributes
from workbench.formats.lowering import Dialect
from workbench.formats.tensorflow.schema import DTYPES
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value

# Attributes that repeat the number or the types of the inputs, or that only a GPU or a gradient reads.
_REDUNDANT = re.compile(r"T(?!runcate)\w*|N|U|SrcT|Index|use_cudnn_on_gpu|grad_[abxy]")


class TensorFlowDialect(Dialect):
    def lower(self, b: GraphBuilder, attrs: Attributes, inputs: Sequence[Value | None]) -> Sequence[Value | None]:
        attrs.ignore(*filter(_REDUNDANT.fullmatch, attrs.node.attributes))
        return super().lower(b, attrs, inputs)


DIALECT = TensorFlowDialect("tensorflow")
lowers = DIALECT.lowers


def typed(b: GraphBuilder, attrs: Attributes, name: str, x: Value, default: str = "DT_INT32") -> Value:
    """`x` as the element type that an attribute names."""
    dtype = attrs.choose(name, {key: dtype for key, dtype in DTYPES.items() if not dtype.hasobject}, default)
    return x if x.dtype == dtype else b.add(ops.Cast(dtype), x)
