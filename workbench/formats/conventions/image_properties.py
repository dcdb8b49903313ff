"""The `Image.*` properties of the ONNX standard, whose keys and values may be in any letter case."""

from workbench.formats.files import ModelFile
from workbench.graph.metadata import ImageHints, Metadata
from workbench.graph.source import SourceGraph

_CHANNELS = {"gray8": "L", "rgb8": "RGB", "bgr8": "BGR"}
_RANGES = {
    "nominalrange_0_255": (0, 255),
    "normalized_0_1": (0, 1),
    "normalized_1_1": (-1, 1),
    "nominalrange_16_235": (16, 235),
}


def read(source: SourceGraph, file: ModelFile) -> Metadata | None:
    entries = {key.lower(): value.strip().lower() for key, value in source.metadata.properties.items()}
    hints = ImageHints(
        channels=_CHANNELS.get(entries.get("image.bitmappixelformat", "")),
        range=_RANGES.get(entries.get("image.nominalpixelrange", "")),
    )
    return Metadata(image=hints) if hints.given else None
