"""`workbench evaluate`: a model over a data set."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from workbench.cli.arguments import ModelName, Weights, load_model
from workbench.cli.pipeline import takes_pipeline_options
from workbench.cli.terminal import complain, say, section
from workbench.errors import InputError, UnsupportedError

MOST_PROBLEMS, MOST_MISTAKES = 20, 5


@takes_pipeline_options
def evaluate(
    name: ModelName,
    data: Annotated[
        str,
        typer.Argument(
            metavar="DATA", help="A folder, perhaps with a subfolder for each class; or a list or CSV of `image label`."
        ),
    ],
    truth: Annotated[
        str | None,
        typer.Argument(metavar="TRUTH", help="For a folder: masks or clean pictures, a list, or COCO annotations."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="A CSV with a row an image. If it exists, the run resumes."
        ),
    ] = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the report as .png or .svg.")] = None,
    against: Annotated[
        str | None, typer.Option(metavar="MODEL", help="A second model, with the same options: see where they differ.")
    ] = None,
    unlabelled: Annotated[bool, typer.Option("--unlabelled", help="Set the data's labels aside.")] = False,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler, whose workers see the same files.")
    ] = None,
    weights: Weights = None,
    **options: Any,
) -> None:
    """Run a model on every image of a data set, and print how good it is and where it fails."""
    from workbench.analysis import evaluation
    from workbench.vision.pipeline import Pipeline

    if unlabelled and truth is not None:
        raise InputError("--unlabelled and a TRUTH contradict each other; leave one out")
    if report is not None and report.suffix.lower() not in (".png", ".svg"):  # now, and not after hours of work
        raise InputError(f"cannot save a picture as {report.name!r}; end the name with .svg or .png")
    models = [load_model(name, weights), *([load_model(against)] if against else [])]
    pipelines = [Pipeline(model, **options) for model in models]
    with _connected(scheduler) as client:
        result = evaluation.evaluate(pipelines, data, False if unlabelled else truth, output=output, client=client)
    say(result.extent)
    for findings in result.findings:
        section(findings.title, findings.worded())
        worst = findings.worst(MOST_MISTAKES)
        section(findings.worst_title, [(each.image, f"{each.found}  {each.expected}") for each in worst], "")
    section("Not scored", [(row["image"], row["problem"]) for row in result.problems.rows[:MOST_PROBLEMS]])
    if len(result.problems) > MOST_PROBLEMS:
        say(f"  and {len(result.problems) - MOST_PROBLEMS:,} more; the column 'problem' of --output has them all")
    for note in result.notes:
        complain("note", note)
    if not result.figures and output is None:
        complain("note", "the data has no labels, so there are no figures; --output FILE.csv keeps the predictions")
    if report is not None:
        from workbench.widgets.show import show

        show(result).save(report)


@contextmanager
def _connected(scheduler: str | None) -> Iterator[Any]:
    if scheduler is None:
        yield None
        return
    try:
        from distributed import Client
    except ModuleNotFoundError as problem:
        raise UnsupportedError("--scheduler needs Dask: pip install 'nn-workbench[cluster]'") from problem
    try:
        client = Client(scheduler)
    except (OSError, ValueError) as problem:
        raise InputError(f"cannot reach a Dask scheduler at {scheduler!r}: {problem}") from problem
    with client:
        yield client
