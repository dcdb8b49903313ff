"""What every reader of a data set gives."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

Place: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = Literal["subfolders", "list", "files", "annotations"]
Corners: TypeAlias = tuple[float, float, float, float]  # left, top, right, bottom
Size: TypeAlias = tuple[int, int]  # width, height


class Role(IntEnum):
    """Only a counted box must be found. Finding one of the others is neither right nor wrong."""

    COUNTED = 0
    CROWD = 1  # COCO's box around many objects
    DIFFICULT = 2  # Pascal VOC's


class DrawnBox(NamedTuple):
    """`label` is what the data stores for the class: a number or a name."""

    label: str
    corners: Corners
    role: Role = Role.COUNTED


class Annotation(NamedTuple):
    """The boxes of one image, in pixels or as fractions of its sides.

    `size` is the image's, if the annotation states it. `problem` says why the annotation cannot be used.
    """

    boxes: Sequence[DrawnBox] = ()
    size: Size | None = None
    in_fractions: bool = False
    problem: str = ""


class Legend(NamedTuple):
    """The classes that a data set lists, in its own order. A name is "" if the data does not give it.

    `positions` leads from each number that the data stores to a place in `names`, or to None if it is not counted.
    """

    names: Sequence[str]
    positions: Mapping[str, int | None]

    @classmethod
    def counting(cls, names: Sequence[str]) -> "Legend":
        """For data that numbers these classes from 0."""
        return cls(names, {str(position): position for position in range(len(names))})


@dataclass(frozen=True)
class Data:
    """`labels` maps each image's path within `folder` to its label, or to "".

    By `source`, a label is the name of a subfolder, a cell of a list, a file's path within `truth`, or the key of the
    image's entry in `annotations`. A cell may be such a path too. `boxes_per_class` is the most of one class in one
    image that the format's own evaluation looks at.
    """

    folder: Path
    labels: Mapping[str, str]
    source: Source
    truth: Path
    notes: tuple[str, ...] = ()
    legend: Legend | None = None
    annotations: Mapping[str, Annotation] = field(default_factory=dict)
    boxes_per_class: int | None = None


class Images(NamedTuple):
    """The paths of some images within a folder, and notes for the user."""

    folder: Path
    names: Sequence[str]
    notes: tuple[str, ...] = ()


def ordered_corners(x1: float, y1: float, x2: float, y2: float) -> Corners:
    """Some tools store a box that was dragged up or to the left with its corners the other way round."""
    return min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)
