"""Saving a model from a widget, as a new ONNX file. See static/saving.js."""

import re
from itertools import count
from pathlib import Path

from workbench.errors import InputError
from workbench.widgets.reach import is_public_page


def free_file_name(model_name: str, ending: str) -> str | None:
    """A name that no file in the notebook's folder has; or None on a page for visitors, who may not save."""
    if is_public_page():
        return None
    stem = re.sub(r"[^\w.-]+", "_", model_name.rpartition("/")[2].removesuffix(".onnx"))[:80]
    names = (f"{stem}_{ending}{number if number > 1 else ''}.onnx" for number in count(1))
    return next(name for name in names if not Path(name).exists())


def new_file(typed: str) -> str:
    """The path that was typed, with its ending. A slip of the finger must not cost a file, so none is replaced."""
    if is_public_page():
        raise InputError("This page does not write files on its server.")
    path = typed.strip()
    if not path:
        raise InputError("Type a name for the file.")
    path += "" if path.lower().endswith(".onnx") else ".onnx"
    if Path(path).expanduser().exists():
        raise InputError(f"There is already a file {path!r}. Type another name.")
    return path
