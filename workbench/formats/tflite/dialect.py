"""What happens around every TFLite operator: the order of its axes, its fused activation, and its quantization."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from workbench import ops
from workbench.errors import UnsupportedError
from workbench.formats.attributes import Attributes
from workbench.formats.lowering import Dialect, L
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Op, Value
from workbench.tensors.types import TensorType, is_float

ACTIVATIONS: dict[str, Op] = {
    "RELU": ops.Relu(),
    "RELU6": ops.Clip(0.0, 6.0),
    "RELU_N1_TO_1": ops.Clip(-1.0, 1.0),
}


@dataclass(frozen=True)
class Form:
    """How a lowering wants its tensors.

    `inputs` has the transpose, or None, that takes each input to our order of axes, and `result` the one that takes the
    result back. A lowering that is `exact` only moves or inspects its elements, so it gets quantized ones as they are.
    """

    inputs: tuple[ops.Transpose | None, ...] = ()
    result: ops.Transpose | None = None
    exact: bool = False
    own_activation: bool = False  # whether the lowering applies the fused activation, as a recurrent layer does


PLAIN = Form()
EXACT = Form(exact=True)
IMAGE = Form((ops.TO_CHANNELS_FIRST,), ops.TO_CHANNELS_LAST)
EXACT_IMAGE = replace(IMAGE, exact=True)


@dataclass
class TFLiteDialect(Dialect):
    """Lowerings see real numbers in our order of axes.

    The transposes are outermost, so a quantized operator is always `Dequantize`, the operator, its activation and
    `Quantize` with nothing in between, and its weights stay integer constants.
    """

    forms: dict[str, Form] = field(default_factory=dict)

    def lowers_as(self, form: Form, *op_types: str) -> Callable[[L], L]:
        self.forms.update(dict.fromkeys(op_types, form))
        return self.lowers(*op_types)

    def lower(self, b: GraphBuilder, attrs: Attributes, inputs: Sequence[Value | None]) -> Sequence[Value | None]:
        form = self.forms.get(attrs.node.op_type, PLAIN)
        activation = None
        if not form.own_activation:
            activation = attrs.choose("fused_activation_function", {"NONE": None, **ACTIVATIONS}, "NONE")
        exact = form.exact and not activation and not _rescales(attrs, inputs)
        orders = dict(enumerate(form.inputs))
        operands = [x and _operand(b, x, orders.get(index), exact) for index, x in enumerate(inputs)]
        results = []
        for y, declared in zip(super().lower(b, attrs, operands), attrs.declared, strict=False):
            if y is not None:
                y = _stored(b, b.add(activation, y) if activation else y, declared, form.result)
            results.append(y)
        return results


def _rescales(attrs: Attributes, inputs: Sequence[Value | None]) -> bool:
    """Of the operators that move data, only concatenation brings its inputs to the scale of its result."""
    kinds = [*(x.type for x in inputs if x), *filter(None, attrs.declared)]
    return attrs.node.op_type == "CONCATENATION" and len({kind.quant for kind in kinds}) > 1


def _operand(b: GraphBuilder, x: Value, order: ops.Transpose | None, exact: bool) -> Value:
    quant = x.type.quant
    if order:
        x = b.add(order, x)
        if quant and quant.axis is not None:
            quant = replace(quant, axis=order.perm.index(quant.axis))
    return b.add(ops.Dequantize(quant), x) if quant and not exact else x


def _stored(b: GraphBuilder, y: Value, declared: TensorType | None, order: ops.Transpose | None) -> Value:
    """A result, in the element type and the order of axes that the file gives it."""
    quant = declared.quant if declared else None
    if declared and quant and y.type.quant != quant:
        if quant.axis is not None and order:
            raise UnsupportedError("a result with a scale for each channel is not supported")
        if not is_float(y.dtype):  # LiteRT copies the integers, whatever they stood for before
            y = b.add(ops.Dequantize(quant), y)
        y = b.add(ops.Quantize(quant, declared.dtype, "tflite"), y)
    return b.add(order, y) if order else y


DIALECT = TFLiteDialect("tflite")
