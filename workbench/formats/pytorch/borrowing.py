"""Using the user's module, and giving it back as it was.

A deep copy would be simpler, but it doubles the memory, and many modules cannot be copied.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from copy import copy
from typing import Any

import torch
from torch.utils import _pytree as pytree

from workbench.errors import InputError
from workbench.formats.pytorch.calls import Call


@contextmanager
def borrowed(module: Any) -> Iterator[None]:
    """In this block the module is in evaluation mode. Its attributes, hooks and buffers are then put back."""
    for name, tensor in (*module.named_parameters(), *module.named_buffers()):
        if torch.nn.parameter.is_lazy(tensor) or tensor.is_meta:
            advice = "load its weights first" if tensor.is_meta else "run the module once first"
            raise InputError(f"the module's {name!r} has no values yet; {advice}")
    with ExitStack() as undo:
        undo.callback(torch.set_rng_state, torch.get_rng_state())
        for buffer in module.buffers():
            undo.callback(_restore_buffer, buffer, buffer.clone())
        for part in module.modules():
            _keep_attributes(part, undo)
            undo.callback(setattr, part, "training", part.training)  # a scripted module keeps it elsewhere
            part.training = False  # `eval()` may be overridden to do more, such as merging weights
        yield


def run_and_drop_watchers(module: Any, call: Call) -> Any:
    """Run a borrowed module, and take off the hooks that only watched. Returns the module's result.

    An exporter would hand such hooks tensors without values, for them to keep or to fail on. A hook that changes
    something is part of the model, and stays.
    """
    tables = [table for part in module.modules() for table in (part._forward_pre_hooks, part._forward_hooks)]
    hooks = [(table, key, hook) for table in tables for key, hook in table.items()]
    active = set[int]()

    def observed(key: int, hook: Callable[..., Any]) -> Callable[..., Any]:
        def run(part: Any, *values: Any) -> Any:
            before = _state(part, values)
            result = hook(part, *values)
            if result is not None or _state(part, values) != before:
                active.add(key)
            return result

        return run

    for table, key, hook in hooks:
        table[key] = observed(key, hook)
    output = call.run(module)
    for table, key, hook in hooks:
        if key in active and key in table:
            table[key] = hook
        else:
            table.pop(key, None)
    return output


def _state(part: Any, values: Any) -> list[int]:
    """Changes when a tensor is written to, or when an attribute is set, as by weight normalisation."""
    tensors = [leaf for leaf in pytree.tree_leaves(values) if isinstance(leaf, torch.Tensor)]
    return [*(tensor._version for tensor in tensors if not tensor.is_inference()), *map(id, vars(part).values())]


def _keep_attributes(part: Any, undo: ExitStack) -> None:
    """Containers are refilled and not replaced, since the handles of hooks refer to them."""
    for container in (vars(part), *vars(part).values()):
        if isinstance(container, dict | set | list) and type(container).__module__ in ("builtins", "collections"):
            undo.callback(_refill, container, copy(container))


def _refill(container: Any, contents: Any) -> None:
    container.clear()
    if isinstance(container, list):
        container.extend(contents)
    else:
        container.update(contents)


def _restore_buffer(buffer: Any, values: Any) -> None:
    if buffer.layout == torch.strided and not torch.equal(buffer, values):
        buffer.data = values
