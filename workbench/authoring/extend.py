"""Operators and kernels of your own, and lowerings for the operators in a file that nn-workbench lacks.

A registration replaces any earlier one of the same name, so a notebook cell can be edited and run again. It applies to
the models that are loaded or built after it; a kernel, to the sessions that are compiled after it.
"""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import MISSING, dataclass, fields
from typing import TYPE_CHECKING, Any, TypeVar, overload

import numpy as np

from workbench import ops
from workbench.errors import InputError, LoweringError, ModelError, WorkbenchError, require
from workbench.formats import FORMATS, dialect_named
from workbench.formats.attributes import Attributes
from workbench.formats.lowering import L, Lowering
from workbench.formats.signatures import Inputs
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Op, Value
from workbench.tensors.types import TensorType
from workbench.uninterrupted import import_whole

if TYPE_CHECKING:
    from workbench.authoring import simd

__all__ = [
    "Op",
    "TensorType",
    "ops",
    "register_kernel",
    "register_lowering",
    "register_op",
    "simd",
    "unregister_kernel",
]

O = TypeVar("O", bound=type[Op])  # noqa: E741


def register_lowering(op_type: str, *, format: str = "onnx") -> Callable[[L], L]:
    """Make a function the translation of a file's operator into ours.

        @wb.extend.register_lowering("my.Square")
        def square(b, attrs, x):
            return b.add(wb.extend.ops.Mul(), x, x)

    It gets a builder, the node's attributes and its inputs, and returns a value for each output. An attribute that it
    neither reads nor passes to `attrs.ignore` makes the node unsupported. `op_type` is the operator's name as
    `model.source` shows it; in ONNX its domain comes first.
    """
    _check_names(op_type, format)

    def register(lowering: L) -> L:
        dialect_named(format).lowers(op_type)(_guarded(lowering, f"your lowering {_name_of(lowering)}"))
        return lowering

    return register


@overload
def register_op(op_class: O, /) -> O: ...
@overload
def register_op(op_type: str = "", /, *, format: str = "onnx") -> Callable[[O], O]: ...
def register_op(op_type: Any = "", /, *, format: str = "onnx") -> Any:
    """Make a subclass of `Op` an operator, which `Builder.op` and files can use and the `reference` backend runs.

        @wb.extend.register_op
        class Threshold(wb.extend.Op):
            level: float = 0.0

            def evaluate(self, x):
                return (x > self.level) * x

    Its annotated fields are its attributes, and `evaluate` is its meaning in NumPy. The result has the first input's
    dtype and shape unless the class has an `infer` that says otherwise. It answers to the name of the class, or to
    another as in `@register_op("my.Threshold", format="tflite")`.
    """

    def register(op_class: O) -> O:
        if not (isinstance(op_class, type) and issubclass(op_class, Op)) or op_class.evaluate is Op.evaluate:
            raise InputError(f"{op_class!r} must be a subclass of wb.extend.Op with an evaluate method")
        if "__dataclass_fields__" not in vars(op_class):
            dataclass(frozen=True)(op_class)
        if op_class.infer is Op.infer:
            op_class.infer = _like_first_input  # type: ignore[method-assign, assignment]
        name = op_type or op_class.__name__
        _check_names(name, format)
        dialect_named(format).lowers(name)(_guarded(_lowering_to(op_class), f"your operator {op_class.__name__}"))
        return op_class

    if isinstance(op_type, str):
        return register
    op_class = op_type
    op_type = ""
    return register(op_class)


def register_kernel(op: type[Op], *, when: Callable[..., bool] | None = None) -> Callable[[Callable[..., None]], Any]:
    """Make a function the `cpu` backend's kernel for an operator, and return it compiled by Numba.

        @wb.extend.register_kernel(wb.extend.ops.LeakyRelu, when=lambda op, x: x.rank == 1)
        def leak(x, out, alpha):
            for i in range(len(x)):
                out[i] = x[i] * alpha if x[i] < 0 else x[i]

    It gets the node's inputs and outputs as C-ordered arrays, then any attributes that it names. `when` sees the
    operator and its inputs' types, and chooses the nodes. `wb.extend.simd` gives it vector registers.
    """
    if not (isinstance(op, type) and issubclass(op, Op)):
        raise InputError("register_kernel needs an operator's class, as in @register_kernel(wb.extend.ops.MatMul)")
    return lambda function: _custom_kernels().register(op, function, when)


def unregister_kernel(op: type[Op]) -> None:
    """Give an operator back to the built-in kernels, in the sessions that are compiled from now on."""
    _custom_kernels().KERNELS.pop(op, None)


def __getattr__(name: str) -> Any:
    if name == "simd":  # on demand, as it brings in Numba
        return import_whole("workbench.authoring.simd")
    raise AttributeError(f"wb.extend has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


def _custom_kernels() -> Any:
    return import_whole("workbench.backends.cpu.custom")


def _check_names(op_type: str, format: str) -> None:
    if not isinstance(op_type, str) or not op_type:
        raise InputError("register_lowering needs the operator's name, as in @register_lowering('my.Square')")
    if format not in FORMATS or not _has_operators(format):
        choices = ", ".join(map(repr, filter(_has_operators, FORMATS)))
        raise InputError(f"there is no format {format!r} with operators of its own; choose from {choices}")


def _has_operators(format: str) -> bool:
    return hasattr(import_whole(f"workbench.formats.{format}"), "DIALECT")


def _name_of(function: Lowering) -> str:
    return getattr(function, "__name__", repr(function))


def _guarded(lowering: Lowering, title: str) -> Lowering:
    """A user's lowering, whose faults are reported as its own: not as the file's, and not as ours."""
    wanted = Inputs.of(lowering)

    def guarded(b: GraphBuilder, attrs: Attributes, *inputs: Value | None) -> Any:
        try:
            wanted.check_count(len(inputs))
        except ModelError as problem:
            raise ModelError(f"{problem}, by the signature of {title}") from None
        where = f"node {attrs.node.name!r} ({attrs.node.op_type})"
        try:
            results = lowering(b, attrs, *inputs)
        except (WorkbenchError, MemoryError):
            raise
        except Exception as problem:
            raise LoweringError(f"{title} failed on {where}: {problem!r}") from problem
        values = list(results) if isinstance(results, Iterable) else [results]
        if results is None or not all(isinstance(value, Value | None) for value in values):
            raise LoweringError(f"{title} gave {results!r:.60} for {where}; it must return what b.add gives")
        return values

    return guarded


def _like_first_input(op: Op, x: Value, *others: Value) -> TensorType:
    return TensorType(x.dtype, x.shape)


def _lowering_to(op_class: type[Op]) -> Lowering:
    def lowering(b: GraphBuilder, attrs: Attributes, *inputs: Value) -> tuple[Value, ...]:
        required = {item.name for item in fields(op_class) if item.default is item.default_factory is MISSING}
        given = (item.name for item in fields(op_class) if item.name in required or item.name in attrs)
        op = op_class(**{name: _hashable(attrs[name]) for name in given})
        require(all(x is not None for x in inputs), "an input is absent")
        try:
            inspect.signature(op.evaluate).bind(*inputs)
        except TypeError as problem:
            raise ModelError(f"{op.name}.evaluate cannot take {len(inputs)} inputs: {problem}") from problem
        return b.add_many(op, *inputs)

    return lowering


def _hashable(value: Any) -> Any:
    """Operators are compared and hashed, so lists and arrays reach them as tuples."""
    value = value.tolist() if isinstance(value, np.ndarray) else value
    return tuple(map(_hashable, value)) if isinstance(value, list | tuple) else value
