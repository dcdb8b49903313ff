"""A model's local functions. Each call becomes the function's nodes, which can then be seen, traced and timed."""

import onnx
import onnx.inliner

from workbench.errors import ModelError, require
from workbench.ops.onnx_node import all_nodes


def inline_functions(model: onnx.ModelProto) -> onnx.ModelProto:
    """Goes one level at a time, from the outside in, since onnx's inliner does not fill in default attributes."""
    waiting = {(function.domain, function.name) for function in model.functions}
    while waiting:
        bodies = (function.node for function in model.functions if (function.domain, function.name) in waiting)
        outermost = waiting - {(node.domain, node.op_type) for body in bodies for node in all_nodes(body)}
        require(outermost, "its local functions call each other without end")
        _fill_defaults(model)
        try:
            model = onnx.inliner.inline_selected_functions(model, sorted(outermost))
        except (RuntimeError, ValueError, onnx.checker.ValidationError) as problem:
            raise ModelError(f"its local functions cannot be expanded: {problem}") from problem
        waiting -= outermost
    return model


def _fill_defaults(model: onnx.ModelProto) -> None:
    defaults = {(each.domain, each.name, each.overload): each.attribute_proto for each in model.functions}
    for node in all_nodes(model.graph.node):
        given = {item.name for item in node.attribute}
        offered = defaults.get((node.domain, node.op_type, node.overload), ())
        node.attribute.extend(item for item in offered if item.name not in given)
