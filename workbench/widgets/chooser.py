"""Choosing the picture for a model: a sample, a path, an upload or a drawn digit."""

from base64 import b64encode
from collections.abc import Callable
from io import BytesIO
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageOps
import traitlets

from workbench import samples
from workbench.tensors.types import Array
from workbench.views.prediction.parts import Photo
from workbench.views.scene import Scene, row
from workbench.vision.images import read_image
from workbench.vision.pipeline import Pipeline
from workbench.widgets.reach import typed_path
from workbench.widgets.sources import script, style
from workbench.widgets.uploads import Receiver

UPLOAD_LIMIT = 100_000_000
_READS_SCENES = "digit_transformer"  # the sample that was trained on small digits among scraps


def takes_digits(pipeline: Pipeline) -> bool:
    """Whether it classifies small grey pictures that one digit fills."""
    if pipeline.model.name == _READS_SCENES:
        return False
    known = pipeline.preprocessing
    return pipeline.task == "classification" and known.channels == "L" and all((s or 0) <= 64 for s in known.size)


def sample_images(pipeline: Pipeline) -> dict[str, Array]:
    """The built-in pictures that suit a model, by title."""
    if pipeline.model.name == _READS_SCENES:
        return {f"Digit {digit}": read_image(samples.scene(digit).image) for digit in range(10)}
    if takes_digits(pipeline):
        return {f"Digit {digit}": read_image(image) for digit, image in enumerate(samples.digits().images[:10])}
    return {"Photo": samples.photo()} | ({"Noisy photo": samples.photo(noise=25)} if pipeline.task == "image" else {})


def first_image(pipeline: Pipeline) -> Array:
    """The picture to start with, when the user gives none."""
    sample = samples.CATALOGUE.get(pipeline.model.name)
    return sample.image() if sample else next(iter(sample_images(pipeline).values()))


class ImageChooser(Receiver):
    """Calls `use` with each picture that the user chooses, and shows any error that this raises."""

    _esm = script("chooser.js")
    _css = style("uploads.css", "chooser.css")

    _samples = traitlets.List(traitlets.List(traitlets.Unicode())).tag(sync=True)
    _current = traitlets.Unicode().tag(sync=True)  # the title of the sample in use
    _drawable = traitlets.Bool().tag(sync=True)

    def __init__(self, pipeline: Pipeline, use: Callable[[Array], object]) -> None:
        super().__init__(UPLOAD_LIMIT)
        self._use = use
        self._images = sample_images(pipeline)
        self._drawable = takes_digits(pipeline)
        self._samples = [[title, thumbnail(image, 56)] for title, image in self._images.items()]

    def mark(self, image: Array) -> None:
        """Show which sample, if any, is the picture in use."""
        self._current = next((title for title, sample in self._images.items() if np.array_equal(sample, image)), "")

    def scene(self) -> Scene:
        return row([Scene(56, 56, [Photo.within(image, 0, 0, 56, 56).image()]) for image in self._images.values()], 4)

    def on_sample(self, title: str) -> None:
        self._use(self._images[title])

    def on_path(self, path: str) -> None:
        self._use(read_image(typed_path(path)))

    def on_drawing(self, buffers: list[memoryview]) -> None:
        self._use(read_image(buffers[0]))

    def receive(self, paths: list[Path]) -> None:
        try:
            image = read_image(paths[0])
        finally:
            self.discard_uploads()
        self._use(image)


def thumbnail(image: Array, side: int) -> str:
    """The top square of a picture, as the `src` of an `img`."""
    PIL.ImageOps.fit(PIL.Image.fromarray(image), (side, side), centering=(0.5, 0)).save(file := BytesIO(), "PNG")
    return f"data:image/png;base64,{b64encode(file.getvalue()).decode()}"
