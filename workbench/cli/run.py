"""`workbench run`: a model's prediction for a picture or for many, or its outputs for tensor files."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from workbench.cli import tensors
from workbench.cli.arguments import PHOTO, SAMPLE, ModelName, Shapes, Weights, load_model, load_picture, sample_named
from workbench.cli.pipeline import takes_pipeline_options
from workbench.cli.terminal import complain, say
from workbench.errors import InputError
from workbench.writing import replacing

if TYPE_CHECKING:
    from workbench.model import Model
    from workbench.tensors.types import Array
    from workbench.vision.results import Prediction

DRAWINGS = (".png", ".svg", ".html", ".htm")  # the endings with which a prediction is saved as its widget shows it


@takes_pipeline_options
def run(
    name: ModelName,
    images: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="IMAGE",
            help=f"Pictures, a folder, a video, an animation, a tensor's file, or `{PHOTO}`. "
            "A sample model brings its own.",
        ),
    ] = None,
    output: Annotated[
        list[str] | None,
        typer.Option(
            "--output",
            "-o",
            metavar="[NAME=]FILE",
            help="Save the picture that the model made, or else a drawing of the prediction as .png or .svg, "
            "or the picture with its result drawn on it as .jpg. "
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
    from workbench.cli.frames import has_many_pictures, refuse_an_input, run_frames, takes_many_pictures
    from workbench.vision.folders import expanded
    from workbench.vision.pipeline import Pipeline

    images = images or []
    output = output or []
    sources = [expanded(image) for image in images]
    is_many = not inputs and any(map(has_many_pictures, sources[:1]))
    files = tensors.tensor_files([] if is_many else images, inputs, shapes, file_layout, options)
    if images and not files and images != [PHOTO]:
        is_many = is_many or len(images) > 1 or any(map(takes_many_pictures, output))
    if fps is not None and not is_many:
        raise InputError("--fps is for a folder, a video or an animation")
    if files:
        model = load_model(name, weights)
        _run_tensors(model, tensors.read_feed(model, files, shapes, file_layout), output, options)
        return
    if is_many:
        run_frames(lambda: Pipeline(load_model(name, weights), **options), sources, output, fps)
        return
    for file in output:
        refuse_an_input(file, sources)
    pixels = _picture(images[0] if images else None, name)
    model = load_model(name, weights)
    prediction = Pipeline(model, **options)(pixels)
    say("\n".join(prediction.lines()))
    for remark in filter(None, [prediction.reading, *prediction.remarks]):
        complain("note", remark)
    tensors.write_outputs(prediction.outputs, list(filter(tensors.is_tensor_file, output)), model)
    for file in output:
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
    if image is not None:
        return load_picture(image)
    if not model.startswith(SAMPLE):
        raise InputError(f"there is no picture to run on; name its file after the model, or try {PHOTO}")
    return sample_named(model).image()


def _save(prediction: "Prediction", path: Path) -> None:
    from PIL import Image

    from workbench.cli.frames import result_picture
    from workbench.vision.results import Picture
    from workbench.widgets.show import show

    ending = path.suffix.lower()
    if ending in DRAWINGS and not isinstance(prediction, Picture):
        show(prediction).save(path)
        return
    file_format = Image.registered_extensions().get(ending)
    if file_format not in Image.SAVE:
        endings = ".png or .jpg" if isinstance(prediction, Picture) else ".jpg, .svg or .png, or .html for a page"
        raise InputError(f"cannot save a picture as {path.name!r}; end the name with {endings}")
    with replacing(path) as file:
        Image.fromarray(result_picture(prediction)).save(file, file_format)
