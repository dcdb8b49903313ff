"""What a model file records about how the model is used."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from workbench.errors import ModelError

METADATA_KEY = "workbench.metadata"  # in an ONNX file's metadata_props
# Version 1 has the labels and the first seven hints. Version 2 adds entries and changes none, so one reader takes both.
METADATA_VERSION = 2
QUANTIZATION_KEY = "quantization"  # among the properties: what `wb.quantize` did and measured, in words
KEPT_FLOAT_KEY = "quantization.float"  # the nodes that it left in float, one a line


@dataclass(frozen=True)
class ImageHints:
    """How the model's author turned a picture into its input. None means that the file does not say.

    Each has the meaning of the `Preprocessing` setting of its name. With no `range`, `mean` and `std` apply to pixels
    of 0..255.
    """

    size: tuple[int | None, int | None] | None = None  # height, width
    fit: str | None = None
    crop_fraction: float | None = None
    interpolation: str | None = None
    channels: str | None = None
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    range: tuple[float, float] | None = None
    resizer: str | None = None
    multiple: int | None = None
    align: str | None = None
    pad: int | str | None = None
    rounding: str | None = None
    layout: str | None = None

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}


@dataclass(frozen=True)
class Metadata:
    """`properties` holds the file's own free-form entries, such as its producer and licence.

    `task`, `head` and the two thresholds have the meaning of `Pipeline`'s options, and are "" or None if not recorded.
    """

    labels: tuple[str, ...] = ()
    image: ImageHints = ImageHints()
    properties: Mapping[str, str] = field(default_factory=dict)
    task: str = ""
    head: str = ""
    min_score: float | None = None
    max_overlap: float | None = None

    def to_properties(self) -> dict[str, str]:
        """Everything as text entries, for a format that has no other place for labels and preprocessing."""
        if self == Metadata(properties=self.properties):
            return dict(self.properties)
        record = {
            "version": METADATA_VERSION,
            "labels": self.labels,
            "image": self.image.given,
            "task": self.task,
            "head": self.head,
            "min_score": self.min_score,
            "max_overlap": self.max_overlap,
        }
        return {**self.properties, METADATA_KEY: json.dumps(record, default=lambda number: number.item())}

    @classmethod
    def from_properties(cls, properties: Mapping[str, str]) -> "Metadata":
        """The inverse of `to_properties`."""
        rest = dict(properties)
        if METADATA_KEY not in rest:
            return cls(properties=rest)
        try:
            record = json.loads(rest.pop(METADATA_KEY))
            if record["version"] > METADATA_VERSION:
                raise ModelError("the model was saved by a newer nn-workbench; upgrade to open it")
            image = {name: tuple(v) if isinstance(v, list) else v for name, v in record["image"].items()}
            limits = [record.get(name) for name in ("min_score", "max_overlap")]
            return cls(
                tuple(map(str, record["labels"])),
                ImageHints(**image),  # type: ignore[arg-type]
                rest,
                str(record.get("task", "")),
                str(record.get("head", "")),
                *(None if limit is None else float(limit) for limit in limits),
            )
        except (ValueError, KeyError, TypeError, AttributeError) as problem:
            raise ModelError(f"the model's {METADATA_KEY!r} entry is damaged: {problem}") from problem
