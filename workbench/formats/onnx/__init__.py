"""ONNX: binary and text files, and the operators of opset 7 and later."""

from workbench.formats.onnx.lowerings import DIALECT
from workbench.formats.onnx.read import read, recognises

__all__ = ["DIALECT", "read", "recognises"]
