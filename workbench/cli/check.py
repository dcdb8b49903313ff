"""`workbench check`: fail a build when a model has got worse than its baseline."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from workbench.cli import tensors
from workbench.cli.arguments import ModelName, Shapes, load_model, parse_shapes
from workbench.cli.evaluate import Numbering, Orientation, parse_numbering
from workbench.cli.pipeline import COMPILING, takes_pipeline_options
from workbench.cli.terminal import complain, say
from workbench.errors import InputError

if TYPE_CHECKING:
    from workbench.analysis.check import Checker, Result
    from workbench.model import Model


def _limit(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="Limits")


@takes_pipeline_options
def check(
    name: ModelName,
    baseline: Annotated[str, typer.Argument(metavar="BASELINE", help="The model that is known to be good.")],
    data: Annotated[
        str | None,
        typer.Argument(metavar="DATA", help="A picture or a tensor, a folder of either, or a data set."),
    ] = None,
    truth: Annotated[str | None, typer.Argument(metavar="TRUTH", help="As for `evaluate`.")] = None,
    max_error: Annotated[str | None, _limit("PERCENT", "How far the worst output may be from the baseline's.")] = None,
    max_drop: Annotated[
        str | None, _limit("POINTS", "How far top-1, mAP or mean IoU may fall, in points; or PSNR, in dB.")
    ] = None,
    max_size: Annotated[str | None, _limit("RATIO", "The most bytes of weights, as 0.3 of the baseline's.")] = None,
    max_time: Annotated[str | None, _limit("RATIO", "The longest run, as 1.1 times the baseline's.")] = None,
    baseline_runtime: Annotated[
        str | None, typer.Option(metavar="NAME", help="Where the baseline runs, if not as the model does.")
    ] = None,
    inputs: tensors.Inputs = None,
    shapes: Shapes = None,
    numbering: Numbering = None,
    orientation: Orientation = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the results as JSON, and nothing else.")] = False,
    **options: Any,
) -> None:
    """Hold a model to limits against a baseline. If it breaks one, name the layer and exit with 1.

    With no limit, no layer may differ by more than rounding. With no data, the input is random.
    """
    error = _number("--max-error", max_error, plain=0.01, percent=0.01)
    drop = _number("--max-drop", max_drop, plain=1, percent=1)
    size = _number("--max-size", max_size, plain=1, percent=0.01)
    time = _number("--max-time", max_time, plain=1, percent=0.01)
    files = [list(inputs or ())]  # of each input
    if data is not None and (found := [data] if tensors.is_tensor_file(data) else tensors.arrays_in(data)):
        files = [[str(path), *files[0]] for path in found]
        data = None
    if data is not None and (inputs or shapes):
        raise InputError("--input and --shape are for tensors; give either those or pictures")
    if drop is not None and data is None:
        raise InputError("--max-drop needs pictures with their truth; name the data after the two models")
    if drop is None and truth is not None:
        raise InputError("there is a TRUTH, but no limit for it; add --max-drop")

    models = load_model(baseline), load_model(name)
    settings = _baseline_options(options, baseline_runtime), options
    needs_real_input = error is not None or (size, time) == (None, None)
    if data is None and not files[0] and needs_real_input:
        complain("note", "the input is random; name a folder of pictures to measure the error that users will meet")
    checker = _on_pictures(models, settings, data) if data else _on_tensors(models, settings, files, shapes or ())

    results = [checker.sameness()] if (error, drop, size, time) == (None,) * 4 else []
    if error is not None:
        results.append(checker.outputs(error))
    if drop is not None and data is not None:
        settled = {"numbering": parse_numbering(numbering), "orientation": orientation}
        results.append(checker.accuracy(drop, data, truth, **settled))
    if size is not None:
        results.append(checker.size(size))
    if time is not None:
        results.append(checker.time(time))
    _report(results, as_json)


def _number(option: str, text: str | None, plain: float, percent: float) -> float | None:
    """`plain` and `percent` are what 1 and 1% stand for."""
    if text is None:
        return None
    try:
        number = float(text.strip().removesuffix("%"))
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise InputError(f"{option} takes a number that is not negative, such as 0.5, and not {text!r}")
    return number * (percent if text.strip().endswith("%") else plain)


def _baseline_options(options: Mapping[str, Any], runtime: str | None) -> dict[str, Any]:
    """In a runtime of its own, the baseline has that runtime's defaults."""
    if runtime is None:
        return dict(options)
    shared = {key: value for key, value in options.items() if key not in COMPILING or key == "threads"}
    return shared | {"runtime": runtime}


def _on_pictures(models: Sequence["Model"], settings: Sequence[Mapping[str, Any]], data: str) -> "Checker":
    from workbench.analysis.check import Checker
    from workbench.analysis.pictures import pictures_in
    from workbench.vision.pipeline import Pipeline

    baseline, model = (Pipeline(each, **options) for each, options in zip(models, settings, strict=True))
    return Checker(baseline, model, list(pictures_in(data)))


def _on_tensors(
    models: Sequence["Model"],
    settings: Sequence[Mapping[str, Any]],
    files: Sequence[Sequence[str]],
    shapes: Sequence[str],
) -> "Checker":
    from workbench.analysis.benchmark.measure import random_inputs
    from workbench.analysis.check import Checker

    if unused := [f"--{option.replace('_', '-')}" for option in settings[1] if option not in COMPILING]:
        raise InputError(f"{' and '.join(unused)} would be for pictures, and none is named")
    infos = tensors.sized_inputs(models[0], parse_shapes(shapes, models[0]))
    feeds = [tensors.read_inputs(infos, each) for each in files]
    drawn = random_inputs((x for x in infos if x.name not in feeds[0]), seed=0)
    baseline, model = (each.compile(**options) for each, options in zip(models, settings, strict=True))
    return Checker(baseline, model, [feed | drawn for feed in feeds])


def _report(results: Sequence["Result"], as_json: bool) -> None:
    failed = [result.check for result in results if not result.passed]
    if as_json:
        rows = [
            asdict(each) | {"value": each.value if math.isfinite(each.value) else str(each.value)} for each in results
        ]
        say(json.dumps({"passed": not failed, "checks": rows}, indent=2, allow_nan=False))
    for result in () if as_json else results:
        say(
            f"{'ok' if result.passed else 'FAILED':6}  {result.check:8}  {result.words}", "" if result.passed else "red"
        )
        if result.why:
            say(f"{'':18}{result.why}")
    if failed:
        complain("error", f"the model breaks the {'limits' if failed[1:] else 'limit'} on {' and '.join(failed)}")
        raise typer.Exit(1)
