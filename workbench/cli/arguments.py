"""The arguments that several commands take, and what they stand for."""

import json
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from workbench.errors import InputError

if TYPE_CHECKING:
    from workbench.model import Model
    from workbench.samples import Sample
    from workbench.tensors.types import Array

SAMPLE = "sample:"
PHOTO = f"{SAMPLE}photo"

# Paths stay `str`, since a `Path` would make one slash of the two in "hf://".
ModelName = Annotated[
    str,
    typer.Argument(
        metavar="MODEL",
        help="A file, a folder, `hf://owner/name`, `hf://owner/name/file`, `sample:denoiser`, "
        "`sample:digit_classifier` or `sample:digit_transformer`. `model.tflite#key` names a signature.",
    ),
]
Weights = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="The second file of a two-file format, if it is not beside the first."),
]
Backends = Annotated[
    list[str] | None,
    typer.Option(
        "--backend",
        metavar="NAME",
        help="Repeat it for an order of preference. By default: cpu, then reference, then onnx. For a GPU: cuda.",
    ),
]
Runtime = Annotated[
    str, typer.Option(metavar="NAME", help="onnxruntime or openvino, to run in that in place of our backends.")
]
RuntimeOptions = Annotated[
    list[str] | None,
    typer.Option("--runtime-option", metavar="KEY=VALUE", help="A setting of that runtime. A value may be JSON."),
]
Threads = Annotated[int | None, typer.Option(metavar="N", help="By default, as many as this process may use.")]
Precision = Annotated[
    str, typer.Option(metavar="DTYPE", help="Of the weights of float nodes: float32, float16 or bfloat16.")
]
Shapes = Annotated[
    list[str] | None,
    typer.Option(
        "--shape",
        metavar="NAME=1x3x224x224",
        help="The sizes of an input that the model leaves open. With one input, the name can be left out.",
    ),
]


def load_model(name: str, weights: str | None = None) -> "Model":
    from workbench.model import load

    if not name.startswith(SAMPLE):
        named = re.fullmatch(r"(?is)(.+\.(?:tflite|lite))#([^/\\]+)", name)
        return load(named[1], weights, signature=named[2]) if named else load(name, weights)
    if weights is not None:
        raise InputError(f"{name} holds its own weights; leave out --weights")
    return sample_named(name).model()


def load_picture(name: str) -> "Array":
    """Call it before `load_model`, since the model may be a long download."""
    from workbench import samples
    from workbench.vision.images import read_image

    return samples.photo() if name == PHOTO else read_image(name)


def sample_named(name: str) -> "Sample":
    from workbench.samples import CATALOGUE

    samples = {SAMPLE + key: sample for key, sample in CATALOGUE.items()}
    if name not in samples:
        raise InputError(f"there is no {name!r}; the sample models are {', '.join(samples)}")
    return samples[name]


def parse_shapes(given: Sequence[str], model: "Model") -> dict[str, tuple[int, ...]]:
    """From the values of `--shape` to what `Model.compile` takes."""
    shapes = {}
    for text in given:
        name, _, sizes = text.rpartition("=")
        if not name and len(model.inputs) != 1:
            names = ", ".join(repr(info.name) for info in model.inputs) or "none"
            raise InputError(f"--shape {text} must name its input, as in NAME={sizes}; the model's are {names}")
        shapes[name or model.inputs[0].name] = parse_sizes(sizes, "--shape", "1x3x224x224")
    return shapes


def parse_runtime_options(given: Sequence[str] | None) -> dict[str, Any]:
    """From the values of `--runtime-option` to what `Model.compile` takes."""
    options = {}
    for text in given or ():
        key, equals, value = text.partition("=")
        if not equals:
            raise InputError(f"--runtime-option takes KEY=VALUE, such as device=GPU, not {text!r}")
        try:
            options[key] = json.loads(value)
        except ValueError:
            options[key] = value
    return options


def parse_sizes(text: str, option: str, example: str) -> tuple[int, ...]:
    """Whole numbers with "x" or commas between them."""
    sizes = [size.strip() for size in re.split("[xX,\N{MULTIPLICATION SIGN}]", text)]
    if not all(size.isdecimal() for size in sizes):
        raise InputError(f"{option} takes whole numbers such as {example}, not {text!r}")
    return tuple(map(int, sizes))
