"""Adds nodes to a graph: infers their types, folds what is constant, and records where each came from."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from workbench.errors import ModelError, require
from workbench.graph.constant import SMALL, Constant, DelayedConstant, LazyConstant
from workbench.graph.graph import Node, Op, Value
from workbench.limits import require_memory
from workbench.tensors.types import Array, Quant, TensorType, UnknownRankError

Operand: TypeAlias = Value | Array | float | Sequence[int]

_TEMPORARIES = 3  # arrays as large as its result that NumPy may hold while it computes one


class GraphBuilder:
    """Nodes added while `origin` is set are credited to those source nodes."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.origin: tuple[str, ...] = ()
        self.folded: set[str] = set()
        self.tensors: dict[str, Value] = {}  # the value of each source tensor that has been lowered

    def constant(self, data: ArrayLike, dtype: DTypeLike | None = None, quant: Quant | None = None) -> Value:
        """A value that holds `data`, without copying it."""
        array = np.asarray(data, dtype)
        return Value(TensorType(array.dtype, array.shape, quant), constant=Constant(array))

    def add(self, op: Op, *inputs: Operand) -> Value:
        """The result of `op`.

        An input may be an array; a Python number, which takes the dtype of the last `Value` among the inputs; or a
        list of integers (a shape, axes), which is int64.
        """
        (result,) = self.add_many(op, *inputs)
        return result

    def add_many(self, op: Op, *inputs: Operand) -> tuple[Value, ...]:
        """`add` for an operator with any number of results."""
        values = tuple(x if isinstance(x, Value) else self._literal(x, inputs) for x in inputs)
        if (expanded := op.expand(self, *values)) is not None:
            self.folded.update(self.origin)
            return tuple(expanded)
        types = _infer(op, values)
        known = op.known_result(*values)
        if known is not None:
            self.folded.update(self.origin)
            return (self.constant(known),)
        if op.foldable and all(value.constant is not None for value in values):
            return self.fold(op, values)
        node = Node(op, values, origin=self.origin)
        node.outputs = tuple(Value(kind, node) for kind in types)
        self._append(node)
        return node.outputs

    def fold(self, op: Op, inputs: Sequence[Value]) -> tuple[Value, ...]:
        """The results of `op` on constant inputs, as constants."""
        self.folded.update(self.origin)
        types = _infer(op, inputs)
        constants = [value.constant for value in inputs if value.constant is not None]

        result_bytes = sum(kind.nbytes for kind in types if kind.is_static)
        growth = result_bytes - sum(value.type.nbytes for value in inputs)
        what = f"computing a constant of {types[0]}"
        require_memory(_TEMPORARIES * growth, what)

        def compute() -> list[Array]:
            arrays = [constant.array() for constant in constants]
            require_memory(max(_TEMPORARIES * growth, result_bytes), what)  # the process may hold more by now
            try:
                return op.apply(arrays, [kind.dtype for kind in types])
            except (ValueError, IndexError) as problem:  # NumPy's words for values that do not fit
                raise ModelError(f"{op.name} fails on its constant inputs: {problem}") from problem

        depth = 1 + max((constant.depth for constant in constants), default=0)
        waiting = 1 + max((constant.waiting for constant in constants), default=0)
        is_large = len(types) == 1 and types[0].is_static and types[0].size > SMALL
        if is_large and waiting <= DelayedConstant.MAX_WAITING:
            if depth > LazyConstant.MAX_DEPTH:
                return (Value(types[0], constant=DelayedConstant(lambda: compute()[0], waiting)),)
            key = (op, *(constant.key for constant in constants))
            return (Value(types[0], constant=LazyConstant(lambda: compute()[0], key, depth, waiting)),)
        return tuple(self.constant(data, quant=kind.quant) for data, kind in zip(compute(), types, strict=True))

    def _append(self, node: Node) -> None:
        self.nodes.append(node)

    def _literal(self, x: Operand, inputs: Sequence[Operand]) -> Value:
        if isinstance(x, np.ndarray | np.generic):
            return self.constant(x)
        if isinstance(x, Sequence):
            return self.constant(x, np.int64)
        require(all(item is not None for item in inputs), "an input that it needs is missing")
        return self.constant(np.array(x), [value.dtype for value in inputs if isinstance(value, Value)][-1])


def _infer(op: Op, inputs: Sequence[Value]) -> tuple[TensorType, ...]:
    try:
        types = op.infer(*inputs)
    except UnknownRankError:
        types = inputs[0].type.with_shape(None)
    return tuple(map(TensorType.checked, types)) if isinstance(types, tuple) else (types.checked(),)
