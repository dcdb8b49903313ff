"""The `model_info` that OpenVINO's Model API reads from a model's `rt_info`. It starts from OpenCV's BGR picture."""

import re

from workbench.formats.conventions.neighbours import is_on, reading, times
from workbench.formats.files import ModelFile
from workbench.graph.metadata import ImageHints, Metadata
from workbench.graph.source import SourceGraph

_FITS = {"standard": "stretch", "crop": "crop", "fit_to_window": "letterbox", "fit_to_window_letterbox": "letterbox"}


def read(source: SourceGraph, file: ModelFile) -> Metadata | None:
    info = {key.removeprefix("model_info."): text for key, text in source.metadata.properties.items()}
    if "model_info.scale_values" not in source.metadata.properties or is_on(info.get("embedded_processing")):
        return None
    with reading("its model_info"):
        resize = info.get("resize_type", "")
        hints = ImageHints(
            fit=_FITS.get(resize),
            align="corner" if resize == "fit_to_window" else None,
            pad=int(info.get("pad_value", 0)) if resize.startswith("fit") else None,
            interpolation="bilinear",
            resizer="opencv",
            channels="RGB" if is_on(info.get("reverse_input_channels")) else "BGR",
            mean=_numbers(info.get("mean_values", "")) or (0.0,),
            std=_numbers(info["scale_values"]) or (1.0,),
        )
    return Metadata(image=hints)


def _numbers(text: str) -> tuple[float, ...]:
    return times(re.findall(r"[^\s,\[\]]+", text), 1)
