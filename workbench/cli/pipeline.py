"""The options that describe a `Pipeline`, which `run` and `evaluate` share."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import Annotated, Any

import typer

from workbench.cli.arguments import (
    Backends,
    Precision,
    Runtime,
    RuntimeOptions,
    Threads,
    parse_runtime_options,
    parse_sizes,
)
from workbench.errors import InputError

COMPILING = ("backends", "threads", "precision", "runtime", "runtime_options")  # those that `Model.compile` takes too


def _decoding(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="Decoding")


def _setting(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="Preprocessing")


def _options(
    backends: Backends = None,
    threads: Threads = None,
    precision: Precision = "float32",
    runtime: Runtime = "workbench",
    runtime_options: RuntimeOptions = None,
    labels: Annotated[str | None, _decoding("FILE", "The names of the classes; by default, the model's own.")] = None,
    task: Annotated[
        str | None,
        _decoding("NAME", "classification, detection, segmentation, keypoints, depth, embedding, image, text or raw."),
    ] = None,
    head: Annotated[str | None, _decoding("NAME", "The layout of the outputs, such as yolo-pose or detr.")] = None,
    min_score: Annotated[float | None, _decoding("0..1", "The least score of a detection.")] = None,
    max_overlap: Annotated[float | None, _decoding("0..1", "The most overlap of two detections of a class.")] = None,
    size: Annotated[str | None, _setting("HxW", "The input's height and width, or one number for both.")] = None,
    multiple: Annotated[int | None, _setting("N", "Pad an open size up to a multiple of this.")] = None,
    fit: Annotated[str | None, _setting("HOW", "stretch, crop, letterbox, short-side, or another fit.")] = None,
    crop_fraction: Annotated[float | None, _setting("0..1", "How much of the short side a crop keeps.")] = None,
    align: Annotated[str | None, _setting("WHERE", "centre or corner.")] = None,
    pad: Annotated[str | None, _setting("HOW", "The border: a grey level, edge, zero or none.")] = None,
    rounding: Annotated[str | None, _setting("HOW", "Of the scaled size: down, nearest or even.")] = None,
    resizer: Annotated[str | None, _setting("LIBRARY", "Resize as pillow, opencv or torch does.")] = None,
    interpolation: Annotated[str | None, _setting("HOW", "nearest, bilinear, bicubic or lanczos.")] = None,
    channels: Annotated[str | None, _setting("ORDER", "RGB, BGR, or L for grey.")] = None,
    range: Annotated[str | None, _setting("LOW,HIGH", "What black and white become, such as -1,1.")] = None,
    mean: Annotated[str | None, _setting("A,B,C", "Subtracted next: one number, or one a channel.")] = None,
    std: Annotated[str | None, _setting("A,B,C", "Divided by last: one number, or one a channel.")] = None,
    layout: Annotated[str | None, _setting("AXES", "NCHW, NHWC, CHW, HWC or NHW.")] = None,
) -> None:
    """Only its signature is used."""


def takes_pipeline_options(command: Callable[..., None]) -> Callable[..., None]:
    """Put the options in place of a command's `**options`, which then gets them as `Pipeline` takes them."""
    *own, _ = signature(command).parameters.values()
    shared = signature(_options).parameters

    @wraps(command)
    def parsing(**given: Any) -> None:
        chosen = {name: value for name, value in given.items() if name not in shared or value is not None}
        command(**{name: _parsed(name, value) if name in shared else value for name, value in chosen.items()})

    parameters = [*own, *shared.values()]
    parsing.__signature__ = signature(command).replace(parameters=parameters)  # type: ignore[attr-defined]
    parsing.__annotations__ = {each.name: each.annotation for each in parameters}
    return parsing


def _parsed(name: str, value: Any) -> Any:
    if name == "runtime_options":
        return parse_runtime_options(value)
    if name == "size":
        sizes = parse_sizes(value, "--size", "224x224")
        return sizes if sizes[1:] else sizes[0]
    if name == "pad" and value.isdecimal():
        return int(value)
    if name in ("range", "mean", "std"):
        try:
            return tuple(map(float, value.split(",")))
        except ValueError:
            raise InputError(f"--{name} takes numbers with commas between them, not {value!r}") from None
    return value
