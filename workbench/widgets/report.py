"""`wb.report`: the explorer, as one file to send."""

from collections.abc import Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from workbench.errors import InputError, LoweringError, ModelError, UnsupportedError, WorkbenchError
from workbench.model import Model, load
from workbench.runtime.feeds import arrays_of
from workbench.tensors.types import Array
from workbench.vision.images import read_image
from workbench.vision.pipeline import Pipeline
from workbench.widgets.explore import Explorer
from workbench.widgets.loader import without_code
from workbench.widgets.pages.html import ENDINGS


def report(model: Any, image: Any, path: str | PathLike[str]) -> None:
    """Write the graph, the prediction, the timeline and the tables as one HTML page, which needs no Python or network.

    It holds the picture, and no weights, local paths or user name. Of a model that cannot run, it has the graph.

    Args:
        model: a `Model`, what `wb.load` takes, or a `Pipeline` with your own labels, preprocessing or backends.
        image: what `wb.read_image` takes, or a dict of input arrays by name. With None, the model runs on a sample
            picture; or, if it takes no picture, on inputs of ones.
        path: the file to write, whose name ends in `.html`.
    """
    write_report(model, image, path, {}, {})


def write_report(
    model: Any, image: Any, path: str | PathLike[str], compiling: Mapping[str, Any], settings: Mapping[str, Any]
) -> str:
    """As `report`, with the options of `Model.compile` and the other `settings` of a `Pipeline`.

    It returns the reason, which the page gives too, why there is no prediction or no run; or "".
    """
    check_target(path)
    given = image if image is None or isinstance(image, Mapping) else read_image(image)
    opened = model if isinstance(model, Model | Pipeline) else load(model)
    bare = opened.model if isinstance(opened, Pipeline) else opened
    if isinstance(given, Mapping):
        arrays_of(given, bare.graph.inputs)  # wrong arrays are the caller's to mend, and no news for a reader
    explorer = Explorer()
    try:
        if isinstance(opened, Pipeline) or isinstance(given, Mapping):
            explorer.set_model(opened, given, **compiling)
        else:
            _open_on_picture(explorer, opened, given, compiling, settings)
        if compiling and explorer.timeline is None:
            with suppress(UnsupportedError, ModelError, LoweringError):
                bare.compile(**compiling).close()  # and likewise wrong options
        explorer.save(path)
        return explorer.problem
    finally:
        explorer.close()


def check_target(path: str | PathLike[str]) -> None:
    """A mistake here should not cost the wait for the model."""
    if not isinstance(path, str | PathLike) or Path(path).suffix.lower() not in ENDINGS:
        raise InputError(f"a report is a web page, so the name of its file must end in .html, unlike {str(path)!r}")


def _open_on_picture(
    explorer: Explorer, model: Model, image: Array | None, compiling: Mapping[str, Any], settings: Mapping[str, Any]
) -> None:
    try:
        pipeline = Pipeline(model, **compiling, **settings)
    except WorkbenchError as problem:
        if isinstance(problem, InputError) and settings:
            raise  # the settings may be what is wrong
        _open_on_ones(explorer, model, compiling, without_code(str(problem)).rstrip("."))
    else:
        explorer.set_model(pipeline, image)


def _open_on_ones(explorer: Explorer, model: Model, options: Mapping[str, Any], reason: str) -> None:
    """For a model that cannot run on a picture, for this `reason`. An open first size is taken for the batch's."""
    feeds = {}
    for info in model.inputs:
        if info.shape is not None and None not in info.shape[1:]:
            feeds[info.name] = np.ones([1 if size is None else size for size in info.shape], info.dtype)
    if len(feeds) < len(model.inputs):
        explorer.set_model(model)
        explorer.problem = f"{reason}. The sizes of its inputs are open, so a report of a run needs arrays for them."
        return
    explorer.set_model(model, feeds, **options)
    explorer.problem = explorer.problem or f"{reason}. The times are for inputs of ones."
