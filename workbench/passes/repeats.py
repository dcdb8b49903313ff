"""Exporters expand a mask to the size of the scores, and then compute on all its copies. One copy is enough."""

import numpy as np

from workbench import ops
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.tensors.types import Array

_DEEPEST = 16  # nodes before a value that are looked at


class Repeats:
    """Finds the smallest tensor that broadcasts to a value, and remembers it for the next reader of that value."""

    def __init__(self) -> None:
        self._smallest: dict[Value, Value] = {}

    def removed(self, b: GraphBuilder, x: Value, depth: int = _DEEPEST) -> Value:
        """x with only one element along each axis on which it is known to repeat itself."""
        if x not in self._smallest:
            self._smallest[x] = self._find(b, x, depth)
        return self._smallest[x]

    def _find(self, b: GraphBuilder, x: Value, depth: int) -> Value:
        if not x.type.is_static or x.type.size <= 1:
            return x
        if x.constant is not None:
            data = _without_repeats(x.constant.array())
            return x if data.size == x.type.size else b.constant(data.copy())
        node = x.producer
        if node is None or depth == 0:
            return x
        if isinstance(node.op, ops.Expand):
            return self.removed(b, node.inputs[0], depth - 1)
        if not isinstance(node.op, ops.Elementwise) or not all(each.type.is_static for each in node.inputs):
            return x
        inputs = [self.removed(b, each, depth - 1) for each in node.inputs]
        size = np.prod(np.broadcast_shapes(*(each.sizes for each in inputs)))
        return b.add(node.op, *inputs) if size < x.type.size else x


def _without_repeats(data: Array) -> Array:
    for axis, size in enumerate(data.shape):
        if size > 1:
            first, second = np.split(data, [1, 2], axis)[:2]
            if data.strides[axis] == 0 or (np.array_equal(first, second) and (data == first).all()):
                data = first
    return data
