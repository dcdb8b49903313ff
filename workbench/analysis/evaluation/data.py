"""A data set: the names of its images, and what is known to be true of each."""

import os
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Literal, TypeAlias

from workbench.analysis.evaluation.coco import read_annotations
from workbench.analysis.evaluation.lists import is_image, read_list
from workbench.errors import InputError
from workbench.wording import some

Place: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = Literal["subfolders", "list", "files", "annotations"]


@dataclass(frozen=True)
class Data:
    """`labels` maps each image's path within `folder` to its label, or to "".

    By `source`, a label is the name of a subfolder, a cell of a list, a file's path within `truth`, or an image's id in
    the annotations that `truth` names. A cell may be such a path too.
    """

    folder: Path
    labels: Mapping[str, str]
    source: Source
    truth: Path
    notes: tuple[str, ...] = ()


def find_data(data: Place, truth: Place | None = None) -> Data:
    """See `evaluate` for the forms that the two take."""
    path = _existing(data, "data")
    if truth is None:
        if not path.is_dir():
            return _listed(path.parent, path)
        names, notes = _images_in(path)
        return Data(path, {name: name.partition("/")[0] * ("/" in name) for name in names}, "subfolders", path, notes)
    known = _existing(truth, "truth")
    if not path.is_dir():
        raise InputError(f"with a truth, the data must be the folder of the images, but {str(path)!r} is a file")
    if known.is_dir():
        return _paired(path, known)
    if known.suffix.lower() == ".json":
        images = read_annotations(known)["images"]
        return Data(path, {image["file_name"]: str(image["id"]) for image in images}, "annotations", known)
    return _listed(path, known)


def _existing(place: object, what: str) -> Path:
    if not isinstance(place, str | os.PathLike):
        hint = "; for a pair of folders, pass the second as truth=" * isinstance(place, tuple | list)
        raise InputError(f"{what} is the path of a folder or a file, not a {type(place).__name__}{hint}")
    path = Path(os.path.abspath(Path(place).expanduser()))  # noqa: PTH100 (a download cache's links must not be followed)
    if not path.exists():
        raise InputError(f"there is no folder or file {str(path)!r} for the {what}")
    return path


def _listed(folder: Path, file: Path) -> Data:
    if is_image(file.name):
        raise InputError(f"{file.name!r} is one picture; name a folder of pictures, or a file that lists them")
    if file.suffix.lower() == ".json":
        raise InputError(
            f"for COCO annotations, name the folder of the images as the data and {file.name!r} as the truth"
        )
    labels, notes = read_list(file)
    return Data(folder, labels, "list", folder, tuple(notes))


def _images_in(folder: Path) -> tuple[list[str], tuple[str, ...]]:
    """Paths at any depth, in order, and notes on what was left out. Hidden files and folders are passed over."""
    images, others, notes = list[str](), list[str](), list[str]()

    def visit(here: Path, prefix: str, above: tuple[Path, ...]) -> None:
        try:
            entries = sorted((entry.name, entry.is_dir()) for entry in os.scandir(here))
        except OSError as problem:
            notes.append(f"the folder {str(here)!r} is left out: {problem.strerror}")
            return
        for name, is_folder in entries:
            if name.startswith(".") or name in ("__MACOSX", "@eaDir", "Thumbs.db", "desktop.ini"):
                continue
            if not is_folder:
                (images if is_image(name) else others).append(prefix + name)
            elif (real := (here / name).resolve()) not in above:  # a link may lead back up
                visit(here / name, f"{prefix}{name}/", (*above, real))

    visit(folder, "", (folder.resolve(),))
    if others:
        notes.append(f"left out, as not named like images: {some(others)}")
    if not images:
        raise InputError("; ".join([f"there are no images in {str(folder)!r}", *notes]))
    return images, tuple(notes)


def _paired(folder: Path, truth: Path) -> Data:
    """A file's partner has the same path, or the same but for the ending, or that and a suffix such as "_mask"."""
    (names, notes), (partners, _) = _images_in(folder), _images_in(truth)
    if truth != folder and truth.is_relative_to(folder):
        names = [name for name in names if not (folder / name).is_relative_to(truth)]
    stems, alike, suffixed = set(map(_stem, names)), defaultdict(list), defaultdict(list)
    for partner in partners:
        stem = _stem(partner)
        alike[stem].append(partner)
        if stem not in stems:
            suffixed[stem.rpartition("_")[0]].append(partner)
    labels = {}
    for name in names:
        found = alike.get(_stem(name)) or suffixed.get(_stem(name)) or [""]
        if found[1:] and name not in found:
            raise InputError(f"in {str(truth)!r}, any of {some(found)} might belong to {name!r}; keep one")
        labels[name] = name if name in found else found[0]
    if not any(labels.values()):
        raise InputError(f"no file in {str(truth)!r}, such as {partners[0]!r}, is named like an image: {some(names)}")
    return Data(folder, labels, "files", truth, notes)


def _stem(name: str) -> str:
    return str(PurePosixPath(name).with_suffix(""))
