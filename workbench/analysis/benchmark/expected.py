"""The outputs that a model should give, from arrays, tensor files, or the text file of MindSpore Lite's benchmark."""

import math
from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from workbench.errors import InputError
from workbench.runtime.feeds import check_names
from workbench.tensors.files import ENDINGS, is_raw, read_tensor
from workbench.tensors.types import Array
from workbench.writing import FilePath

Expected: TypeAlias = ArrayLike | FilePath | Mapping[str, ArrayLike | FilePath]


def expected_arrays(expected: Expected, outputs: Mapping[str, Array]) -> dict[str, Array]:
    """By output name. A raw file takes the shape and dtype of its output; a lone file of another ending is text."""
    if isinstance(expected, str | PathLike) and Path(expected).suffix.lower() not in ENDINGS:
        expected = read_expected_text(expected)
    elif not isinstance(expected, Mapping):
        if len(outputs) != 1:
            raise InputError(f"say which output is expected; the model's are {', '.join(map(repr, outputs))}")
        expected = dict.fromkeys(outputs, expected)
    if not expected:
        raise InputError("no output is expected, so there is nothing to check")
    check_names(expected, outputs, "output")
    return {name: _array(expected[name], y) for name, y in outputs.items() if name in expected}


def read_expected_text(path: FilePath) -> dict[str, Array]:
    """Two lines for each output: its name, rank and sizes; then all its values. Blank lines do not count."""
    where = f"cannot read the expected outputs in {str(path)!r}"
    try:
        text = Path(path).expanduser().read_text(encoding="utf-8-sig")
    except OSError as problem:
        raise InputError(f"{where}: {problem.strerror}") from problem
    except UnicodeError as problem:
        raise InputError(f"{where}: it is not UTF-8 text; save it so, or use .npy or .bin for binary data") from problem
    lines = ((number, line.split()) for number, line in enumerate(text.split("\n"), 1) if line.strip())
    arrays: dict[str, Array] = {}
    try:
        for number, heading in lines:
            name, array = heading[0], _values(heading[0], _shape(heading, number), lines)
            if not np.array_equal(arrays.setdefault(name, array), array, equal_nan=True):
                raise ValueError(f"line {number} gives {name!r} again, with other values")
    except ValueError as problem:
        raise InputError(f"{where}: {problem}") from problem
    if not arrays:
        raise InputError(f"{where}: it is empty")
    return arrays


def _shape(heading: list[str], number: int) -> tuple[int, ...]:
    numbers = heading[1:]
    if not numbers or not all(map(str.isdecimal, numbers)) or int(numbers[0]) != len(numbers) - 1:
        found = " ".join(heading)[:40]
        raise ValueError(f"line {number} starts {found!r}, but should be a name, a rank and sizes: 'probs 2 1 4'")
    return tuple(map(int, numbers[1:]))


def _values(name: str, shape: tuple[int, ...], lines: Iterator[tuple[int, list[str]]]) -> Array:
    size = math.prod(shape)
    number, words = next(lines, (0, [])) if size else (0, [])
    try:
        values = np.array(words, np.float64)
    except ValueError as problem:
        raise ValueError(f"line {number} should be numbers with spaces between them ({problem!s:.80})") from problem
    if len(values) != size:
        found = f"line {number} has {len(values)}" if number else "the file ends first"
        raise ValueError(f"{name!r} of shape {list(shape)} needs {size} values on one line, but {found}")
    return values.reshape(shape)


def _array(given: ArrayLike | FilePath, output: Array) -> Array:
    if not isinstance(given, str | PathLike):
        return np.asarray(given)
    return read_tensor(given, output.shape, output.dtype) if is_raw(given) else read_tensor(given)
