"""Small data sets, and models whose answers can be worked out by hand."""

import json
import os
import time
from pathlib import Path

import numpy as np
import PIL.Image

import workbench as wb
from tests.vision.made import onnx_model
from workbench.vision import Classification, Detections, Segmentation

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


def box_pipeline(**options):
    """It finds exactly the boxes that `scene` paints."""
    return passing_pipeline("detection", **{"decode": patches} | options)


def scene(boxes, size=(40, 60), level=255):
    """Black, with a box (class, left, top, right, bottom) in each class's channel."""
    pixels = np.zeros((*size, 3), np.uint8)
    for index, left, top, right, bottom in boxes:
        pixels[top:bottom, left:right, index] = level
    return pixels


def reading_pipeline(task, count, labels=None):
    """It gives the class that is written in the pixels: an image's grey level, or each pixel's."""

    def decode(raw):
        levels = raw.image[..., 0]
        if task == "segmentation":
            return Segmentation.of(raw, np.eye(count)[levels].transpose(2, 0, 1))
        return Classification.of(raw, np.eye(count)[levels[0, 0]])

    return passing_pipeline(task, decode=decode, labels=labels)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def coco_document(scenes, size=(40, 60)):
    """For `scenes`, which has each image's boxes by its name. The categories' ids have gaps, as COCO's do."""
    ids = (3, 7, 90)
    document = {"images": [], "annotations": [], "categories": []}
    document["categories"] += [{"id": number, "name": name} for number, name in zip(ids, COLOURS, strict=True)]
    for number, (name, boxes) in enumerate(scenes.items(), 1):
        document["images"].append({"id": number, "file_name": name, "height": size[0], "width": size[1]})
        for index, left, top, right, bottom in boxes:
            place = {"image_id": number, "category_id": ids[index], "bbox": [left, top, right - left, bottom - top]}
            document["annotations"].append({"id": len(document["annotations"]) + 1, "iscrowd": 0, **place})
    return document


# One box of the three is not annotated, and one that is annotated is not there.
PAINTED = {"a.png": [(0, 6, 4, 30, 20), (1, 30, 10, 54, 36)], "b.png": [(2, 12, 8, 42, 32)]}
ANNOTATED = {"a.png": [(0, 6, 4, 30, 20)], "b.png": [(2, 12, 8, 42, 32), (0, 45, 2, 57, 10)]}
# Red has half its boxes found: 51 of COCO's 101 recalls. Blue has all, and green has none to find.
BOX_FIGURES = dict.fromkeys(("map", "map50", "map75"), (51 / 101 + 1) / 2) | {"precision": 2 / 3, "recall": 2 / 3}


def painted_folder(folder):
    for name, boxes in PAINTED.items():
        save(folder / name, scene(boxes))
    return folder


def version_1_calls(folder):
    """Makes the data of the results in fixtures/, and gives the arguments with which version 1 wrote each."""
    write(folder / "boxes.json", json.dumps(coco_document(ANNOTATED)))
    save(folder / "masks" / "a.png", np.array([[0, 0, 1, 255]] * 8, np.uint8))
    save(
        folder / "pixels" / "a.png",
        np.array([[COLOURS[name] for name in ("red", "green", "green", "blue")]] * 8, "uint8"),
    )
    write(folder / "pixels" / "b.png", b"")
    pair = [colour_pipeline(), colour_pipeline(gains=(1, 9, 1))]
    return {
        "version-1-boxes.csv": (box_pipeline(), painted_folder(folder / "scenes"), folder / "boxes.json"),
        "version-1-masks.csv": (passing_pipeline("segmentation"), folder / "pixels", folder / "masks"),
        "version-1-pair.csv": (pair, colour_folder(folder / "colours")),
    }
