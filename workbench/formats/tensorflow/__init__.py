"""TensorFlow's frozen graphs: a `GraphDef` in binary or text protobuf, with its weights as constants."""

from workbench.formats.tensorflow import arithmetic, detection, layers, movement, quantized  # noqa: F401 (they fill the dialect)
from workbench.formats.tensorflow.dialect import DIALECT
from workbench.formats.tensorflow.reader import read, recognises

__all__ = ["DIALECT", "read", "recognises"]
