"""From a picture to a prediction: images, labels, preprocessing, and the decoding of a model's outputs.

The names here are those that a `decode` function or a hand-made preprocessing needs.
"""

from workbench.vision.preprocessing import Preprocessing
from workbench.vision.results import (
    Classification,
    Custom,
    Depth,
    Detections,
    Embedding,
    Keypoints,
    Picture,
    Prediction,
    Segmentation,
    Text,
)

__all__ = [
    "Classification",
    "Custom",
    "Depth",
    "Detections",
    "Embedding",
    "Keypoints",
    "Picture",
    "Prediction",
    "Preprocessing",
    "Segmentation",
    "Text",
]
