"""The `pipeline.json` that MMDeploy writes beside an export of an OpenMMLab model."""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.formats.conventions.neighbours import picture_shape, reading, times
from workbench.formats.files import ModelFile
from workbench.graph.metadata import ImageHints, Metadata
from workbench.graph.source import SourceGraph

_TASKS = {"mmdet": "detection", "mmcls": "classification", "mmpretrain": "classification", "mmseg": "segmentation"}


def read(source: SourceGraph, file: ModelFile) -> Metadata | None:
    if source.inputs != ("input",) or picture_shape(source) is None:  # as MMDeploy names it
        return None
    data = file.neighbour("pipeline.json")
    if data is None or b'"transforms"' not in data:
        return None
    with reading("pipeline.json"):
        stages = json.loads(data)["pipeline"]["tasks"]
        hints = ImageHints(interpolation="bilinear", resizer="opencv", channels="BGR", mean=(0.0,), std=(1.0,))
        normalised = False
        for step in (step for stage in stages for step in stage.get("transforms", ())):
            hints = _after(step, hints, normalised)
            normalised |= step["type"] == "Normalize"
        return Metadata(image=hints, task=_TASKS.get(stages[-1].get("module"), ""))


def _after(step: dict[str, Any], hints: ImageHints, normalised: bool) -> ImageHints:
    """The hints with one more transform. Sizes in this file have the height first."""
    match step:
        case {"type": "Normalize", "mean": mean, "std": std}:
            channels = "RGB" if step.get("to_rgb", True) else "BGR"
            return replace(hints, channels=channels, mean=times(mean, 1), std=times(std, 1))
        case {"type": "Resize", "size": size} if -1 in np.ravel(size):  # the short side, before a crop
            return replace(hints, size=_pair(max(np.ravel(size))), fit="crop", crop_fraction=1.0)
        case {"type": "Resize", "size": size}:
            fit = "short-side" if step.get("keep_ratio") else "stretch"
            return replace(hints, size=_pair(size), fit=fit, rounding="nearest")
        case {"type": "CenterCrop", "crop_size": size} if hints.size and hints.size[0]:
            fit = "squash" if hints.fit == "stretch" else "crop"
            return replace(hints, size=_pair(size), fit=fit, crop_fraction=min(_pair(size)[0] / hints.size[0], 1))
        case {"type": "Pad"} if step.get("size") or step.get("pad_to_square"):
            size = _pair(step["size"]) if step.get("size") else hints.size
            return replace(hints, size=size, fit="letterbox", align="corner", pad=_level(step, normalised))
        case {"type": "Pad", "size_divisor": int(divisor)} if divisor > 1 and hints.fit == "short-side":
            return replace(hints, multiple=divisor, align="corner", pad=_level(step, normalised))
    return hints


def _level(step: dict[str, Any], normalised: bool) -> int | str:
    value = step.get("pad_val", 0)
    return "zero" if normalised else int(np.ravel(value.get("img", 0) if isinstance(value, dict) else value)[0])


def _pair(size: Any) -> tuple[int, int]:
    sides = np.ravel(size)
    return int(sides[0]), int(sides[-1])
