"""Telling the hooks that are part of a model from those that only watch it.

An exporter would hand a watcher tensors without values, for it to keep or to fail on.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils import _pytree as pytree

from workbench.formats.pytorch.borrowing import borrowed
from workbench.formats.pytorch.calls import Call, results


def drop_watchers(module: Any, call: Call) -> None:
    """Take them off a borrowed module. They see one run.

    A hook that changes a tensor or an attribute stays. If the result depends on hooks, all stay: a feature extractor's
    look like watchers, since they only collect what its `forward` goes on to use.
    """
    tables = [table for part in module.modules() for table in (part._forward_pre_hooks, part._forward_hooks)]
    hooks = [(table, key, hook) for table in tables for key, hook in table.items()]
    if not hooks:
        return
    trial = call.resized(call.shapes)  # new values, so that what a hook kept from an earlier run is out of date
    active = set[int]()
    try:
        with borrowed(module):
            for table in tables:
                table.clear()
            without_hooks = results(trial.run(module))
        with borrowed(module):
            for table, key, hook in hooks:
                table[key] = _observed(hook, key, active)
            with_hooks = results(trial.run(module))
        torch.testing.assert_close(without_hooks, with_hooks, rtol=0, atol=0, equal_nan=True)
    except Exception:
        return
    for table, key, _ in hooks:
        if key not in active:
            table.pop(key, None)


def _observed(hook: Callable[..., Any], key: int, active: set[int]) -> Callable[..., Any]:
    """The hook, which now adds its key to `active` if it changes something."""

    def run(part: Any, *values: Any) -> Any:
        before = _state(part, values)
        result = hook(part, *values)
        if result is not None or _state(part, values) != before:
            active.add(key)
        return result

    return run


def _state(part: Any, values: Any) -> list[int]:
    """Changes when a tensor is written to, or when an attribute is set, as by weight normalisation."""
    tensors = [leaf for leaf in pytree.tree_leaves(values) if isinstance(leaf, torch.Tensor)]
    return [*(tensor._version for tensor in tensors if not tensor.is_inference()), *map(id, vars(part).values())]
