"""MindSpore Lite's `.ms`: a FlatBuffer whose convolutions and pools are channels-last. Float models run."""

from workbench.formats.mindspore import arithmetic, layers, movement  # noqa: F401 (they fill the dialect)
from workbench.formats.mindspore.dialect import DIALECT
from workbench.formats.mindspore.reader import read, recognises

__all__ = ["DIALECT", "read", "recognises"]
