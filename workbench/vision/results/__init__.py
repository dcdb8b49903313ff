"""What a model made of a picture, as plain data in the picture's own coordinates.

Each kind has a constructor `of(raw, ...)` that takes results in the model's terms, for the built-in heads and for a
user's `decode` function alike.
"""

from workbench.vision.results.boxes import Box, Detections
from workbench.vision.results.classes import Classification
from workbench.vision.results.embedding import Embedding
from workbench.vision.results.maps import UNSEEN, Depth, Picture, Segmentation
from workbench.vision.results.points import Keypoints
from workbench.vision.results.prediction import Custom, Prediction, Score
from workbench.vision.results.text import Text

__all__ = [
    "UNSEEN",
    "Box",
    "Classification",
    "Custom",
    "Depth",
    "Detections",
    "Embedding",
    "Keypoints",
    "Picture",
    "Prediction",
    "Score",
    "Segmentation",
    "Text",
]
