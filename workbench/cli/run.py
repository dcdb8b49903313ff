"""`workbench run`: a model's prediction for a picture or for many, or its outputs for tensor files."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from workbench.cli import tensors
from workbench.cli.arguments import (
    SAMPLE,
    ModelName,
    Shapes,
    Weights,
    load_model,
    parse_shapes,
    sample_named,
)
from workbench.cli.pipeline import COMPILING, takes_pipeline_options
from workbench.cli.terminal import complain, say
from workbench.errors import InputError
from workbench.writing import replacing

if TYPE_CHECKING:
    from workbench.model import Model
    from workbench.tensors.types import Array
    from workbench.vision.results import Prediction

PHOTO = f"{SAMPLE}photo"


@takes_pipeline_options
def run(
    name: ModelName,
    image: Annotated[
        str | None,
        typer.Argument(
            metavar="IMAGE",
            help=f"A picture, a folder, a video, an animation, a tensor's file, or `{PHOTO}`. "
            "A sample model brings its own.",
        ),
    ] = None,
    output: Annotated[
        list[str] | None,
        typer.Option(
            "--output",
            "-o",
            metavar="[NAME=]FILE",
            help="Save the picture that the model made, or else a drawing of the prediction as .png or .svg. "
            "Or save each output as .npy, ONNX .pb or raw .bin. "
            "Many frames are saved with their results drawn, as .mp4, .mov, .mkv, .webm or .gif, or in a folder.",
        ),
    ] = None,
    fps: Annotated[
        float | None,
        typer.Option(metavar="N", help="Frames a second of the saved video; by default the source's, or 2 for stills."),
    ] = None,
    inputs: tensors.Inputs = None,
    file_layout: tensors.FileLayout = None,
    shapes: Shapes = None,
    weights: Weights = None,
    **options: Any,
) -> None:
    """Run a model on a picture, a folder or a video and print its predictions, or on tensor files.

    Preprocessing that is not given here is as the model records it, or else a guess, which is printed as a note.
    """
    from workbench.cli.frames import has_many_pictures, run_frames
    from workbench.vision.folders import expanded
    from workbench.vision.pipeline import Pipeline

    source = expanded(image) if image else None
    is_many = source is not None and not inputs and has_many_pictures(source)
    if fps is not None and not is_many:
        raise InputError("--fps is for a folder, a video or an animation")
    if inputs or (image and not is_many and tensors.is_tensor_file(image)):
        if unused := [f"--{option.replace('_', '-')}" for option in options if option not in COMPILING]:
            raise InputError(f"tensor files go in as they are, with no {' or '.join(unused)}; those are for pictures")
        model = load_model(name, weights)
        files = [*filter(None, [image]), *(inputs or ())]
        infos = tensors.sized_inputs(model, parse_shapes(shapes or (), model))
        _run_tensors(model, tensors.read_inputs(infos, files, file_layout), output or (), options)
        return
    if shapes or file_layout:
        raise InputError("--shape and --file-layout are for tensor files; for a picture, use --size and --layout")
    if source and is_many:
        run_frames(lambda: Pipeline(load_model(name, weights), **options), source, output or (), fps)
        return
    pixels = _picture(image, name)  # first, since the model may be a long download
    model = load_model(name, weights)
    prediction = Pipeline(model, **options)(pixels)
    say("\n".join(prediction.lines()))
    for remark in filter(None, [prediction.reading, *prediction.remarks]):
        complain("note", remark)
    tensors.write_outputs(prediction.outputs, list(filter(tensors.is_tensor_file, output or ())), model)
    for file in output or ():
        if not tensors.is_tensor_file(file):
            _save(prediction, Path(file))


def _run_tensors(model: "Model", feed: dict[str, "Array"], files: Sequence[str], options: dict[str, Any]) -> None:
    from workbench.analysis.inspect.callbacks import summary
    from workbench.runtime.nans import refuse_nans

    with model.compile(**options) as session:
        results = session.run(feed)
        refuse_nans(session, feed, results)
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


def _save(prediction: "Prediction", path: Path) -> None:
    from PIL import Image

    from workbench.vision.results import Picture
    from workbench.widgets.show import show

    if not isinstance(prediction, Picture):
        show(prediction).save(path)
        return
    file_format = Image.registered_extensions().get(path.suffix.lower())
    if file_format not in Image.SAVE:
        raise InputError(f"cannot save a picture as {path.name!r}; end the name with .png or .jpg")
    with replacing(path) as file:
        Image.fromarray(prediction.result).save(file, file_format)
