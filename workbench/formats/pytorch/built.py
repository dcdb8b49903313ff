"""A module that a library has built from a checkpoint, with what is needed to export it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from workbench.formats.pytorch.calls import Shapes
from workbench.graph.metadata import ImageHints


@dataclass(frozen=True)
class Built:
    """Most fields are arguments of `export`. `task` and `image`, if given, replace what the module says of itself."""

    name: str
    module: Any
    example: dict[str, Any]
    task: str = ""
    choose_outputs: Callable[[list[str]], list[str]] = list
    other_shapes: Sequence[Shapes] = ()
    image: ImageHints | None = None
