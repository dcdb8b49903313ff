"""`workbench lab`: the user's own copy of the notebooks, open in JupyterLab."""

import os
from pathlib import Path
from typing import Annotated

import typer

from workbench.cli.terminal import say
from workbench.cli.warm import warming_in_background
from workbench.errors import InputError
from workbench.writing import write_file

TOUR = "01-tour.ipynb"


def lab(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="FOLDER",
            help="Where your notebooks are kept: by default `workbench-notebooks`, in the current folder. Options "
            "after `--`, such as `--port=8900` or `--no-browser`, go to JupyterLab.",
        ),
    ] = None,
    copy_only: Annotated[bool, typer.Option("--copy-only", help="Do not start JupyterLab.")] = False,
) -> None:
    """Copy the notebooks to a folder of yours and open the tour. Files that are already there are left alone."""
    options = list(arguments or ())
    named = options.pop(0) if options and not options[0].startswith("-") else "workbench-notebooks"
    folder = Path(named).absolute()
    copied, kept = _copy_notebooks(folder)
    for verb, names in (("Copied", copied), ("Kept your", kept)):
        if names:
            say(f"{verb} {', '.join(names)} in {folder}")
    if not copy_only:
        _open_tour(folder, options)


def _originals() -> Path:
    """A wheel has the notebooks inside the package, and a checkout has them beside it."""
    package = Path(__file__).parents[1]
    return package / "notebooks" if (package / "notebooks").is_dir() else package.parent / "notebooks"


def _copy_notebooks(folder: Path) -> tuple[list[str], list[str]]:
    """The names of those that were copied, and of those that were already there."""
    copied = list[str]()
    kept = list[str]()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for original in sorted(_originals().glob("*.ipynb")):
            if os.path.lexists(folder / original.name):
                kept.append(original.name)
            else:
                write_file(folder / original.name, original.read_bytes())
                copied.append(original.name)
    except OSError as problem:
        cause = "it is a file" if folder.is_file() else problem.strerror
        raise InputError(f"cannot put the notebooks in {str(folder)!r}: {cause}; name another folder") from problem
    return copied, kept


def _open_tour(folder: Path, options: list[str]) -> None:
    from jupyterlab.labapp import LabApp

    if hasattr(os, "geteuid") and os.geteuid() == 0:  # as in most containers, where Jupyter would refuse to start
        options = ["--allow-root", *options]
    on_the_tour = [f"--ServerApp.root_dir={folder}", f"--LabApp.default_url=/lab/tree/{TOUR}"]
    with warming_in_background():
        LabApp.launch_instance([*on_the_tour, *options])  # type: ignore[no-untyped-call]
