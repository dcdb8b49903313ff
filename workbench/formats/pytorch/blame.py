"""From an exporter's exception, which can run to hundreds of lines, to the module at fault and one line of why."""

import re
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

_LONGEST_REASON = 240
_OF_MODULE = vars(torch.nn.modules.module)  # the globals of the methods that every module inherits


def causes(problem: BaseException | None) -> Iterator[BaseException]:
    """The exception, and those that it was raised from."""
    while problem is not None:
        yield problem
        problem = problem.__cause__


def depends_on_values(problem: BaseException) -> bool:
    """Whether the export failed where Python asked for the values in a tensor, as an `if` does."""
    return any("DataDependent" in type(cause).__name__ for cause in causes(problem))


@dataclass(frozen=True)
class Culprit:
    """A part of a module. `kind` is its class, and is "" if no part is known to be at fault."""

    path: str = ""
    kind: str = ""
    line: str = ""  # such as "net.py:12"

    def __str__(self) -> str:
        title = f"{self.path!r} ({self.kind})" if self.path else self.kind
        return f"in {title}" + (f", at {self.line}" if self.line else "") if self.kind else ""


def kind_of(module: Any) -> str:
    """The name of its class, or of the class that it was scripted from."""
    return str(module.original_name) if isinstance(module, torch.jit.ScriptModule) else type(module).__name__


def describe(problem: BaseException, module: Any = None) -> str:
    """Such as "in 'head.pool' (Pool), at net.py:12: the reason"."""
    return ": ".join(filter(None, (str(culprit(problem, module)), _reason(problem))))


def culprit(problem: BaseException, module: Any = None) -> Culprit:
    """The innermost part of `module` that was running or being translated."""
    paths = {} if module is None else {id(part): path for path, part in module.named_modules()}
    found = Culprit()
    for cause in causes(problem):
        for frame, line in traceback.walk_tb(cause.__traceback__):
            part = frame.f_locals.get(next(iter(frame.f_code.co_varnames), ""))  # a method's `self`
            node = frame.f_locals.get("node")
            if id(part) in paths and frame.f_code.co_name in dir(type(part)) and frame.f_globals is not _OF_MODULE:
                found = Culprit(paths[id(part)], kind_of(part), f"{Path(frame.f_code.co_filename).name}:{line}")
            elif isinstance(node, torch.fx.Node) and node.meta.get("nn_module_stack"):
                path, kind = list(node.meta["nn_module_stack"].values())[-1]
                found = Culprit(path, getattr(kind, "__name__", str(kind).rpartition(".")[2]))
    return found


def _reason(problem: BaseException) -> str:
    if depends_on_values(problem):
        return "its Python code depends on the values in a tensor"
    *_, root = causes(problem)
    lines = re.sub(r"\x1b\[[\d;]*m", "", str(root)).strip().splitlines() or [type(root).__name__]
    line = re.split(r" (?:Please feel free|Failure message)", lines[0])[0].rstrip(". ")
    return line if len(line) <= _LONGEST_REASON else line[:_LONGEST_REASON] + "..."
