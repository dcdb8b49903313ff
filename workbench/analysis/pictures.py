"""The ways in which a user may name some pictures."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from workbench.analysis.evaluation.data import find_data
from workbench.analysis.evaluation.data.folders import is_image


def pictures_in(given: Any) -> Iterable[Any]:
    """Those of a folder, a file that lists them, a stack in one array or any iterable; or one picture alone."""
    if isinstance(given, str | PathLike):
        if is_image(Path(given).name) and not Path(given).is_dir():
            return [given]
        found = find_data(given)
        return [found.folder / name for name in found.labels]
    if isinstance(given, np.ndarray):
        is_stack = given.ndim == 4 or (given.ndim == 3 and given.shape[-1] > 4)
        return given if is_stack else [given]
    is_one = isinstance(given, bytes | bytearray | Mapping) or hasattr(given, "read") or not isinstance(given, Iterable)
    return [given] if is_one else given
