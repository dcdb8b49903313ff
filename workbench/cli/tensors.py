"""Tensor files on the command line, where each is `FILE` or `NAME=FILE`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from workbench.cli.arguments import parse_shapes
from workbench.cli.pipeline import COMPILING
from workbench.cli.terminal import complain
from workbench.errors import InputError

if TYPE_CHECKING:
    from workbench.model import Model
    from workbench.tensors.types import Array, TensorInfo

Inputs = Annotated[
    list[str] | None,
    typer.Option(
        "--input",
        "-i",
        metavar="[NAME=]FILE",
        help="An input as .npy, ONNX .pb, .ppm, .pgm or raw data. Without names, they go in the model's order.",
    ),
]
FileLayout = Annotated[
    str | None,
    typer.Option(metavar="AXES", help="NCHW or NHWC: how the input files hold images, if not as the model does."),
]


def is_tensor_file(path: str) -> bool:
    """PPM and PGM can be either, and count as pictures unless `--input` names them."""
    from workbench.tensors.files import ENDINGS, PICTURE_ENDINGS

    return path.lower().endswith(ENDINGS) and not path.lower().endswith(PICTURE_ENDINGS)


def tensor_files(
    named: Sequence[str],
    inputs: Sequence[str] | None,
    shapes: Sequence[str] | None,
    file_layout: str | None,
    options: Iterable[str],
) -> list[str]:
    """The files of a command that takes tensors or a picture; none for a picture. It refuses the other's options."""
    if not inputs and not any(map(is_tensor_file, named[:1])):
        if shapes or file_layout:
            raise InputError("--shape and --file-layout are for tensor files; for a picture, use --size and --layout")
        return []
    if unused := [f"--{option.replace('_', '-')}" for option in options if option not in COMPILING]:
        raise InputError(f"tensor files go in as they are, with no {' or '.join(unused)}; those are for pictures")
    return [*named, *(inputs or ())]


def read_feed(
    model: "Model", files: Sequence[str], shapes: Sequence[str] | None, file_layout: str | None
) -> dict[str, "Array"]:
    """The model's inputs from their files, with the values of `--shape` and `--file-layout`."""
    return read_inputs(sized_inputs(model, parse_shapes(shapes or (), model)), files, file_layout)


def arrays_in(folder: str) -> list[Path]:
    """The .npy files of a folder, each of which is one input. None if it is no folder."""
    return sorted(path for path in Path(folder).expanduser().glob("*") if path.suffix.lower() == ".npy")


def files_by_name(given: Sequence[str], names: Sequence[str], side: str) -> dict[str, str]:
    """Those with no name take the names that are left, in order."""
    from workbench.runtime.feeds import check_names

    files = {}
    unnamed = []
    for text in given:
        name = max((each for each in names if text.startswith(each + "=")), key=len, default=None)
        if name in files:
            raise InputError(f"{side} {name!r} is given twice")
        if name is not None:
            files[name] = text.removeprefix(name + "=")
            continue
        if "=" in Path(text).name and not Path(text).exists():
            check_names([text.partition("=")[0]], names, side)
        unnamed.append(text)
    left = [name for name in names if name not in files]
    if len(unnamed) > len(left):
        raise InputError(f"{len(given)} files are too many for the model's {side}s: {', '.join(map(repr, names))}")
    return files | dict(zip(left, unnamed, strict=False))


def sized_inputs(model: "Model", shapes: Mapping[str, Sequence[int]]) -> list["TensorInfo"]:
    """The model's inputs, with the shapes that the user gave."""
    from workbench.runtime.feeds import shapes_of

    sizes = shapes_of(shapes, model.graph.inputs)
    return [replace(info, shape=shape) for info, shape in zip(model.inputs, sizes, strict=True)]


def read_inputs(
    inputs: Sequence["TensorInfo"], given: Sequence[str], file_layout: str | None = None
) -> dict[str, "Array"]:
    """Those of `inputs` that have a file."""
    from workbench.tensors.files import PICTURE_ENDINGS, read_tensor

    if file_layout and not any(x.layout for x in inputs):
        raise InputError("the model does not show its own layout, so --file-layout cannot be used")
    feed = {}
    for x in (x for x in inputs if x.alias):
        given = [x.name + text.removeprefix(x.alias) if text.startswith(x.alias + "=") else text for text in given]
    files = files_by_name(given, [x.name for x in inputs], "input")
    for x in (x for x in inputs if x.name in files):
        try:
            stored = file_layout.upper() if file_layout and x.layout else None
            feed[x.name] = read_tensor(files[x.name], x.shape, x.dtype, layout=x.layout, file_layout=stored)
        except InputError as problem:
            raise InputError(f"input {x.name!r}: {problem}") from problem
        if files[x.name].lower().endswith(PICTURE_ENDINGS) and x.dtype.kind == "f":
            complain("note", f"input {x.name!r} holds the picture's samples as they are stored, with no scaling")
    return feed


def write_outputs(outputs: Mapping[str, "Array"], given: Sequence[str], model: "Model") -> None:
    from workbench.tensors.files import write_tensor

    layouts = {info.name: info.layout for info in model.outputs}
    for name, file in files_by_name(given, list(outputs), "output").items():
        write_tensor(file, outputs[name], layout=layouts[name])
