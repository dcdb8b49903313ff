"""The ways in which a user may name some pictures."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

from workbench.analysis.evaluation.data import find_data
from workbench.vision.folders import is_image
from workbench.vision.frames.sources import is_one_picture, is_video


def pictures_in(given: Any) -> Iterable[Any]:
    """Those of a folder, a file that lists them, a stack in one array or any iterable; or one picture or video."""
    if isinstance(given, str | PathLike):
        path = Path(given)
        if not path.is_dir() and (is_image(path.name) or is_video(path)):
            return [given]
        found = find_data(given)
        return [found.folder / name for name in found.labels]
    return [given] if is_one_picture(given) else given
