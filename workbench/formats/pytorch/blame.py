"""From an exporter's exception, which can run to hundreds of lines, to the module at fault and one line of why."""

import re
import traceback
from collections.abc import Iterator
from typing import Any

import torch

_LONGEST_REASON = 240


def causes(problem: BaseException | None) -> Iterator[BaseException]:
    """The exception, and those that it was raised from."""
    while problem is not None:
        yield problem
        problem = problem.__cause__


def depends_on_values(problem: BaseException) -> bool:
    """Whether the export failed where Python asked for the values in a tensor, as an `if` does."""
    return any("DataDependent" in type(cause).__name__ for cause in causes(problem))


def describe(problem: BaseException, module: Any = None) -> str:
    """Such as "in 'head.pool' (Pool), at net.py:12: the reason"."""
    return ": ".join(filter(None, (place(problem, module), _reason(problem))))


def place(problem: BaseException, module: Any = None) -> str:
    """The innermost part of `module` that was running or being translated, or "" if there was none."""
    paths = {} if module is None else {id(part): path for path, part in module.named_modules()}
    found = ""
    for cause in causes(problem):
        for frame, line in traceback.walk_tb(cause.__traceback__):
            part = frame.f_locals.get("self")
            node = frame.f_locals.get("node")
            if id(part) in paths and frame.f_globals is not vars(torch.nn.modules.module):
                file = re.split(r"[\\/]", frame.f_code.co_filename)[-1]
                found = f"{_title(paths[id(part)], type(part).__name__)}, at {file}:{line}"
            elif isinstance(node, torch.fx.Node) and node.meta.get("nn_module_stack"):
                path, kind = list(node.meta["nn_module_stack"].values())[-1]
                found = _title(path, getattr(kind, "__name__", str(kind).rpartition(".")[2]))
    return found


def _title(path: str, kind: str) -> str:
    return f"in {path!r} ({kind})" if path else f"in {kind}"


def _reason(problem: BaseException) -> str:
    if depends_on_values(problem):
        return "its Python code depends on the values in a tensor"
    *_, root = causes(problem)
    lines = re.sub(r"\x1b\[[\d;]*m", "", str(root)).strip().splitlines() or [type(root).__name__]
    line = re.split(r" (?:Please feel free|Failure message)", lines[0])[0].rstrip(". ")
    return line if len(line) <= _LONGEST_REASON else line[:_LONGEST_REASON] + "..."
