"""A data set as the user has it: the names of its images, and what is known to be true of each.

`layouts` knows where data sets keep things, `folders` finds and pairs files, and each format has a reader.
"""

import os
from pathlib import Path

from workbench.analysis.evaluation.data import layouts
from workbench.analysis.evaluation.data.coco import read_coco_data
from workbench.analysis.evaluation.data.folders import images_in
from workbench.analysis.evaluation.data.lists import read_listed
from workbench.analysis.evaluation.data.types import Data, Images, Place
from workbench.analysis.evaluation.data.yolo import YAML_ENDINGS, read_description
from workbench.errors import InputError
from workbench.vision.folders import is_image

__all__ = ["Data", "Place", "find_data"]

_PAIRED_TASKS = ("segmentation", "image")  # whose truth is a second image


def find_data(data: Place, truth: Place | None = None, task: str | None = None) -> Data:
    """See `evaluate` for the forms that the two take.

    `task` chooses among the truths of a data set that has several. With none, a folder is just its images.
    """
    path = _existing(data, "data")
    if truth is None:
        if path.is_dir():
            return layouts.read_data_set(path, task) or layouts.by_subfolders(images_in(path))
        return _from_file(path, task)
    known = _existing(truth, "truth")
    if known.is_dir():
        return layouts.with_truth(images_in(path) if path.is_dir() else _images_of(_from_file(path, None)), known, task)
    if not path.is_dir():
        raise InputError(f"with a file as the truth, the data is the folder of the images, but {str(path)!r} is a file")
    if known.suffix.lower() == ".json":
        return read_coco_data(known, path)
    if known.suffix.lower() in YAML_ENDINGS:
        found = layouts.with_usual_truth(images_in(path), task, read_description(known))
        if found is None:
            raise InputError(f"there is no folder 'labels' or 'masks' to go with {str(path)!r}; name it as the truth")
        return found
    return _from_list(known, path, task)


def _from_file(file: Path, task: str | None) -> Data:
    if file.suffix.lower() in YAML_ENDINGS:
        return layouts.read_described(read_description(file), task)
    if file.suffix.lower() == ".json":
        return read_coco_data(file, layouts.coco_images(file))
    if layouts.is_image_set(file):
        return layouts.read_image_set(file, task)
    return _from_list(file, file.parent, task)


def _from_list(file: Path, folder: Path, task: str | None) -> Data:
    if is_image(file.name):
        raise InputError(f"{file.name!r} is one picture; name a folder of pictures, or a file that lists them")
    listed = read_listed(file, folder, task in _PAIRED_TASKS)
    if any(listed.labels.values()):
        return listed
    return layouts.with_usual_truth(_images_of(listed), task) or listed


def _images_of(data: Data) -> Images:
    return Images(data.folder, list(data.labels), data.notes)


def _existing(place: object, what: str) -> Path:
    if not isinstance(place, str | os.PathLike):
        hint = "; for a pair of folders, pass the second as truth=" * isinstance(place, tuple | list)
        raise InputError(f"{what} is the path of a folder or a file, not a {type(place).__name__}{hint}")
    path = Path(os.path.abspath(Path(place).expanduser()))  # noqa: PTH100 (a download cache's links must not be followed)
    if not path.exists():
        raise InputError(f"there is no folder or file {str(path)!r} for the {what}")
    return path
