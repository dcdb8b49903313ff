"""A lowering's signature says which inputs its operator takes, and a node is held to it before the lowering runs."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from workbench.errors import ModelError
from workbench.graph.graph import Value

F = TypeVar("F", bound=Callable[..., Any])

_COUNTS: dict[Callable[..., Any], tuple[int, ...]] = {}
_OWN_PARAMETERS = 2  # the builder and the attributes


def takes(*counts: int) -> Callable[[F], F]:
    """State how many inputs a node may have in all, where `*inputs` in its lowering's signature leaves that open."""

    def record(lowering: F) -> F:
        _COUNTS[lowering] = counts
        return lowering

    return record


@dataclass(frozen=True)
class Inputs:
    """What a function takes: its `named` parameters, and then any number for `rest`, if it has that."""

    named: tuple[inspect.Parameter, ...]
    rest: inspect.Parameter | None
    least: int

    @classmethod
    def of(cls, function: Callable[..., Any], skip: int = _OWN_PARAMETERS) -> "Inputs":
        """`skip` is the number of leading parameters that are not inputs."""
        parameters = inspect.signature(function).parameters.values()
        named = [each for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)][skip:]
        rest = next((each for each in parameters if each.kind is each.VAR_POSITIONAL), None)
        return cls(tuple(named), rest, sum(each.default is each.empty for each in named))

    def check_count(self, count: int) -> None:
        if count < self.least:
            raise ModelError(f"its input {count} ({self.named[count].name}) is missing")
        if self.rest is None and count > len(self.named):
            raise ModelError(f"it has {count} inputs, but takes at most {len(self.named)}")

    def check_present(self, inputs: Sequence[object]) -> None:
        """Only an input that is annotated as `Value | None` or `Any` may be absent."""
        for at, value in enumerate(inputs):
            if value is not None:
                continue
            parameter = self.named[at] if at < len(self.named) else self.rest
            if parameter is not None and parameter.annotation not in (Value | None, Any):
                raise ModelError(f"its input {at} ({parameter.name}) is missing")


_inputs_of = cache(Inputs.of)


def check_inputs(lowering: Callable[..., Any], inputs: Sequence[object]) -> None:
    """Raise `ModelError` unless `lowering`, which is one of ours, takes these inputs."""
    wanted = _inputs_of(lowering)
    wanted.check_count(len(inputs))
    if lowering in _COUNTS:
        if len(inputs) not in _COUNTS[lowering]:
            raise ModelError(f"it has {len(inputs)} inputs, but takes {' or '.join(map(str, _COUNTS[lowering]))}")
    elif not inputs and wanted.rest is not None and wanted.rest.annotation != Value | None:
        raise ModelError("it has no inputs")
    wanted.check_present(inputs)
