"""What the readers of settings share: finding a file beside a model, and judging whether it is that model's."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import yaml

from workbench.errors import ModelError
from workbench.graph.source import SourceGraph
from workbench.tensors.types import Shape


@contextmanager
def reading(name: str, advice: str = "mend it, or move it away to load the model without it") -> Iterator[None]:
    """Around the reading of a file of settings, whose entries may be anything at all."""
    try:
        yield
    except yaml.YAMLError as problem:
        raise ModelError(f"{name!r} is not valid YAML ({' '.join(str(problem).split())}); {advice}") from problem
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as problem:
        cause = f"is damaged, or has a setting that is missing or of the wrong kind ({problem})"
        raise ModelError(f"{name!r} {cause}; {advice}") from problem


def picture_shape(source: SourceGraph) -> Shape | None:
    """That of the first input with four axes, if there is one."""
    shapes = (source.tensors[name].type.shape for name in source.inputs if name in source.tensors)
    return next((shape for shape in shapes if shape is not None and len(shape) == 4), None)


def output_shapes(source: SourceGraph) -> list[Shape]:
    """Those that the file declares."""
    return [source.tensors[name].type.shape or () for name in source.outputs if name in source.tensors]


def times(numbers: Any, factor: float) -> tuple[float, ...]:
    """One number or several, each multiplied."""
    return tuple(round(float(number) * factor, 9) for number in np.ravel(numbers))


def is_on(setting: Any) -> bool:
    """For a flag that may be JSON's, Python's, or YAML's as text."""
    return str(setting).lower() in ("true", "yes", "1")
