"""What follows the scores in a YOLO row: the weights of a mask, the points of a pose, or an angle."""

import re
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from workbench.tensors.types import Array
from workbench.vision.evidence import Evidence
from workbench.vision.evidence.outputs import Output, planes_of
from workbench.vision.heads.landmarks import BODY_EDGES, BODY_LABELS
from workbench.vision.heads.scores import are_probabilities
from workbench.vision.results import Prediction
from workbench.vision.results.masks import Masks

Kind: TypeAlias = Literal["detect", "segment", "pose", "obb"]  # Ultralytics' own words for its tasks
KINDS: tuple[Kind, ...] = ("detect", "segment", "pose", "obb")


@dataclass(frozen=True)
class Extras:
    """`width` counts their columns. A point has `point_size` of them: x, y and perhaps a score.

    If the width allows either size and the file records none, `point_size` is None, and the values decide.
    """

    kind: Kind
    width: int = 0
    point_size: int | None = 3
    prototypes: tuple[int, str] | None = None  # the index and the layout of the output that the masks are mixed from
    is_v5: bool = False

    def read(self, raw: Prediction, columns: Array, unit: Array) -> dict[str, Any]:
        """Options for `Detections.of`. `unit` brings the table's coordinates to fractions of the input."""
        if self.kind == "obb":
            return {"angles": columns[:, 0]}
        if self.kind == "pose":
            size = self.point_size or _point_size(columns)
            points = columns.reshape(len(columns), self.width // size, size).astype(np.float32)
            points[..., :2] /= unit
            return {"points": points, "edges": BODY_EDGES if points.shape[1] == len(BODY_LABELS) else ()}
        if self.prototypes is not None:
            index, layout = self.prototypes
            planes = planes_of(raw.values[index], layout)
            return {"masks": Masks(planes, columns, cut="before" if self.is_v5 else "after")}
        return {}


def prototypes_of(evidence: Evidence) -> Output | None:
    """The map of a few dozen planes, at a quarter or an eighth of the input's size, that a segmenter also gives."""
    maps = (output for output in evidence.outputs if output.map_layout in ("NCHW", "NHWC"))
    return next((output for output in maps if 8 <= output.channels <= 64 and 1 / 9 < output.zoom <= 1 / 2), None)


def extras_of(evidence: Evidence, kind: Kind, spare_columns: int) -> Extras | None:
    """The extras of this kind, if the model can have them. Points that the file does not count take `spare_columns`."""
    if kind == "segment":
        planes = prototypes_of(evidence)
        return Extras(kind, planes.channels, prototypes=(planes.index, planes.map_layout or "")) if planes else None
    if kind != "pose":
        return Extras(kind, 1 if kind == "obb" else 0)
    recorded = re.findall(r"\d+", evidence.properties.get("kpt_shape", ""))
    if len(recorded) == 2 and int(recorded[1]) in (2, 3):
        return Extras(kind, int(recorded[0]) * int(recorded[1]), int(recorded[1]))
    sizes = [size for size in (3, 2) if spare_columns > 0 and spare_columns % size == 0]
    if not sizes:
        return None
    return Extras(kind, spare_columns, sizes[0] if len(sizes) == 1 else None)


def recorded_kind(evidence: Evidence) -> Kind | None:
    return next((kind for kind in KINDS if kind == evidence.properties.get("task")), None)


def kind_by_width(evidence: Evidence, spare_columns: int) -> Kind:
    """What so many columns after the scores must be."""
    planes = prototypes_of(evidence)
    if planes is not None and planes.channels == spare_columns:
        return "segment"
    return "detect" if spare_columns == 0 else "obb" if spare_columns == 1 else "pose"


def _point_size(columns: Array) -> int:
    """With two numbers a point, the third column is an x: it is no probability, or it moves with the first x."""
    if not are_probabilities(columns[:, 2::3]):
        return 2
    first_x = columns[:, 0]
    third = columns[:, 2]
    is_x = len(columns) > 20 and first_x.std() > 0 and third.std() > 0 and np.corrcoef(first_x, third)[0, 1] > 0.8
    return 2 if is_x else 3
