"""`workbench run`: a model's prediction for a picture, or its outputs for tensor files."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from workbench.cli import tensors
from workbench.cli.arguments import (
    SAMPLE,
    Backends,
    ModelName,
    Shapes,
    Threads,
    Weights,
    load_model,
    parse_shapes,
    parse_sizes,
    sample_named,
)
from workbench.cli.terminal import complain, say
from workbench.errors import InputError

if TYPE_CHECKING:
    from workbench.model import Model
    from workbench.tensors.types import Array
    from workbench.vision.predictions import Prediction

PHOTO = f"{SAMPLE}photo"


def _decoding(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="Decoding")


def _setting(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel="Preprocessing")


def run(
    name: ModelName,
    image: Annotated[
        str | None,
        typer.Argument(
            metavar="IMAGE", help=f"A picture's file, a tensor's, or `{PHOTO}`. A sample model brings its own."
        ),
    ] = None,
    output: Annotated[
        list[str] | None,
        typer.Option(
            "--output",
            "-o",
            metavar="[NAME=]FILE",
            help="Save the picture that the model made, or else a drawing of the prediction as .png or .svg. "
            "Or save each output as .npy, ONNX .pb or raw .bin.",
        ),
    ] = None,
    inputs: tensors.Inputs = None,
    file_layout: tensors.FileLayout = None,
    shapes: Shapes = None,
    backends: Backends = None,
    threads: Threads = None,
    weights: Weights = None,
    labels: Annotated[str | None, _decoding("FILE", "The names of the classes; by default, the model's own.")] = None,
    task: Annotated[
        str | None, _decoding("NAME", "classification, detection, segmentation, keypoints, image, text or raw.")
    ] = None,
    min_score: Annotated[float | None, _decoding("0..1", "The least score of a detection.")] = None,
    max_overlap: Annotated[float | None, _decoding("0..1", "The most overlap of two detections of a class.")] = None,
    size: Annotated[str | None, _setting("HxW", "The input's height and width, or one number for both.")] = None,
    multiple: Annotated[int | None, _setting("N", "Pad an open size up to a multiple of this.")] = None,
    fit: Annotated[str | None, _setting("HOW", "stretch, crop or letterbox.")] = None,
    crop_fraction: Annotated[float | None, _setting("0..1", "How much of the short side a crop keeps.")] = None,
    interpolation: Annotated[str | None, _setting("HOW", "nearest, bilinear, bicubic or lanczos.")] = None,
    channels: Annotated[str | None, _setting("ORDER", "RGB, BGR, or L for grey.")] = None,
    ends: Annotated[str | None, _setting("LOW,HIGH", "What black and white become, such as -1,1.", "--range")] = None,
    mean: Annotated[str | None, _setting("A,B,C", "Subtracted next: one number, or one a channel.")] = None,
    std: Annotated[str | None, _setting("A,B,C", "Divided by last: one number, or one a channel.")] = None,
    layout: Annotated[str | None, _setting("AXES", "NCHW, NHWC, CHW, HWC or NHW.")] = None,
) -> None:
    """Run a model on a picture and print its prediction, or on tensor files and describe its outputs.

    Preprocessing that is not given here is as the model records it, or else a guess, which is printed as a note.
    """
    from workbench.vision.pipeline import Pipeline

    sizes = None if size is None else parse_sizes(size, "--size", "224x224")
    options: dict[str, Any] = {
        "backends": backends,
        "threads": threads,
        "labels": labels,
        "task": task,
        "min_score": min_score,
        "max_overlap": max_overlap,
        "size": sizes * 2 if sizes and len(sizes) == 1 else sizes,
        "multiple": multiple,
        "fit": fit,
        "crop_fraction": crop_fraction,
        "interpolation": interpolation,
        "channels": channels,
        "range": _numbers(ends, "--range"),
        "mean": _numbers(mean, "--mean"),
        "std": _numbers(std, "--std"),
        "layout": layout,
    }
    given = {option: value for option, value in options.items() if value is not None}
    if inputs or (image and tensors.is_tensor_file(image)):
        if unused := [f"--{option.replace('_', '-')}" for option in given if option not in ("backends", "threads")]:
            raise InputError(f"tensor files go in as they are, with no {' or '.join(unused)}; those are for pictures")
        model, files = load_model(name, weights), [*filter(None, [image]), *(inputs or ())]
        infos = tensors.sized_inputs(model, parse_shapes(shapes or (), model))
        _run_tensors(model, tensors.read_inputs(infos, files, file_layout), output or (), given)
        return
    if shapes or file_layout:
        raise InputError("--shape and --file-layout are for tensor files; for a picture, use --size and --layout")
    pixels = _picture(image, name)  # first, since the model may be a long download
    model = load_model(name, weights)
    prediction = Pipeline(model, **given)(pixels)
    say("\n".join(prediction.lines()))
    for remark in prediction.remarks:
        complain("note", remark)
    tensors.write_outputs(prediction.outputs, list(filter(tensors.is_tensor_file, output or ())), model)
    for file in output or ():
        if not tensors.is_tensor_file(file):
            _save(prediction, Path(file))


def _run_tensors(model: "Model", feed: dict[str, "Array"], files: Sequence[str], options: dict[str, Any]) -> None:
    from workbench.analysis.callbacks import summary

    with model.compile(**options) as session:
        results = session.run(feed)
    outputs = dict(zip(results.names, results, strict=True))
    for name, result in outputs.items():
        say(f"{name}  {summary(result) if hasattr(result, 'dtype') else type(result).__name__}")
    tensors.write_outputs(outputs, files, model)


def _picture(image: str | None, model: str) -> "Array":
    from workbench import samples
    from workbench.vision.images import read_image

    if image is not None:
        return samples.photo() if image == PHOTO else read_image(image)
    if not model.startswith(SAMPLE):
        raise InputError(f"there is no picture to run on; name its file after the model, or try {PHOTO}")
    return sample_named(model).image()


def _numbers(text: str | None, option: str) -> tuple[float, ...] | None:
    try:
        return None if text is None else tuple(map(float, text.split(",")))
    except ValueError:
        raise InputError(f"{option} takes numbers with commas between them, not {text!r}") from None


def _save(prediction: "Prediction", path: Path) -> None:
    from PIL import Image

    from workbench.vision.predictions import Picture
    from workbench.widgets.show import show

    if not isinstance(prediction, Picture):
        show(prediction).save(path)
        return
    try:
        Image.fromarray(prediction.result).save(path)
    except OSError as problem:
        raise InputError(f"cannot write {str(path)!r}: {problem.strerror or problem}") from problem
    except (ValueError, KeyError) as problem:  # an ending that Pillow does not know, or can only read
        raise InputError(f"cannot save a picture as {path.name!r}; end the name with .png or .jpg") from problem
