"""Using the user's module, and giving it back as it was.

A deep copy would be simpler, but it doubles the memory, and many modules cannot be copied.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import copy
from typing import Any

import torch

from workbench.errors import InputError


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
