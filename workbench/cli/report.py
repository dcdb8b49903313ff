"""`workbench report`: a model's graph, prediction and times, as one page to send."""

from pathlib import Path
from typing import Annotated, Any

import typer

from workbench.cli import tensors
from workbench.cli.arguments import ModelName, Shapes, Weights, load_model, load_picture
from workbench.cli.pipeline import COMPILING, takes_pipeline_options
from workbench.cli.terminal import complain, say
from workbench.errors import InputError
from workbench.wording import quantity, some

DEFAULT_OUTPUT = "report.html"


@takes_pipeline_options
def report(
    name: ModelName,
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="FILES", help="A picture or a tensor, by default a sample; then the page to write."),
    ] = None,
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="FILE", help=f"The page to write; by default, a new {DEFAULT_OUTPUT}."),
    ] = None,
    inputs: tensors.Inputs = None,
    file_layout: tensors.FileLayout = None,
    shapes: Shapes = None,
    weights: Weights = None,
    **options: Any,
) -> None:
    """Write a model's graph, prediction, timeline and tables as one HTML page, which needs no Python or network.

    The page holds the picture, and no weights, local paths or user name.
    """
    from workbench.widgets.pages.html import ENDINGS
    from workbench.widgets.report import check_target, write_report

    files = list(files or ())
    if output is None and files and Path(files[-1]).suffix.lower() in ENDINGS:
        output = files.pop()
    if len(files) > 1:
        raise InputError(f"a report takes one picture and then a name that ends in .html, not {some(files)}")
    if output is None and Path(DEFAULT_OUTPUT).exists():
        raise InputError(f"there is already a {DEFAULT_OUTPUT} here; name the page to write with --output")
    output = output or DEFAULT_OUTPUT
    check_target(output)
    tensor_files = tensors.tensor_files(files, inputs, shapes, file_layout, options)
    picture = load_picture(files[0]) if files and not tensor_files else None
    model = load_model(name, weights)
    given = tensors.read_feed(model, tensor_files, shapes, file_layout) if tensor_files else picture
    compiling = {option: options.pop(option) for option in COMPILING if option in options}
    if problem := write_report(model, given, output, compiling, options):
        complain("note", f"the page has no prediction: {problem}")
    say(f"Saved {output}, {quantity(Path(output).expanduser().stat().st_size, 'bytes')}")
