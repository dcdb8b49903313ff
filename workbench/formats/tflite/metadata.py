"""Labels and normalisation: a second FlatBuffer inside the model, and a zip archive appended to the file."""

import io
import zipfile
import zlib
from collections.abc import Mapping
from typing import Any

from workbench.errors import ModelError, require
from workbench.formats.flatbuffer import BYTE, FLOAT, TEXT, UINT, UNREAD, Table, Union, Vector, decode
from workbench.graph.metadata import ImageHints, Metadata
from workbench.tensors.types import Array

_IMAGE, _NORMALIZATION = 2, 1  # tags in their unions
_LABELS = (2, 3)  # the types of file that name the indices of an axis, or the values of a tensor
_MOST_LABEL_BYTES = 2**24
_CHANNELS: dict[int, Any] = {1: "RGB", 2: "L"}

_TENSOR = Table(
    name=UNREAD,
    description=UNREAD,
    dimension_names=UNREAD,
    content=Table(properties=Union({_IMAGE: Table(color_space=BYTE, default_size=Table(width=UINT, height=UINT))})),
    process_units=Vector(Table(options=Union({_NORMALIZATION: Table(mean=Vector(FLOAT), std=Vector(FLOAT))}))),
    stats=UNREAD,
    associated_files=Vector(Table(name=TEXT, description=UNREAD, type=BYTE)),
)
_SUBGRAPH = Table(name=UNREAD, description=UNREAD, inputs=Vector(_TENSOR), outputs=Vector(_TENSOR))
METADATA = Table(name=TEXT, description=TEXT, version=TEXT, subgraphs=Vector(_SUBGRAPH), author=TEXT, license=TEXT)


def read_metadata(data: bytes, entries: Mapping[str, Array], producer: str, subgraph: int) -> Metadata:
    """`data` is the whole file, and `entries` are its named buffers. Each subgraph has its own labels."""
    properties = {"producer": producer} if producer else {}
    if "TFLITE_METADATA" not in entries:
        return Metadata(properties=properties)
    model = decode(entries["TFLITE_METADATA"].tobytes(), METADATA, "the TFLite file's metadata")
    properties |= {name: text for name, text in model.items() if text and isinstance(text, str)}
    main: dict[str, Any] = next(iter(model["subgraphs"][subgraph:]), {"inputs": [], "outputs": []})
    files = [
        file["name"] for output in main["outputs"] for file in output["associated_files"] if file["type"] in _LABELS
    ]
    labels = _labels(data, files[0]) if files else ()
    if files and not labels:
        properties["labels"] = f"{files[0]}, which is missing from the end of the file"
    return Metadata(labels, _hints(main["inputs"][0]) if main["inputs"] else ImageHints(), properties)


def _hints(tensor: dict[str, Any]) -> ImageHints:
    image = tensor["content"]["properties"][1] if tensor["content"] else {}
    size = image.get("default_size")
    units = (unit["options"][1] for unit in tensor["process_units"])
    normalization: dict[str, Any] = next(filter(None, units), {})
    return ImageHints(
        size=(size["height"], size["width"]) if size and all(size.values()) else None,
        channels=_CHANNELS.get(image.get("color_space", 0)),
        mean=tuple(normalization.get("mean", ())) or None,
        std=tuple(normalization.get("std", ())) or None,
    )


def _labels(data: bytes, name: str) -> tuple[str, ...]:
    """The lines of a file in the archive. There are none if a tool that rewrote the model dropped the archive."""
    if not zipfile.is_zipfile(io.BytesIO(data)):
        return ()
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if name not in archive.namelist():
                return ()
            require(archive.getinfo(name).file_size <= _MOST_LABEL_BYTES, f"its labels file {name!r} is too large")
            text = archive.read(name).decode("utf-8-sig", errors="replace")
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as problem:
        raise ModelError(f"its labels file {name!r} is damaged; download the model again") from problem
    return tuple(line.strip() for line in text.rstrip().splitlines())
