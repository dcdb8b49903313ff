"""A folder of masks or clean pictures, and the conventions of Cityscapes and ADE20K."""

import re
from pathlib import Path

from workbench.analysis.evaluation.data.folders import child_named, pair_files
from workbench.analysis.evaluation.data.types import Data, Images, Legend
from workbench.errors import InputError
from workbench.wording import some

# Of its ids from 0 to 33, Cityscapes scores these. Their order is that of its "train ids".
_CITYSCAPES_CLASSES = {
    7: "road",
    8: "sidewalk",
    11: "building",
    12: "wall",
    13: "fence",
    17: "pole",
    19: "traffic light",
    20: "traffic sign",
    21: "vegetation",
    22: "terrain",
    23: "sky",
    24: "person",
    25: "rider",
    26: "car",
    27: "truck",
    28: "bus",
    31: "train",
    32: "motorcycle",
    33: "bicycle",
}
CITYSCAPES = Legend(
    list(_CITYSCAPES_CLASSES.values()),
    {str(number): None for number in range(34)} | {str(number): at for at, number in enumerate(_CITYSCAPES_CLASSES)},
)
# The scene parsing benchmark numbers 150 classes from 1, and does not count 0.
ADE20K = Legend([""] * 150, {"0": None} | {str(position + 1): position for position in range(150)})

_CITYSCAPES_IMAGE = re.compile(r"_leftImg8bit(?=\.\w+$)")
_CITYSCAPES_MASKS = {"labelTrainIds": Legend.counting(CITYSCAPES.names), "labelIds": CITYSCAPES}


def read_pairs(images: Images, truth: Path, files: list[str], legend: Legend | None = None) -> Data:
    """`files` are the images within `truth`. An image that has no partner among them has no label."""
    names = list(images.names)
    if truth != images.folder and truth.is_relative_to(images.folder):
        names = [name for name in names if not (images.folder / name).is_relative_to(truth)]
    labels, own_legend = _cityscapes_pairs(names, truth, files) or (pair_files(names, files, truth), None)
    if not any(labels.values()):
        raise InputError(f"no file in {str(truth)!r}, such as {files[0]!r}, is named like an image: {some(names)}")
    if own_legend is None and _is_ade20k(truth, files):
        own_legend = ADE20K
    return Data(images.folder, labels, "files", truth, images.notes, legend or own_legend)


def _cityscapes_pairs(names: list[str], truth: Path, files: list[str]) -> tuple[dict[str, str], Legend] | None:
    """`X_leftImg8bit.png` has several files named `X_gtFine_*`, of which one or two hold classes."""
    frames = {name: _CITYSCAPES_IMAGE.sub("", name) for name in names}
    choices = []
    for kind, legend in _CITYSCAPES_MASKS.items():
        ending = re.compile(rf"_gt(Fine|Coarse)_{kind}(?=\.\w+$)")
        if masks := {ending.sub("", file): file for file in files if ending.search(file)}:
            pairs = pair_files(list(frames.values()), list(masks), truth)
            choices.append(({name: masks.get(pairs[frame], "") for name, frame in frames.items()}, legend))
    return max(choices, key=lambda choice: sum(map(bool, choice[0].values())), default=None)


def _is_ade20k(truth: Path, files: list[str]) -> bool:
    has_its_names = all(re.search(r"(^|/)ADE_(train|val)_\d+\.\w+$", file) for file in files)
    return has_its_names or any(child_named(folder, "objectInfo150.txt") for folder in list(truth.parents)[:2])
