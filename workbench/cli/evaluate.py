"""`workbench evaluate`: a model over a data set."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from workbench.cli.arguments import ModelName, Weights, load_model
from workbench.cli.pipeline import takes_pipeline_options
from workbench.cli.terminal import complain, say, section
from workbench.errors import InputError, UnsupportedError

if TYPE_CHECKING:
    from workbench.analysis.evaluation import Evaluation

MOST_PROBLEMS = 20
MOST_MISTAKES = 5

Numbering = Annotated[
    str | None,
    typer.Option(
        metavar="HOW",
        help="How the data numbers its classes: from-0, from-1, no-background, alphabetical, as-listed or "
        "cityscapes. Or pairs such as 11=void,tv=monitor.",
    ),
]
Orientation = Annotated[
    str | None,
    typer.Option(metavar="HOW", help="Where EXIF turns an image: was the truth drawn upright, or as stored?"),
]


@takes_pipeline_options
def evaluate(
    name: ModelName,
    data: Annotated[
        str,
        typer.Argument(
            metavar="DATA",
            help="A folder of images or a whole data set; a list or CSV of `image label`; or a data.yaml.",
        ),
    ],
    truth: Annotated[
        str | None,
        typer.Argument(metavar="TRUTH", help="For a folder: masks, clean pictures or boxes; a list; or a COCO file."),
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
    numbering: Numbering = None,
    orientation: Orientation = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON, and nothing else.")] = False,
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
        settled: dict[str, Any] = {"numbering": parse_numbering(numbering), "orientation": orientation}
        known: Any = False if unlabelled else truth
        result = evaluation.evaluate(pipelines, data, known, output=output, client=client, **settled)
    if as_json:
        say(json.dumps(_summary(result), indent=2, allow_nan=False))
    else:
        _print(result)
    for note in result.notes:
        complain("note", note)
    if report is not None:
        from workbench.widgets.show import show

        show(result).save(report)
    if len(result.problems) == result.images:
        raise InputError(f"no image could be scored. The first: {result.problems.rows[0]['problem']}")
    if not result.figures and output is None:
        complain("note", "figures need labels or a second model (--against); --output FILE.csv keeps the predictions")


def parse_numbering(text: str | None) -> str | dict[str, int | str | None] | None:
    if text is None or "=" not in text:
        return text
    classes: dict[str, int | str | None] = {}
    for pair in text.split(","):
        label, equals, meant = map(str.strip, pair.partition("="))
        if not equals:
            raise InputError(f"--numbering takes pairs such as 11=void,tv=monitor, but has {pair!r}")
        classes[label] = None if meant == "void" else int(meant) if meant.isdecimal() else meant
    return classes


def _print(result: "Evaluation") -> None:
    say(result.extent)
    for findings in result.findings:
        section(findings.title, findings.worded())
        worst = findings.worst(MOST_MISTAKES)
        section(findings.worst_title, [(each.image, f"{each.found}  {each.expected}") for each in worst], "")
    section("Not scored", [(row["image"], row["problem"]) for row in result.problems.rows[:MOST_PROBLEMS]])
    if len(result.problems) > MOST_PROBLEMS:
        say(f"  and {len(result.problems) - MOST_PROBLEMS:,} more; the column 'problem' of --output has them all")


def _summary(result: "Evaluation") -> dict[str, Any]:
    """JSON has no number for the PSNR of equal pictures, so that is the text "Infinity"."""
    classes = result.classes
    return {
        "task": result.task,
        "models": [pipeline.model.name for pipeline in result.pipelines],
        "images": result.images,
        "figures": {name: "Infinity" if value == math.inf else value for name, value in result.figures.items()},
        "classes": [{column.key: row[column.key] for column in classes.columns} for row in classes] if classes else [],
        "problems": [{"image": row["image"], "problem": row["problem"]} for row in result.problems],
        "notes": list(result.notes),
    }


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
