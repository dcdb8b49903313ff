"""Which of the server's files a path that is typed into a widget may name.

Whoever has a notebook open can run any code, so there every path may. A Voilà page is for visitors, who may not.
"""

import os
from pathlib import Path, PureWindowsPath

from workbench.errors import InputError

MORE_FOLDERS = "WORKBENCH_FOLDERS"  # set by whoever starts the server; separated as in PATH


def is_public_page() -> bool:
    """Whether this kernel serves a Voilà page."""
    return "VOILA_PREHEAT" in os.environ  # Voilà sets it, to True or False, for every kernel that it starts


def typed_path(text: str) -> str:
    """`text`, if it may be used. A refusal does not tell whether the file exists."""
    if not is_public_page() or text.startswith("hf://"):
        return text
    folders = [Path.cwd(), *map(Path, filter(None, os.environ.get(MORE_FOLDERS, "").split(os.pathsep)))]
    is_on_a_server = PureWindowsPath(text).drive.startswith("\\\\")  # Windows would sign in there to resolve it
    if "\0" not in text and not text.startswith("~") and not is_on_a_server:
        path = Path(os.path.realpath(text))
        for folder in map(Path.resolve, folders):
            if path.is_relative_to(folder) and not any(part.startswith(".") for part in path.relative_to(folder).parts):
                return text
    raise InputError(f"this page reaches only the files in its own folder, and {text!r} is not among them. Upload it")
