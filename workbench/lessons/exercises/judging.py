"""What the judges share."""

import ast
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import wraps
from textwrap import dedent
from typing import Any, TypeAlias

import numpy as np

from workbench.tensors.types import Array

Function: TypeAlias = Callable[..., Any]
Slips: TypeAlias = Mapping[str, Any]  # by its hint, the value that each likely mistake would give

JUDGES: dict[str, Callable[..., str]] = {}


def judge(function: Callable[..., str]) -> Callable[..., str]:
    """Make `output_size` the judge of the exercise "output size". An answer typed as `Function` must be callable."""
    wants_function = next(iter(inspect.signature(function).parameters.values())).annotation is Function

    @wraps(function)
    def checked(answer: Any, **given: Any) -> str:
        if wants_function and not callable(answer):
            raise AssertionError(f"Give check the function itself, with no brackets. It got {kind_of(answer)}.")
        return function(answer, **given)

    JUDGES[function.__name__.replace("_", " ")] = checked
    return function


def expect(condition: object, hint: str) -> None:
    """An assertion that `python -O` cannot take out."""
    if not condition:
        raise AssertionError(hint)


@contextmanager
def noting(note: str) -> Iterator[None]:
    """If the answer raises an error in this block, the verdict ends with `note`."""
    try:
        yield
    except Exception as problem:
        problem.add_note(note)
        raise


def kind_of(value: object) -> str:
    """Such as "a list", for a hint."""
    if isinstance(value, np.ndarray):
        return f"an array of shape {value.shape}"
    if isinstance(value, str):
        return "a text"
    if isinstance(value, int | float | np.number):
        return "one number"
    name = type(value).__name__
    return "None" if value is None else f"{'an' if name[0] in 'AEIOUaeiou' else 'a'} {name}"


def numbers(value: Any, shape: tuple[int, ...] = (), shapes: Mapping[Any, str] | None = None) -> Array:
    """An answer as an array of that shape. `shapes` has a hint for each likely wrong one."""
    expect(value is not None, "That gave None. Is a `return` missing?")
    wanted = f"The answer should be {f'an array of shape {shape}' if shape else 'one number'}"
    try:
        array = np.asarray(value)
    except ValueError:
        raise AssertionError(f"{wanted}, and the parts of yours differ in length.") from None
    expect(
        array.dtype.kind in "biuf", f"{wanted}, and yours is {kind_of(value)}{' of other things' * bool(array.ndim)}."
    )
    hint = (shapes or {}).get(array.shape, "")
    expect(array.shape == shape, f"{wanted}, and yours is {kind_of(array if array.ndim else 0)}. {hint}".strip())
    return array


def pair(value: Any, parts: str) -> tuple[Any, Any]:
    """An answer that is a tuple, a list or an array of two `parts`."""
    is_sequence = isinstance(value, tuple | list) or (isinstance(value, np.ndarray) and value.ndim)
    found = f"{len(value)} things" if is_sequence and not isinstance(value, np.ndarray) else kind_of(value)
    expect(is_sequence and len(value) == 2, f"Return two things: {parts}. Yours returned {found}.")
    return value[0], value[1]


def close(mine: Array, truth: Any, tolerance: float = 1e-4) -> bool:
    """Within a fraction of the largest true value."""
    return bool(np.abs(mine.astype(float) - truth).max() <= tolerance * np.abs(truth).max())


def slip(mine: Array, slips: Slips, tolerance: float = 1e-4) -> str:
    """The hint for the first mistake that gives just these numbers, or ""."""
    fitting = (hint for hint, value in slips.items() if np.shape(value) == mine.shape and close(mine, value, tolerance))
    return next(fitting, "")


def expect_close(mine: Array, truth: Any, finding: str, slips: Slips, tolerance: float = 1e-4) -> None:
    """If `mine` is off, the hint is the `finding`, and then the mistake if it is a known one."""
    expect(close(mine, truth, tolerance), f"{finding} {slip(mine, slips, tolerance)}".strip())


def syntax_of(function: object) -> ast.AST:
    """A function's source as a tree, which is empty if the source cannot be had."""
    try:
        return ast.parse(dedent(inspect.getsource(function)))  # type: ignore[arg-type]
    except (OSError, TypeError, SyntaxError):
        return ast.Module([], [])


def noise(*shape: int, seed: int = 0) -> Array:
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)
