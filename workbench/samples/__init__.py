"""Small trained models and pictures that need no network. The scripts `scripts/train_*.py` make the models.

    pipeline = wb.Pipeline(wb.samples.denoiser())
    pipeline(wb.samples.photo(noise=25))

Each model credits its training data in `model.metadata.properties["credit"]`, as does data/README.md.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from workbench.errors import InputError
from workbench.model import Model, load
from workbench.samples.clutter import Scene, strew
from workbench.tensors.types import Array
from workbench.vision.images import read_image, to_bytes

__all__ = ["denoiser", "digit_classifier", "digit_transformer", "digits", "photo", "scene"]

_DATA = Path(__file__).parent / "data"


class Digits(NamedTuple):
    images: Array  # [500, 28, 28] uint8, light on dark
    labels: Array  # [500], in the order 0, 1, ... 9, 0, 1, ...


@dataclass(frozen=True)
class Sample:
    """A model with a picture that suits it, each made when it is asked for."""

    title: str
    model: Callable[[], Model]
    image: Callable[[], Array]


def denoiser() -> Model:
    """Removes Gaussian noise of sigma 5 to 45 from colour pictures of any size: N x 3 x H x W in and out, 0..1."""
    return load(_DATA / "denoiser.onnx")


def digit_classifier(format: Literal["onnx", "tflite", "openvino"] = "onnx") -> Model:
    """Ten probabilities for a handwritten digit, light on dark or dark on light: N x 1 x 28 x 28 in, 0..1.

    The other formats hold the same network with float16 weights, and TFLite's takes N x 28 x 28 x 1.
    """
    endings = {"onnx": "onnx", "tflite": "tflite", "openvino": "xml"}
    if format not in endings:
        raise InputError(f"the digit classifier comes in {', '.join(map(repr, endings))}, and not in {format!r}")
    return load(_DATA / f"digit_classifier.{endings[format]}")


def digit_transformer() -> Model:
    """A tiny vision transformer that gives ten probabilities for a `scene`: 1 x 1 x 56 x 56 in, 0..1."""
    return load(_DATA / "digit_transformer.onnx")


def scene(*labels: int, seed: int = 0) -> Scene:
    """A 56 x 56 `image` of one or two of the `digits` among scraps, as in `scene(3, 7)`, and `masks` of their places.

    `seed` chooses the handwriting, the places and the scraps. The seeds 0 to 49 each have another handwriting.
    """
    if len(labels) > 2 or not all(label in range(10) for label in labels):
        raise InputError(f"a scene holds up to two digits from 0 to 9, as in scene(3, 7), and not {labels}")
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"seed must be a whole number from 0 up, not {seed!r}")
    images = digits().images
    chosen = [images[(10 * seed + int(label)) % len(images)] for label in labels]
    return strew(chosen, images, np.random.default_rng([seed, *map(int, labels)]))


def digits() -> Digits:
    """Labelled MNIST digits that no sample was trained on."""
    with np.load(_DATA / "digits.npz") as arrays:
        return Digits(arrays["images"], arrays["labels"].astype(np.int64))


def photo(noise: float = 0) -> Array:
    """A 600 x 512 x 3 portrait of Grace Hopper that the denoiser was not trained on.

    `noise` is the sigma, in levels of 0..255, of Gaussian noise to add. It is the same noise every time.
    """
    from matplotlib import get_data_path

    if not noise >= 0:
        raise InputError(f"noise is a standard deviation, such as 25, and cannot be {noise}")
    image = read_image(Path(get_data_path(), "sample_data", "grace_hopper.jpg"))
    return to_bytes(image + np.random.default_rng(0).normal(0, noise, image.shape)) if noise else image


CATALOGUE = {
    "denoiser": Sample("Photo denoiser", denoiser, lambda: photo(noise=25)),
    "digit_classifier": Sample("Digit classifier", digit_classifier, lambda: read_image(digits().images[3])),
    "digit_transformer": Sample("Digit transformer", digit_transformer, lambda: read_image(scene(3).image)),
}
