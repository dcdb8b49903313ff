"""What happens around every MindSpore Lite operator: float16 weights before it, and its activation after it."""

from collections.abc import Sequence

import numpy as np

from workbench import ops
from workbench.errors import UnsupportedError
from workbench.formats.attributes import Attributes
from workbench.formats.lowering import Dialect
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Op, Value
from workbench.tensors.types import FLOAT32

# Those that need no numbers.
ACTIVATIONS: dict[str, Op | None] = {
    "NO_ACTIVATION": None,
    "RELU": ops.Relu(),
    "RELU6": ops.Clip(0.0, 6.0),
    "SIGMOID": ops.Sigmoid(),
    "TANH": ops.Tanh(),
    "SOFTPLUS": ops.Softplus(),
    "HSWISH": ops.HardSwish(),
    "HSIGMOID": ops.HardSigmoid(1 / 6),
    "SWISH": ops.Silu(),
}


class MindSporeDialect(Dialect):
    def lower(self, b: GraphBuilder, attrs: Attributes, inputs: Sequence[Value | None]) -> Sequence[Value | None]:
        if "quant_type" in attrs:
            raise UnsupportedError("quantized MindSpore Lite operators are not supported; convert the model as float32")
        fused = attrs.node.op_type != "Activation"
        activation = attrs.choose("activation_type", ACTIVATIONS, "NO_ACTIVATION") if fused else None
        attrs.ignore("format")  # on all but InstanceNorm it only recalls the model before conversion
        operands = [b.add(ops.Cast(FLOAT32), x) if x and x.constant and x.dtype == np.float16 else x for x in inputs]
        return [b.add(activation, y) if y and activation else y for y in super().lower(b, attrs, operands)]


DIALECT = MindSporeDialect("mindspore")
