"""OpenVINO's intermediate representation, versions 10 and 11: the graph in an `.xml`, the weights in a `.bin`."""

from workbench.formats.openvino import (  # noqa: F401 (each registers its lowerings)
    arithmetic,
    control,
    detection,
    interpolate,
    layers,
    movement,
    normalisation,
    quantization,
    recurrent,
    reductions,
    sampling,
    sequences,
)
from workbench.formats.openvino.dialect import DIALECT
from workbench.formats.openvino.reader import read, recognises

__all__ = ["DIALECT", "read", "recognises"]
