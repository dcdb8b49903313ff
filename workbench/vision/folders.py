"""The files of a folder, without the clutter that operating systems leave there."""

import os
import re
from pathlib import Path

from workbench.vision.images import picture_endings

_CLUTTER = ("__MACOSX", "@eaDir", "Thumbs.db", "desktop.ini")


def expanded(path: str | os.PathLike[str]) -> Path:
    """With "~" as the home folder. `Path.expanduser` would raise for a file that is named like "~draft.png"."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def is_image(name: str) -> bool:
    """Whether a file is named like a picture."""
    stem, dot, ending = name.rpartition(".")
    return bool(stem) and dot + ending.lower() in picture_endings()


def files_in(folder: Path) -> tuple[list[str], list[str]]:
    """Paths at any depth, in order, and notes on folders that cannot be read. Hidden files are passed over."""
    files: list[str] = []
    notes: list[str] = []

    def visit(here: Path, prefix: str, above: tuple[Path, ...]) -> None:
        try:
            entries = sorted((entry.name, entry.is_dir()) for entry in os.scandir(here))
        except OSError as problem:
            notes.append(f"the folder {prefix or here.name!r} is left out: {problem.strerror}")
            return
        for name, is_folder in entries:
            if name.startswith(".") or name in _CLUTTER:
                continue
            if not is_folder:
                files.append(prefix + name)
            elif (real := (here / name).resolve()) not in above:  # a link may lead back up
                visit(here / name, f"{prefix}{name}/", (*above, real))

    visit(folder, "", (folder.resolve(),))
    return files, notes


def natural_order(name: str) -> list[list[str | int]]:
    """A key that sorts paths as a file manager does: "2.jpg" comes before "10.jpg", and case does not count."""
    parts = (re.split(r"(\d+)", part) for part in name.casefold().split("/"))
    return [[int(piece) if piece.isdecimal() else piece for piece in pieces] for pieces in parts]
