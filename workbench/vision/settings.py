"""Chooses each setting of the preprocessing: from the user, the file, the graph, or else by a guess."""

import re
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from workbench.graph.metadata import ImageHints
from workbench.vision.evidence import Evidence
from workbench.vision.evidence.first_layer import scaling_by_first_layer
from workbench.vision.evidence.scaling import IMAGENET, scaling_in_graph, whole_range
from workbench.vision.fits import OPEN_FITS
from workbench.vision.heads.head import Head
from workbench.vision.preprocessing import GEOMETRY, SCALING, SETTINGS, Preprocessing

Settings: TypeAlias = dict[str, Any]

_OF_A_FIT = ("crop_fraction", "align", "pad", "rounding")  # these belong to the fit that they came with


def choose_preprocessing(evidence: Evidence, head: Head | None, given: Settings) -> Preprocessing:
    """Guesses are marked as such. `head` is the likeliest one, whose library's habits are the best guess."""
    info = evidence.feeder.main
    in_graph = scaling_in_graph(evidence.model.graph, info, evidence.signature.channels)
    known = _laid_over(in_graph.settings if in_graph.is_certain else {}, _recorded(evidence))
    known = _laid_over(known, given)

    guesses = _laid_over(_by_habit(evidence, head), in_graph.settings)
    of_library = head.preprocessing if head else {}
    if not any(map(_has_scaling, (known, in_graph.settings, of_library))):
        guesses = _laid_over(guesses, scaling_by_first_layer(evidence, guesses))

    settings = _laid_over(guesses, known)
    if _has_scaling(given) and "range" not in given:
        settings["range"] = _range_for_mean_and_std(given)
    fixed = {name: value for name, value in _fixed_by_input(evidence, settings).items() if name not in given}
    guessed = _names_of_guesses(evidence, settings, known, fixed)
    return Preprocessing(**settings | fixed, dtype=info.dtype, quant=info.quant, guessed=guessed)


def hints_of(preprocessing: Preprocessing) -> ImageHints:
    """Every setting, as a file records it."""
    return ImageHints(**{name: getattr(preprocessing, name) for name in SETTINGS})


def _has_scaling(settings: Mapping[str, Any]) -> bool:
    return any(name in settings for name in SCALING)


def _range_for_mean_and_std(given: Settings) -> tuple[int, int]:
    """A mean or a std above 1 is in levels of 0..255."""
    checked = Preprocessing(mean=given.get("mean", 0), std=given.get("std", 1))
    return (0, 255) if max(*checked.mean, *checked.std) > 1 else (0, 1)


def _names_of_guesses(evidence: Evidence, settings: Settings, known: Settings, fixed: Settings) -> frozenset[str]:
    signature = evidence.signature
    certain = {*known, *fixed}
    if "fit" not in known:  # a fixed size only narrows the guess
        certain.discard("fit")
    if None in signature.declared_size and "size" not in known:  # the graph may work at other sizes too
        certain.discard("size")
    if settings["size"] == (None, None) == signature.size:  # the picture as it is
        certain.add("size")
    return frozenset(name for name in SETTINGS if name in settings | fixed and name not in certain)


def _laid_over(under: Settings, over: Settings) -> Settings:
    """Settings that work together are not mixed from two sources."""
    dropped = set(SCALING) if _has_scaling(over) else set()
    if "fit" in over and over["fit"] != under.get("fit"):
        dropped.update(_OF_A_FIT)
        if over["fit"] in ("crop", "squash"):  # either can use the other's fraction
            dropped.remove("crop_fraction")
    if "interpolation" in over and "fit" in over:  # which describes a whole library's resizing
        dropped.add("resizer")
    return {name: value for name, value in under.items() if name not in dropped} | over


def _recorded(evidence: Evidence) -> Settings:
    """The file's hints, with its mean and std in the plainest form."""
    hints = evidence.model.metadata.image
    info = evidence.feeder.main
    settings = hints.given
    if hints.range is None and (hints.mean is not None or hints.std is not None):
        mean = np.array(settings.pop("mean", (0.0,)))
        std = np.array(settings.pop("std", (1.0,)))
        if np.ptp(mean) == np.ptp(std) == 0 and std[0]:
            settings["range"] = (0 - mean[0]) / std[0], (255 - mean[0]) / std[0]
        else:
            settings |= {"range": (0, 1), "mean": mean / 255, "std": std / 255}
    if "range" in settings and info.dtype.kind in "iu" and not evidence.model.metadata.head:
        whole = whole_range(info.quant, info.dtype)
        step = (whole[1] - whole[0]) / 255
        # If the recorded range is the input's own, rounding the pixels again would only add error.
        is_whole = "mean" not in settings and np.allclose(settings["range"], whole, rtol=0, atol=2 * step)
        if info.quant is None or (is_whole and info.dtype.itemsize == 1):
            settings = _laid_over(settings, {"range": whole})
    return settings


def _fixed_by_input(evidence: Evidence, settings: Settings) -> Settings:
    """What the input's shape leaves no choice in."""
    signature = evidence.signature
    fixed: Settings = {"layout": signature.layout}
    if "multiple" not in evidence.model.metadata.image.given:
        fixed["multiple"] = signature.multiple
    if signature.channels == 1:
        fixed["channels"] = "L"
    if signature.size == (None, None):
        return fixed
    wished = Preprocessing(settings.get("size", (None, None))).size
    fixed["size"] = tuple(side or wish for side, wish in zip(signature.size, wished, strict=True))
    fit = settings.get("fit", "")
    if None not in signature.size and fit in OPEN_FITS:
        fixed["fit"] = "letterbox" if fit == "short-side" and "pad" in settings else OPEN_FITS[fit]
    return fixed


def _by_habit(evidence: Evidence, head: Head | None) -> Settings:
    """What most models of its kind take."""
    general: Settings = {"size": (None, None), "fit": "stretch", "interpolation": "bilinear"}
    if _class_count(evidence, head) == 1000:
        general |= {"fit": "crop", "crop_fraction": 0.875}
    own = dict(head.preprocessing) if head else {}
    if evidence.signature.channels == 1 and "mean" in own:
        own = {name: value for name, value in own.items() if name in GEOMETRY}
    return _laid_over(general | _usual_colours(evidence, head), own)


def _class_count(evidence: Evidence, head: Head | None) -> int:
    return (evidence.outputs[0].length or 0) if head and head.task == "classification" else 0


def _usual_colours(evidence: Evidence, head: Head | None) -> Settings:
    task = head.task if head else "raw"
    name = head.name if head else "raw"
    if evidence.signature.channels == 1:
        return {"channels": "L", "range": (0, 1)}
    if _class_count(evidence, head) == 1001:  # TensorFlow's ImageNet models, in whatever format they end up
        return {"channels": "RGB", "range": (-1, 1)}
    if re.search(r"OpenVINO.*10", evidence.model.source.format):  # the Open Model Zoo's, with the scaling built in
        return {"channels": "BGR", "range": (0, 255)}
    if "CHW" in evidence.signature.layout and task not in ("image", "raw") and name != "scored-boxes":
        return {"channels": "RGB", **IMAGENET}  # PyTorch and Paddle
    if task in ("image", "raw", "depth") or name == "mask":
        return {"channels": "RGB", "range": (0, 1)}
    return {"channels": "RGB", "range": (-1, 1)}
