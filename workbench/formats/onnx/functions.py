"""A model's local functions. Each call becomes the function's nodes, which can then be seen, traced and timed."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import TypeAlias

import onnx
import onnx.inliner

from workbench.errors import ModelError, require
from workbench.limits import MAX_NESTING, MAX_NODES, at_most
from workbench.ops.onnx_node import all_nodes

_Name: TypeAlias = tuple[str, str]  # a domain, and an operator in it


def inline_functions(model: onnx.ModelProto) -> onnx.ModelProto:
    """Goes one level at a time, from the outside in, since onnx's inliner does not fill in default attributes."""
    for outermost in _levels(model) if model.functions else ():
        _fill_defaults(model)
        try:
            model = onnx.inliner.inline_selected_functions(model, sorted(outermost))
        except (RuntimeError, ValueError, onnx.checker.ValidationError) as problem:
            raise ModelError(f"its local functions cannot be expanded: {problem}") from problem
    return model


def _levels(model: onnx.ModelProto) -> list[set[_Name]]:
    """The functions, callers first. A few that each call the next twice would expand to billions of nodes."""
    calls: dict[_Name, Counter[_Name]] = defaultdict(Counter)
    for function in model.functions:  # overloads count as the largest of them
        calls[function.domain, function.name] |= _operators(function.node)
    waiting = set(calls)
    levels = list[set[_Name]]()
    uses = _operators(model.graph.node)
    while waiting:
        levels.append(outermost := waiting.difference(*(calls[name] for name in waiting)))
        require(outermost, "its local functions call each other without end")
        at_most(MAX_NESTING, len(levels), "levels of local functions")
        for name in outermost:
            times = uses.pop(name, 0)
            uses.update({callee: times * count for callee, count in calls[name].items()})
        waiting -= outermost
    at_most(MAX_NODES, uses.total(), "nodes, once its local functions are expanded,")
    return levels


def _operators(nodes: Iterable[onnx.NodeProto]) -> Counter[_Name]:
    return Counter((node.domain, node.op_type) for node in all_nodes(nodes))


def _fill_defaults(model: onnx.ModelProto) -> None:
    defaults = {(each.domain, each.name, each.overload): each.attribute_proto for each in model.functions}
    for node in all_nodes(model.graph.node):
        given = {item.name for item in node.attribute}
        offered = defaults.get((node.domain, node.op_type, node.overload), ())
        node.attribute.extend(item for item in offered if item.name not in given)
