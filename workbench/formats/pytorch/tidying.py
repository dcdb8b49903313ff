"""Taking an exporter's litter out of its graph, while every module keeps its own nodes.

PyTorch's own optimiser would also fold each BatchNorm and each padding into a convolution. Those modules would vanish,
and the convolution's result would no longer be the one that its author knows. Our passes fold them when they plan.
"""

from typing import Any

from onnx_ir.passes import common as passes
from onnxscript import optimizer, rewriter
from onnxscript.rewriter.rules import common as rules

_RULES = (
    rules.cast_constant_of_shape_rule,
    rules.collapse_slice_rule,
    rules.dropout_inference_rule,
    rules.materialize_reshape_shape_rule,
    rules.no_op_cast_rule,
    rules.no_op_expand_rule,
    rules.no_op_transpose_rule,
    rules.remove_optional_bias_from_conv_rule,
    rules.remove_optional_bias_from_conv_transpose_rule,
)
_ROUNDS = 2  # a rule can make new constants to fold


def tidy(model: Any) -> None:
    """Change an `onnx_ir.Model` in place."""
    input_names = [value.name for value in model.graph.inputs]
    passes.InlinePass()(model)
    for _ in range(_ROUNDS):
        optimizer.fold_constants(model, onnx_shape_inference=True)
        passes.ShapeInferencePass(strict_mode=False)(model)
        rewriter.rewrite(model, _RULES)  # which also removes unused nodes
    passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    passes.OutputFixPass()(model)
    for value, name in zip(model.graph.inputs, input_names, strict=True):
        value.name = name  # an input that is also an output has lost it to its copy
    passes.NameFixPass()(model)
