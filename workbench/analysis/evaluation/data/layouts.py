"""Where data sets keep their images and their truth, by the names of their folders."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from workbench.analysis.evaluation.data.coco import read_coco_data
from workbench.analysis.evaluation.data.folders import child_named, images_in, pair_files, stem_of
from workbench.analysis.evaluation.data.lists import read_listed
from workbench.analysis.evaluation.data.masks import read_pairs
from workbench.analysis.evaluation.data.types import Data, Images
from workbench.analysis.evaluation.data.voc import read_voc
from workbench.analysis.evaluation.data.yolo import (
    NAME_FILES,
    Description,
    described_images,
    description_in,
    read_yolo,
)
from workbench.errors import InputError
from workbench.vision.folders import files_in, is_image
from workbench.wording import some

_IMAGE_FOLDERS = ("images", "JPEGImages", "leftImg8bit")
_BOX_FOLDERS = ("labels", "Annotations")
_MASK_FOLDERS = ("gtFine", "SegmentationClass", "masks", "annotations", "gtCoarse")
_HELD_OUT = ("val", "valid", "validation", "test", "testing")  # in the order in which they are preferred
_SPLIT = re.compile(r"(train|training|trainval|train_extra|val|valid|validation|test|testing)\d*", re.IGNORECASE)


def with_truth(images: Images, truth: Path, task: str | None, description: Description | None = None) -> Data:
    """The images with what is in the folder `truth`: masks or clean pictures, VOC's XML files or YOLO's text files."""
    files, _ = files_in(truth)
    pictures = list(filter(is_image, files))
    if pictures and task != "detection":
        return read_pairs(images, truth, pictures, description and description.legend)
    if documents := _ending_in(files, ".xml"):
        return read_voc(images, truth, documents)
    texts = [file for file in _ending_in(files, ".txt") if file.rpartition("/")[2].lower() not in NAME_FILES]
    pairs = pair_files(images.names, texts, truth)
    if any(pairs.values()):
        named = {name: file or f"{stem_of(name)}.txt" for name, file in pairs.items()}
        return read_yolo(images, truth, named, description)
    if len(tables := _ending_in(files, ".json")) == 1:
        return read_coco_data(truth / tables[0], images.folder)
    if pictures:
        return read_pairs(images, truth, pictures)
    holds = f"it holds {some(files)}" if files else "it is empty"
    raise InputError(f"no file in {str(truth)!r} is the mask or the boxes of {some(images.names)}; {holds}")


def with_usual_truth(images: Images, task: str | None, description: Description | None = None) -> Data | None:
    """The images with the truth that lies where data sets for this task keep it, if there is any."""
    if task == "segmentation":
        own = [str(description.fields["masks_dir"])] if description and "masks_dir" in description.fields else []
        for truth in _counterparts(images.folder, *own, *_MASK_FOLDERS):
            if any(map(is_image, files_in(truth)[0])):
                return with_truth(images, truth, task, description)
    if task == "detection":
        for truth in _counterparts(images.folder, *_BOX_FOLDERS):
            if _has_boxes_of(images, truth):
                return with_truth(images, truth, task, description)
        if _has_boxes_of(images, images.folder):
            beside = with_truth(images, images.folder, task, description)
            if any(annotation.boxes for annotation in beside.annotations.values()):  # else they may be captions
                return beside
        if own_file := child_named(images.folder, "_annotations.coco.json"):  # Roboflow's
            return read_coco_data(own_file, images.folder)
        return _with_labels_of_each(images, description)
    return None


def read_described(description: Description, task: str | None) -> Data:
    """The data set of a `data.yaml`."""
    images = described_images(description)
    if task in ("detection", "segmentation"):
        wanted = "labels" if task == "detection" else "masks"
        note = f"there is no folder {wanted!r} beside 'images' with a file for an image, such as {images.names[0]!r}"
        return with_usual_truth(images, task, description) or unlabelled(images._replace(notes=(*images.notes, note)))
    return unlabelled(images)


def read_data_set(root: Path, task: str | None) -> Data | None:
    """The held-out part of a whole data set, or a folder of its images, if the folders are named as usual."""
    if task == "classification":
        split = _held_out(root)
        found = by_subfolders(_noting_split(images_in(split), root)) if split != root else None
        return found if found and any(found.labels.values()) else None
    if task not in ("detection", "segmentation"):
        return None
    description = description_in(root)
    if description and description.split:
        return read_described(description, task)
    if task == "detection" and (files := sorted(root.glob("annotations/instances_val*.json"))):
        found = read_coco_data(files[-1], coco_images(files[-1]))
        return replace(found, notes=(f"these are the images of {files[-1].name}", *found.notes))
    sets = child_named(root, "ImageSets")
    lists = sets and child_named(sets, "Main" if task == "detection" else "Segmentation")
    if lists and (file := child_named(lists, *(f"{split}.txt" for split in _HELD_OUT))):
        return read_image_set(file, task)
    split = _held_out(root)
    inner = child_named(split, *_IMAGE_FOLDERS)
    folder = _held_out(inner) if inner and inner.is_dir() else split
    return with_usual_truth(_noting_split(images_in(folder), root), task, description)


def is_image_set(file: Path) -> bool:
    """Whether it is one of Pascal VOC's lists, such as `ImageSets/Main/val.txt`."""
    return file.parent.parent.name.lower() == "imagesets"


def read_image_set(file: Path, task: str | None) -> Data:
    root = file.parent.parent.parent
    listed = read_listed(file, child_named(root, *_IMAGE_FOLDERS) or root)
    images = Images(listed.folder, list(listed.labels), (f"these are the images of {file.name}", *listed.notes))
    return with_usual_truth(images, task) or unlabelled(images)


def coco_images(file: Path) -> Path:
    """The folder of the images of an annotation file: `val2017` for `annotations/instances_val2017.json`."""
    if file.parent.name.lower() != "annotations":
        return file.parent
    root = file.parent.parent
    split = file.stem.rpartition("_")[2]
    usual = (root / split, root / "images" / split, root / "images")
    return next((folder for folder in usual if folder.is_dir()), root)


def by_subfolders(images: Images) -> Data:
    labels = {name: name.partition("/")[0] if "/" in name else "" for name in images.names}
    return Data(images.folder, labels, "subfolders", images.folder, images.notes)


def unlabelled(images: Images) -> Data:
    return Data(images.folder, dict.fromkeys(images.names, ""), "subfolders", images.folder, images.notes)


def _held_out(folder: Path) -> Path:
    """The validation or test split, if the folder is divided into splits. Otherwise the folder itself."""
    try:
        names = [entry.name for entry in os.scandir(folder) if entry.is_dir() and entry.name[0] not in "._"]
    except OSError:
        return folder
    if not all(map(_SPLIT.fullmatch, names)):  # among other names, "train" is a class
        return folder
    for wanted in _HELD_OUT:
        for name in sorted(names, reverse=True):
            if name.lower().rstrip("0123456789") == wanted:
                return folder / name
    return folder


def _noting_split(images: Images, root: Path) -> Images:
    if images.folder == root:
        return images
    note = f"these are the images in {images.folder.relative_to(root).as_posix()!r}"
    return images._replace(notes=(note, *images.notes))


def _counterparts(folder: Path, *names: str) -> Iterator[Path]:
    """The folders that have one of these names where `folder`'s path has `images`, or another such name."""
    for above in (folder, *folder.parents):
        if above.name.lower() in map(str.lower, _IMAGE_FOLDERS):
            for name in names:
                sibling = child_named(above.parent, name)
                if sibling and (sibling / folder.relative_to(above)).is_dir():
                    yield sibling / folder.relative_to(above)
            return


def _has_boxes_of(images: Images, truth: Path) -> bool:
    stems = {stem_of(name).casefold() for name in images.names}
    return any(stem_of(file).casefold() in stems for file in _ending_in(files_in(truth)[0], ".xml", ".txt"))


def _with_labels_of_each(images: Images, description: Description | None) -> Data | None:
    """For a list whose paths each lead through a folder `images`, beside which YOLO has `labels`."""
    files = {name: re.sub(r"^(.*/|)images/", r"\1labels/", stem_of(name)) + ".txt" for name in images.names}
    if not any((images.folder / file).is_file() for file in files.values()):
        return None
    return read_yolo(images, images.folder, files, description)


def _ending_in(files: list[str], *endings: str) -> list[str]:
    return [file for file in files if file.lower().endswith(endings)]
