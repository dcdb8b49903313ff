"""ONNX's operators in terms of ours. Importing a module here enters its lowerings in the dialect."""

from workbench.formats.onnx.dialect import DIALECT
from workbench.formats.onnx.lowerings import elementwise, layers, pieces, reductions, resize, shapes

__all__ = ["DIALECT", "elementwise", "layers", "pieces", "reductions", "resize", "shapes"]
