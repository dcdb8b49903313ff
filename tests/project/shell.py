"""Runs one line of a page's shell block."""

import io
import re
import shlex
import subprocess
import tomllib
from contextlib import nullcontext, redirect_stdout
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

from workbench.cli import main

ROOT = Path(__file__).parents[2]
IN_THE_ENVIRONMENT = re.compile(r"^\.venv(/bin/|\\Scripts\\)")  # as sh and PowerShell write it


def shell(line, shown=()):
    """Our own commands really run, and must print the lines that are `shown`, up to any "...".

    Installing, building and benchmarks take minutes, so of those it is only checked that what they name exists.
    """
    match shlex.split(IN_THE_ENVIRONMENT.sub("", line), comments=True):
        case ["workbench", *arguments]:
            printed = _workbench(arguments)
            for words in (" ".join(each.partition("...")[0].split()) for each in shown):
                assert words in " ".join(printed.split()), f"{words!r} is not in:\n{printed}"
        case ["make", *arguments]:
            subprocess.run(["make", "--dry-run", *arguments], cwd=ROOT, check=True, stdout=subprocess.DEVNULL)
        case ["pip", "install", requirement] | ["pip", "install", "-e", requirement]:
            project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
            name, *extras = re.findall(r"[^\[\],]+", requirement)
            assert name in (".", project["name"]) and set(extras) <= set(project["optional-dependencies"]), line
        case ["pytest", *arguments]:
            assert all((ROOT / path).exists() for path in arguments if path.startswith("tests")), line
        case ["python" | "python3" | "py", "-m", module, *_]:
            assert find_spec(module), line
        case words:
            assert not words, f"there is no way to run {line!r}"


def _workbench(arguments):
    no_server = patch("jupyterlab.labapp.LabApp.launch_instance") if arguments[0] == "lab" else nullcontext()
    with no_server, redirect_stdout(io.StringIO()) as printed:
        try:
            main(arguments)
        except SystemExit as end:
            assert not end.code, printed.getvalue()
    return printed.getvalue()
