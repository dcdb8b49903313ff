"""Kernels that users register. They take arrays, and Python calls them between runs of the native loop."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.backends.base import Step, precision_of
from workbench.backends.cpu.operators.builder import CpuStepBuilder
from workbench.backends.memory import Frame, View, is_placeable
from workbench.backends.movement import in_order
from workbench.errors import InputError
from workbench.graph.graph import Node, Op
from workbench.tensors.types import Array
from workbench.uninterrupted import import_whole, uninterrupted


@dataclass(frozen=True)
class CustomKernel:
    """`compiled` is a Numba dispatcher. It takes a node's inputs, its outputs, and any of its attributes by name."""

    compiled: Any
    when: Callable[..., bool] | None

    def takes(self, node: Node) -> bool:
        return all(map(is_placeable, (*node.inputs, *node.outputs))) and (
            self.when is None or bool(self.when(node.op, *(x.type for x in node.inputs)))
        )

    def emit(self, builder: CpuStepBuilder, node: Node) -> None:
        reads = tuple(in_order(builder, builder.memory[x], None, [node]) for x in node.inputs)
        writes = tuple(builder.memory.place(y) for y in node.outputs)
        call = _Call(self.compiled, node, reads, writes, self._attributes(node))
        call.compile()
        builder.steps.append(Step("cpu", call.name, reads, writes, precision_of([node]), work=call).credit([node]))

    def _attributes(self, node: Node) -> list[Any]:
        names = list(inspect.signature(self.compiled.py_func).parameters)
        arrays = len(node.inputs + node.outputs)
        known = node.op.attributes
        if len(names) < arrays or not known.keys() >= set(names[arrays:]):
            raise InputError(
                f"kernel {self.compiled.__name__}({', '.join(names)}) does not fit {node.origin[0]!r}: it must take "
                f"{len(node.inputs)} input and {len(node.outputs)} output arrays, then any of the attributes "
                f"{list(known)}. To leave some nodes out, register it with when="
            )
        return [known[name] for name in names[arrays:]]


KERNELS: dict[type[Op], CustomKernel] = {}


def register(op: type[Op], function: Any, when: Callable[..., bool] | None) -> Any:
    numba = import_whole("numba")
    if not numba.extending.is_jitted(function):
        function = numba.njit(function, nogil=True, boundscheck=True, error_model="numpy")
    KERNELS[op] = CustomKernel(function, when)
    return function


@dataclass(frozen=True)
class _Call:
    compiled: Any
    node: Node
    reads: Sequence[View]
    writes: Sequence[View]
    attributes: Sequence[Any]

    @property
    def name(self) -> str:
        return str(self.compiled.__name__)

    def compile(self) -> None:
        """Now, so that a mistake shows when the model is compiled, and a profile does not count the wait."""
        numba = import_whole("numba")
        try:
            arguments = self._arguments(lambda view: np.empty((0,) * len(view.shape), view.dtype))
            uninterrupted(lambda: self.compiled.compile(tuple(map(numba.typeof, arguments))))
        except (numba.NumbaError, ValueError, RuntimeError) as problem:
            raise InputError(f"kernel {self.name} does not compile for {self.node.origin[0]!r}: {problem}") from problem

    def __call__(self, frame: Frame) -> None:
        try:
            self.compiled(*self._arguments(frame.array))
        except Exception as problem:
            raise InputError(f"kernel {self.name} failed on node {self.node.origin[0]!r}: {problem}") from problem

    def _arguments(self, array_of: Callable[[View], Array]) -> list[Any]:
        inputs = [array_of(view) for view in self.reads]
        for x in inputs:
            x.flags.writeable = False  # they may be the caller's arrays, or weights
        return [*inputs, *map(array_of, self.writes), *self.attributes]
