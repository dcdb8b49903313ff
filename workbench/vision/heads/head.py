"""What a head is: a way in which models lay out their results, with the means to recognise it and to read it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Literal, TypeAlias

from workbench.errors import InputError
from workbench.vision.class_names import Classes
from workbench.vision.evidence import Evidence
from workbench.vision.results import Prediction

Task: TypeAlias = Literal[
    "classification", "detection", "segmentation", "keypoints", "depth", "embedding", "image", "text", "raw"
]


class Strength(IntEnum):
    """How good the evidence for a head is. The best wins, and two that are equally good are a doubt."""

    POSSIBLE = 0  # the outputs could be read so, but the evidence is against it: only for a user who asks
    GIVEN_THE_TASK = 1  # the likeliest reading, once the task is known
    SHAPES = 2  # the shapes suit it, and perhaps the values of a trial run
    GRAPH = 3  # the operators that make the outputs show it
    NAMES = 4  # the names of the outputs or of the model show it, or the labels do
    RECORDED = 5  # the file's metadata says so


@dataclass(frozen=True)
class Match:
    """A head's claim on a model. `why` is the evidence, as a clause.

    `read` raises `MisfitError` if a picture's outputs are not what the head expects.
    """

    strength: Strength
    why: str
    read: Callable[[Prediction], Prediction]
    classes: Classes | None = None  # if the labels name classes


@dataclass(frozen=True)
class Head:
    """`preprocessing` has the settings that the head's own library uses, for a file that records none."""

    name: str
    task: Task
    match: Callable[[Evidence], Match | None]
    preprocessing: Mapping[str, Any] = field(default_factory=dict)


class MisfitError(InputError):
    """Its message is a clause about the outputs."""
