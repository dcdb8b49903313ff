"""Where a model's tokens lie on the picture, and where its attention looks. All is worked out from the graph."""

from workbench.vision.tokens.attention import Attention, TokenMap
from workbench.vision.tokens.grid import Grid, Stretch

__all__ = ["Attention", "Grid", "Stretch", "TokenMap"]
