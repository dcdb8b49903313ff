"""Taking an exporter's litter out of its graph, while every module keeps its own nodes.

PyTorch's own optimiser would also fold each BatchNorm and each padding into a convolution. Those modules would vanish,
and the convolution's result would no longer be the one that its author knows. Our passes fold them when they plan.
"""

from typing import Any

from onnx_ir.passes import common as passes
from onnx_ir.traversal import RecursiveGraphIterator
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
        _forget_shapes_in_loops(model)
        optimizer.fold_constants(model, onnx_shape_inference=True)
        passes.ShapeInferencePass(strict_mode=False)(model)
        rewriter.rewrite(model, _RULES)  # which also removes unused nodes
    passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    passes.OutputFixPass()(model)
    for value, name in zip(model.graph.inputs, input_names, strict=True):
        value.name = name  # an input that is also an output has lost it to its copy
    passes.NameFixPass()(model)


def _forget_shapes_in_loops(model: Any) -> None:
    """The older exporter records those of a loop's first turn. A list that starts empty would be folded away."""
    for loop in RecursiveGraphIterator(model.graph):
        if loop.op_type == "Loop":
            body = loop.attributes["body"].as_graph()
            made = (value for node in RecursiveGraphIterator(body) for value in node.outputs)
            for value in (*body.inputs[2:], *made, *loop.outputs):
                value.shape = None
