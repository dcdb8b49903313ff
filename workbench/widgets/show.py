"""`wb.show`: the widget for each kind of thing."""

from inspect import signature
from pkgutil import resolve_name
from typing import Any

from workbench.errors import InputError
from workbench.graph.collector import collector_paused
from workbench.wording import did_you_mean

# A class's full name (subclasses count too), what users call it, and what makes its widget from the thing and keyword
# options. All are names, so that showing one kind of thing imports nothing for the others.
WIDGETS = {
    "workbench.model.Model": ("a model", "graph:show_model"),
    "workbench.authoring.diff.Diff": ("a diff", "graph:show_diff"),
    "workbench.analysis.compare.comparison.Comparison": ("a comparison", "comparison:ComparisonWidget"),
    "workbench.runtime.profile.Profile": ("a profile", "profile:ProfileWidget"),
    "workbench.runtime.table.Table": ("a profile's table", "table:TableWidget"),
    "workbench.runtime.plan.Plan": ("a plan", "plan:PlanWidget"),
    "workbench.vision.results.prediction.Prediction": ("a prediction", "prediction:show_prediction"),
    "workbench.vision.pipeline.Pipeline": ("a pipeline", "pipeline:show_pipeline"),
    "workbench.vision.frames.stream.Stream": ("a stream", "frames:show_stream"),
    "workbench.analysis.evaluation.report.Evaluation": ("an evaluation", "evaluation:EvaluationWidget"),
    "workbench.analysis.benchmark.race.Race": ("a race", "lessons.race:RaceWidget"),
    "numpy.ndarray": ("an array", "tensor:show_tensor"),
    "workbench.graph.source.SourceTensor": ("a weight", "tensor:show_tensor"),
    "workbench.backends.memory.View": ("what a step reads or writes", "layout:LayoutWidget"),
    "workbench.views.scene.Scene": ("a scene", "base:SceneWidget"),
}


def show(thing: object, *, ax: Any = None, **options: Any) -> Any:
    """A widget that shows `thing`, with `selected` and `save`, which writes .svg, .png or a working .html page.

        wb.show(model, colour="time")           the graph; also form=, blocks=, shapes=, profile=
        wb.show(array, channel=3, image=photo)  values; with layout=True or layout="NHWC", the bytes in memory
        wb.show(profile, against=other)         the timeline, the tables and the roofline
        wb.show(pipeline, image=photo)          a panel that runs pictures

    It also shows plans, predictions, tables, diffs, comparisons and evaluations. A wrong option's error lists the right
    ones. With `ax=`, the picture is drawn on those matplotlib axes, which are returned.
    """
    names = (f"{kind.__module__}.{kind.__qualname__}" for kind in type(thing).__mro__)
    found = next((WIDGETS[name] for name in names if name in WIDGETS), None)
    if found is None:
        kinds = ", ".join(dict.fromkeys(kind for kind, _ in WIDGETS.values()))
        hint = "; for a model's file, use wb.show(wb.load(path))" if isinstance(thing, str | bytes) else ""
        raise InputError(f"wb.show cannot show this {type(thing).__name__}. It shows {kinds}{hint}")
    kind = found[0]
    make = resolve_name(f"{__package__}.{found[1]}")
    known = [*list(signature(make).parameters)[1:], "ax"]
    for option in options:
        if option not in known:
            guess = did_you_mean(option, known)
            raise InputError(f"wb.show of {kind} has no option {option!r}.{guess} Its options are {', '.join(known)}")
    with collector_paused():
        widget = make(thing, **options)
    return widget if ax is None else widget.draw(ax)
