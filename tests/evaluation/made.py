"""Small data sets, and models whose answers can be worked out by hand."""

import os
import time
from pathlib import Path

import numpy as np
import PIL.Image

import workbench as wb
from tests.vision.made import onnx_model
from workbench.vision import Classification, Detections

COLOURS = {"red": (200, 30, 10), "green": (20, 180, 40), "blue": (10, 60, 220)}


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    PIL.Image.fromarray(pixels).save(path)
    return path


def plain(colour, size=(8, 8)):
    return np.full((*size, 3), COLOURS.get(colour, colour), np.uint8)


def colour_pipeline(gains=(1, 1, 1), **options):
    """Its class is the brightest of an image's channels, each multiplied by its gain."""
    nodes = [("GlobalAveragePool", "x", "mean", {}), ("Flatten", "mean", "flat", {}), ("Mul", "flat gains", "y", {})]
    model = onnx_model(nodes, {"x": (1, 3, 8, 8)}, ["y"], {"gains": 4 * np.array(gains, np.float32)})
    return wb.Pipeline(model, "classification", **options_of(options))


def passing_pipeline(task, **options):
    """Its output is its input, of any size: as a mask, each pixel's class is its brightest channel."""
    model = onnx_model([("Relu", "x", "y", {})], {"x": (1, 3, "h", "w")}, ["y"])
    return wb.Pipeline(model, task, **options_of(options) | {"size": (None, None)})


def options_of(given):
    return {"labels": list(COLOURS), "backends": ["reference"], "range": (0, 1), "fit": "stretch"} | given


def patches(raw):
    """A decoder that finds the box round each channel's bright pixels, and scores it by their brightness."""
    planes = raw.values[0][0]
    found = [(index, *np.nonzero(plane > 0.2)) for index, plane in enumerate(planes) if plane.max() > 0.2]
    corners = [[x.min(), y.min(), x.max() + 1, y.max() + 1] for _, y, x in found]
    classes = [index for index, _, _ in found]
    fractions = np.reshape(corners, (-1, 4)) / np.tile(planes.shape[:0:-1], 2)
    return Detections.of(raw, fractions, planes[classes].max((1, 2)), classes)


def colour_folder(folder):
    """Two images of each colour, and a blue one among the red."""
    for colour in COLOURS:
        for number in (1, 2):
            save(folder / colour / f"{number}.png", plain(colour))
    save(folder / "red" / "stray.png", plain("blue"))
    return folder


def digit_folder(folder, count):
    """The sample digits, of which every third is mirrored so that there are mistakes to find."""
    images, labels = wb.samples.digits()
    for number in range(count):
        save(folder / str(labels[number]) / f"{number:03}.png", images[number].T if number % 3 == 0 else images[number])
    return folder


class Gated:
    """A decoder that waits, after `free` images in one process, until the file "open" is in its folder."""

    def __init__(self, folder, free):
        self.folder, self.free, self.seen = Path(folder), free, 0

    def __setstate__(self, state):
        vars(self).update(state)
        with (self.folder / f"received-{os.getpid()}").open("a") as file:
            file.write("+")

    def __call__(self, raw):
        self.seen += 1
        if self.seen > self.free:
            (self.folder / f"waiting-{os.getpid()}").touch()
            wait_for(lambda: (self.folder / "open").exists())
        return Classification.of(raw, raw.values[0])


def wait_for(condition, patience_s=120):
    deadline = time.monotonic() + patience_s
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result
