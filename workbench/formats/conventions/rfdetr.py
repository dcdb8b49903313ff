"""The settings that RF-DETR's exporter writes, as JSON, in one property of the model."""

import json

from workbench.formats.conventions.neighbours import output_shapes, reading, times
from workbench.formats.files import ModelFile
from workbench.graph.metadata import ImageHints, Metadata
from workbench.graph.source import SourceGraph

_KEY = "rfdetr_inference"


def read(source: SourceGraph, file: ModelFile) -> Metadata | None:
    if _KEY not in source.metadata.properties:
        return None
    with reading(f"its {_KEY} property"):
        settings = json.loads(source.metadata.properties[_KEY])
        names = {int(number): str(name) for number, name in (settings.get("class_id_to_name") or {}).items()}
        unit = 1 / settings["pixel_scale"]
        hints = ImageHints(
            fit="stretch",
            interpolation=settings.get("resize_interpolation"),
            resizer="pillow" if settings.get("resize_antialias") else "torch",
            channels=settings.get("channel_order"),
            mean=times(settings["means"], unit),
            std=times(settings["stds"], unit),
        )
    # The logits, which are the second output, may have room for classes past the last that has a name.
    declared = (output_shapes(source)[1:2] or [()])[0][-1:]
    count = max(*(size or 0 for size in declared), max(names, default=-1) + 1, 0) if names else 0
    labels = tuple(names.get(number, "") for number in range(min(count, 2 * len(names) + 100)))
    return Metadata(labels, hints, {"model_type": "rf_detr"}, "detection")
