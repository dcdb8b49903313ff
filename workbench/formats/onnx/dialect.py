"""The table of ONNX lowerings."""

from workbench.formats.lowering import Dialect

DIALECT = Dialect("onnx")
lowers = DIALECT.lowers
