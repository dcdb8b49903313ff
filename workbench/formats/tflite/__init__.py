"""TensorFlow Lite, also called LiteRT: a FlatBuffer of channels-last operators, in floats or quantized."""

from workbench.formats.tflite import arithmetic, detection, layers, movement, recurrent  # noqa: F401 (they fill the dialect)
from workbench.formats.tflite.dialect import DIALECT
from workbench.formats.tflite.reader import read, recognises

__all__ = ["DIALECT", "read", "recognises"]
