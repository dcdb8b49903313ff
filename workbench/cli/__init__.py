"""The `workbench` command. Each subcommand is one function in a file of its own.

Those files import the rest of the package inside their functions, so that `--help` does not wait for NumPy.
"""

import sys
from collections.abc import Sequence
from io import TextIOWrapper
from typing import Annotated

import typer

from workbench.cli import mindspore
from workbench.cli.bench import bench
from workbench.cli.check import check
from workbench.cli.convert import convert
from workbench.cli.evaluate import evaluate
from workbench.cli.info import info
from workbench.cli.lab import lab
from workbench.cli.quantize import quantize
from workbench.cli.report import report
from workbench.cli.run import run
from workbench.cli.terminal import complain, say
from workbench.cli.warm import warm
from workbench.errors import WorkbenchError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(lab)
app.command()(warm)
app.command()(info)
app.command()(run)
app.command()(bench)
app.command()(report)
app.command()(convert)
app.command()(quantize)
app.command()(evaluate)
app.command()(check)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        say(f"nn-workbench {version('nn-workbench')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """See, run and profile neural networks. To begin: `workbench lab`, or `workbench run sample:digit_classifier`."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit: with 0 if it worked, 1 after a `WorkbenchError`, and 2 if it was mistyped."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if isinstance(sys.stdout, TextIOWrapper):
        # On Windows a pipe or a file gets the local code page, which lacks most letters that a label may have.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if arguments[:1] == ["bench"] and mindspore.is_dialect(arguments):
            sys.exit(mindspore.main(arguments[1:]))
        app(arguments, prog_name="workbench")
    except WorkbenchError as problem:
        complain("error", str(problem))
        sys.exit(1)
