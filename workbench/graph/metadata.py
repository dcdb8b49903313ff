"""What a model file records about how the model is used."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Literal

from workbench.errors import ModelError

METADATA_KEY = "workbench.metadata"  # in an ONNX file's metadata_props
METADATA_VERSION = 1


@dataclass(frozen=True)
class ImageHints:
    """How the model's author turned a picture into its input. None means that the file does not say.

    The tensor is `(pixel - mean) / std` for pixels of 0..255, with one number for all channels or one for each, in the
    order of `channels`. With `fit="crop"` the short side is scaled to `size / crop_fraction` and the centre is cut out.
    """

    size: tuple[int, int] | None = None  # height, width
    fit: Literal["stretch", "crop", "letterbox"] | None = None
    crop_fraction: float | None = None
    interpolation: Literal["nearest", "bilinear", "bicubic", "lanczos"] | None = None
    channels: Literal["RGB", "BGR", "L"] | None = None
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None


@dataclass(frozen=True)
class Metadata:
    """`properties` holds the file's own free-form entries, such as its producer and licence."""

    labels: tuple[str, ...] = ()
    image: ImageHints = ImageHints()
    properties: Mapping[str, str] = field(default_factory=dict)

    def to_properties(self) -> dict[str, str]:
        """Everything as text entries, for a format that has no other place for labels and preprocessing."""
        image = {name: value for name, value in asdict(self.image).items() if value is not None}
        record = {"version": METADATA_VERSION, "labels": self.labels, "image": image}
        return {**self.properties, **({METADATA_KEY: json.dumps(record)} if self.labels or image else {})}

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
            return cls(tuple(map(str, record["labels"])), ImageHints(**image), rest)  # type: ignore[arg-type]
        except (ValueError, KeyError, TypeError, AttributeError) as problem:
            raise ModelError(f"the model's {METADATA_KEY!r} entry is damaged: {problem}") from problem
