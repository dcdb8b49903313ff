"""A call of a module: its arguments, and the tensors in its result, each with a name."""

import dataclasses
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import torch
from torch.utils import _pytree as pytree

from workbench.errors import InputError
from workbench.graph.source import unique_names

Shapes: TypeAlias = tuple[tuple[int, ...], ...]  # one for each tensor of a call


@dataclass(frozen=True)
class Call:
    """The arguments of a module. They may hold tensors at any depth, and other values, which are constants."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @classmethod
    def of(cls, module: Any, example: Any) -> "Call":
        """A tuple is the arguments, a mapping is the keyword arguments, and anything else is the one argument.

        Arrays and tensors are copied to the module's device. Floating-point ones take the type of its weights.
        """
        weights = chain(module.parameters(), module.buffers())
        weight = next((tensor for tensor in weights if tensor.is_floating_point()), None)
        if isinstance(example, Mapping):
            example = dict(example)  # what a processor of transformers gives is not a dict
        values = pytree.tree_map(lambda value: _as_tensor(value, weight), example)
        if isinstance(values, dict) and not _takes_one_dict(module, values):
            call = cls((), values)
        else:
            call = cls(tuple(values) if isinstance(values, tuple) else (values,), {})
        if not call.tensors:
            raise InputError(
                f"example must be a tensor or an array, or a tuple or a dict of them, not {type(example).__name__}"
                + ("; for a shape, pass torch.zeros(shape)" if isinstance(example, tuple | list) else "")
            )
        return call

    @property
    def tensors(self) -> list[Any]:
        return [leaf for leaf in pytree.tree_leaves((self.args, self.kwargs)) if isinstance(leaf, torch.Tensor)]

    @property
    def shapes(self) -> Shapes:
        return tuple(tuple(tensor.shape) for tensor in self.tensors)

    def resized(self, shapes: Shapes) -> "Call":
        """A like call with other shapes. Its values repeat this one's, with noise so that no two rows are the same."""
        remaining = iter(shapes)
        return self.map(lambda tensor: _resized(tensor, next(remaining)))

    def map(self, change: Callable[[Any], Any]) -> "Call":
        """The same call, with each tensor changed. They are visited in the order of `tensors`."""
        return Call(*pytree.tree_map_only(torch.Tensor, change, (self.args, self.kwargs)))

    def run(self, module: Any) -> Any:
        """The module gets copies, since it may write to its input."""
        call = self.map(torch.clone)
        with torch.no_grad():
            return module(*call.args, **call.kwargs)

    def names(self, module: Any) -> list[str]:
        """A name for each of `tensors`, after the parameters of the module's `forward`."""
        positional = [each.name for each in _parameters(module) if each.kind <= each.POSITIONAL_OR_KEYWORD]
        positional += ["input"] * len(self.args)
        arguments = [*zip(positional, self.args, strict=False), *self.kwargs.items()]
        return unique_names(name for argument, value in arguments for name, _ in _named_tensors(value, argument))


def results(output: Any) -> dict[str, Any]:
    """The tensors in what a module returns, named after their keys or fields. The rest are `output`, `output_0`, ..."""
    found = [
        (f"output_{name}".rstrip("_") if not name[:1].isalpha() else name, tensor)
        for name, tensor in _named_tensors(output, "")
    ]
    names = ["output"] if [name for name, _ in found] == ["output_0"] else unique_names(name for name, _ in found)
    return {name: tensor for name, (_, tensor) in zip(names, found, strict=True)}


def _named_tensors(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, torch.Tensor):
        yield name, value
    else:
        for key, part in _parts(value):
            yield from _named_tensors(part, f"{name}_{key}" if name else str(key))


def _parts(value: Any) -> Sequence[tuple[Any, Any]]:
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, tuple | list):
        return list(zip(getattr(value, "_fields", range(len(value))), value, strict=True))
    if dataclasses.is_dataclass(value):
        return [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    return []


def _parameters(module: Any) -> list[inspect.Parameter]:
    if isinstance(module, torch.jit.ScriptModule):
        names = [argument.name for argument in module.forward.schema.arguments[1:]]
        return [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names]
    return list(inspect.signature(module.forward).parameters.values())


def _takes_one_dict(module: Any, example: Mapping[Any, Any]) -> bool:
    """As in `forward(self, batch)`, which no key of the example names."""
    parameters = _parameters(module)
    required = [each for each in parameters if each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD]
    return len(required) == 1 and len(example) > 0 and not any(each.name in example for each in parameters)


def _as_tensor(value: Any, weight: Any) -> Any:
    if isinstance(value, np.ndarray):
        value = torch.from_numpy(np.array(value, np.float32 if value.dtype == np.float64 and weight is None else None))
    if not isinstance(value, torch.Tensor):
        return value
    if weight is not None:
        value = value.to(weight.device, weight.dtype if value.is_floating_point() else value.dtype)
    return value.detach().clone(memory_format=torch.contiguous_format)


def _resized(tensor: Any, shape: tuple[int, ...]) -> Any:
    for axis, size in enumerate(shape):
        tensor = tensor.index_select(axis, torch.arange(size, device=tensor.device) % tensor.shape[axis])
    return tensor + torch.rand_like(tensor) / 8 if tensor.is_floating_point() else tensor
