"""PaddlePaddle: a graph as `.pdmodel` (protobuf) or as Paddle 3's `.json`, with its weights in `.pdiparams`."""

from workbench.formats.paddle import (  # noqa: F401 (they fill the dialect)
    activations,
    arithmetic,
    detection,
    indexing,
    layers,
    recurrent,
    sampling,
    shapes,
)
from workbench.formats.paddle.dialect import DIALECT
from workbench.formats.paddle.reader import read, recognises

__all__ = ["DIALECT", "read", "recognises"]
