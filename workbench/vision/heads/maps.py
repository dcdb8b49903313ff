"""Outputs with a value for each place in the picture: classes, one mask, depths, or a new picture."""

from dataclasses import replace
from functools import partial

import numpy as np

from workbench.tensors.types import Array
from workbench.vision.class_names import Classes, name_each, starts_with_background
from workbench.vision.evidence import Evidence
from workbench.vision.evidence.outputs import Ending, Output, has_feature_width, planes_of
from workbench.vision.evidence.trial import sample_picture
from workbench.vision.heads.coordinates import check_classes
from workbench.vision.heads.head import Match, Strength
from workbench.vision.heads.landmarks import looks_like_heat_maps
from workbench.vision.heads.scores import are_logits, are_probabilities, sigmoid
from workbench.vision.heads.yolo.table import find_table
from workbench.vision.images import luma
from workbench.vision.resampling import resize, sample
from workbench.vision.results import Depth, Picture, Prediction, Segmentation

_DEPTH_NAME = "depth(?!wise|_?to_?space)|disp(arity|_|$)|midas"
_MASK_NAME = "mask|matt(e|ing)|alpha|segment"
_LEAST_ZOOM = 1 / 8  # a smaller map holds features, or a detector's cells
_OF_HIDDEN_LAYERS = (Ending.POSITIVE, Ending.ACTIVATION, Ending.POOLING)  # which scores of classes do not end in
_ALIKE = 0.6  # the correlation above which an output is the input picture again


def match_class_maps(evidence: Evidence) -> Match | None:
    output = _find_map(evidence)
    if output is None or output.channels == 1:
        return None
    why = f"{output.name!r} has a map for each of {output.channels} classes"
    may_be_features = has_feature_width(output.channels) and not (evidence.labels or output.is_named_as_logits)
    if output.ending in (Ending.SOFTMAX, Ending.LOG_SOFTMAX):
        strength = Strength.GRAPH
        why = f"{output.made_by}, and has a map for each class"
    elif looks_like_heat_maps(evidence, output) or may_be_features:
        strength = Strength.GIVEN_THE_TASK
    elif evidence.labels_suit(output.channels, background=True):
        strength = Strength.GRAPH
        why = f"{output.name!r} has a map for each label"
    elif output.ending in _OF_HIDDEN_LAYERS or _is_picture(evidence, output):
        strength = Strength.GIVEN_THE_TASK
    else:
        strength = Strength.SHAPES
    read = partial(_read_separate_masks if output.ending is Ending.SIGMOID else _read_class_maps, *_place(output))
    return Match(_alone(evidence, output, strength), why, read, Classes(output.channels, background=True))


def match_class_indices(evidence: Evidence) -> Match | None:
    output = _find_map(evidence)
    if output is None or output.channels != 1:
        return None
    if output.ending is Ending.ARG_MAX:
        strength = Strength.GRAPH
        why = output.made_by
    else:
        is_indices = not output.is_real and not (output.info.dtype == np.uint8 and _is_picture(evidence, output))
        strength = Strength.SHAPES if is_indices else Strength.POSSIBLE
        why = f"{output.name!r} is a map of integers"
    return Match(_alone(evidence, output, strength), why, partial(_read_class_indices, *_place(output)))


def match_mask(evidence: Evidence) -> Match | None:
    output = _find_plane(evidence)
    if output is None:
        return _match_flat_mask(evidence)
    if _is_picture(evidence, output) or evidence.name_with(_DEPTH_NAME, output):
        strength = Strength.GIVEN_THE_TASK
        why = f"{output.name!r} is one map"
    elif output.ending in (Ending.SIGMOID, Ending.SOFTMAX):
        strength = Strength.GRAPH
        why = f"{output.made_by}, and is one map"
    elif len(evidence.labels) in (1, 2):
        strength = Strength.NAMES
        why = f"{output.name!r} is one map, and there are labels"
    elif name := evidence.name_with(_MASK_NAME, output):
        strength = Strength.NAMES
        why = f"the name {name!r} says so"
    else:
        strength = Strength.GIVEN_THE_TASK if _has_depths(evidence, output) else Strength.SHAPES
        why = f"{output.name!r} is one map, whose values suit a mask"
    return Match(_alone(evidence, output, strength), why, partial(_read_mask, *_place(output), output.ending))


def _match_flat_mask(evidence: Evidence) -> Match | None:
    """Keras's models often flatten their mask for the loss. From a grey picture, it may as well be a new picture."""
    output = next((each for each in evidence.outputs if each.is_flat_map), None)
    if output is None:
        return None
    strength = Strength.GRAPH if evidence.signature.channels == 3 else Strength.GIVEN_THE_TASK
    return Match(strength, f"{output.made_by}, and has a number for each pixel", partial(_read_flat_mask, output.index))


def match_depth(evidence: Evidence) -> Match | None:
    output = _find_plane(evidence)
    if output is None:
        return None
    if name := evidence.name_with(_DEPTH_NAME, output):
        strength = Strength.NAMES
        why = f"the name {name!r} says so"
    elif _is_picture(evidence, output) or output.ending in (Ending.SIGMOID, Ending.SOFTMAX):
        strength = Strength.GIVEN_THE_TASK
        why = f"{output.name!r} is one map"
    elif output.ending is Ending.POSITIVE:
        strength = Strength.GRAPH
        why = f"{output.made_by}, and is one map"
    else:
        strength = Strength.GIVEN_THE_TASK if _has_depths(evidence, output) is False else Strength.SHAPES
        why = f"{output.name!r} is one map, with no negative value"
    if evidence.properties.get("task") == "depth":
        return Match(Strength.RECORDED, "the file's metadata has task=depth", partial(_read_metres, *_place(output)))
    kind = evidence.properties.get("depth_estimation_type", "")
    meaning = {"metric": "metres", "relative": "nearness"}.get(kind, "")
    return Match(_alone(evidence, output, strength), why, partial(_read_depth, *_place(output), meaning))


def match_picture(evidence: Evidence) -> Match | None:
    output = _find_map(evidence)
    if output is None or output.channels not in (1, 3):
        return None
    is_picture = _is_picture(evidence, output)
    strength = Strength.GIVEN_THE_TASK if is_picture is False else Strength.SHAPES
    why = f"{output.name!r} has the channels of a picture, and at least the input's size"
    return Match(_alone(evidence, output, strength), why, partial(_read_picture, *_place(output)))


def _find_map(evidence: Evidence) -> Output | None:
    table = find_table(evidence)
    anchors = table.output if table and table.grids else None  # which may be square by chance
    maps = (each for each in evidence.outputs if each.map_layout and each is not anchors)
    return next((each for each in maps if each.info.dtype.kind not in "OUS"), None)


def _find_plane(evidence: Evidence) -> Output | None:
    output = _find_map(evidence)
    is_plane = output and output.channels == 1 and output.is_real and output.ending is not Ending.ARG_MAX
    return output if is_plane else None


def _place(output: Output) -> tuple[int, str]:
    return output.index, output.map_layout or ""


def _alone(evidence: Evidence, output: Output, strength: Strength) -> Strength:
    """Maps of several sizes, or a map beside a table, are a detector's. Further maps of one kind only help training."""
    others = [each for each in evidence.outputs if each is not output and not each.length]
    is_alone = all(each.map_layout and (each.zoom == output.zoom or output.zoom >= 1 / 2) for each in others)
    return strength if is_alone and output.zoom >= _LEAST_ZOOM else min(strength, Strength.GIVEN_THE_TASK)


def _is_picture(evidence: Evidence, output: Output) -> bool | None:
    """A new picture is larger than the input, or looks like it. None if it may be one all the same."""
    if output.channels not in (3, evidence.signature.channels) or output.zoom < 0.9 or output.map_layout == "HW":
        return False
    if output.ending in (Ending.SOFTMAX, Ending.LOG_SOFTMAX, Ending.ARG_MAX):
        return False
    if output.zoom > 1.1:
        return True
    may_be_classes = output.channels == 1 or output.ending in (Ending.LINEAR, Ending.SIGMOID)
    if not output.is_enlarged and (output.ending is Ending.OTHER or not may_be_classes):
        return True
    tried = evidence.tried(output)
    if tried is None:
        return None
    brightness = planes_of(tried, output.map_layout or "").astype(np.float32).mean(0)
    original = resize(luma(sample_picture()), brightness.shape, "bilinear")
    varies = np.isfinite(brightness).all() and brightness.std() > 0
    if varies and np.corrcoef(brightness.ravel(), original.ravel())[0, 1] > _ALIKE:
        return True
    is_one_probability = output.channels == 1 and output.ending is Ending.SIGMOID
    return False if is_one_probability or output.is_enlarged else None


def _has_depths(evidence: Evidence, output: Output) -> bool | None:
    """A mask's logits go below zero, and its probabilities not above 1. None if the values would suit either."""
    if output.ending is Ending.POSITIVE:
        return True
    tried = evidence.tried(output)
    if tried is None or are_probabilities(tried):
        return None
    return bool(np.mean(tried < 0) < 0.01)


def _read_class_maps(index: int, layout: str, raw: Prediction) -> Segmentation:
    return Segmentation.of(raw, planes_of(raw.values[index], layout))


def _read_separate_masks(index: int, layout: str, raw: Prediction) -> Segmentation:
    """Each class has a sigmoid of its own, so a pixel may be of none. Those get a background, as a last class."""
    planes = planes_of(raw.values[index], layout)
    if starts_with_background(raw.labels):
        return Segmentation.of(raw, planes)
    labels, _ = name_each(raw.labels, Classes(len(planes)))
    return Segmentation.of(replace(raw, labels=(*labels, "background")), [*planes, np.full_like(planes[0], 0.5)])


def _read_class_indices(index: int, layout: str, raw: Prediction) -> Segmentation:
    [indices] = planes_of(raw.values[index], layout)
    check_classes(raw, indices)
    return Segmentation.of(raw, indices)


def _read_mask(index: int, layout: str, ending: Ending, raw: Prediction) -> Segmentation:
    [plane] = planes_of(raw.values[index], layout)
    return _mask_of(raw, sigmoid(plane) if are_logits(plane, ending) else plane)


def _read_flat_mask(index: int, raw: Prediction) -> Segmentation:
    return _mask_of(raw, raw.values[index].reshape(raw.placement.input_size))


def _mask_of(raw: Prediction, probability: Array) -> Segmentation:
    labels = raw.labels if len(raw.labels) > 1 else ("background", *(raw.labels or ["foreground"]))
    return Segmentation.of(replace(raw, labels=labels), [1 - probability, probability])


def _read_depth(index: int, layout: str, meaning: str, raw: Prediction) -> Depth:
    return Depth.of(raw, planes_of(raw.values[index], layout)[0], meaning)


def _read_metres(index: int, layout: str, raw: Prediction) -> Depth:
    """Ultralytics lays the map's corner pixels on the picture's, where others lay its outer edges on the picture's."""
    [plane] = planes_of(raw.values[index], layout)
    if raw.placement.scaled_size == raw.placement.input_size:
        rows, columns = (np.linspace(0, had - 1, has) for had, has in zip(plane.shape, raw.image.shape, strict=False))
        plane = sample(plane, rows, columns)
    return Depth.of(raw, plane, "metres", "bilinear")


def _read_picture(index: int, layout: str, raw: Prediction) -> Picture:
    """The output is on the input's scale, unless 0..1 or 0..255 gives a far likelier brightness."""
    values: Array = planes_of(raw.values[index], layout).transpose(1, 2, 0)
    preprocessing = raw.preprocessing
    scales = [preprocessing, *(preprocessing.edit(range=(0, white), mean=0, std=1) for white in (1, 255))]
    mean = values.mean((0, 1), keepdims=True)
    brightness = raw.received.mean()
    errors = np.array([abs(scale.to_pixels(mean).mean() - brightness) for scale in scales])
    chosen = 0 if errors[0] <= 0.5 * brightness + 8 else int(errors.argmin())
    if chosen:
        raw = raw.noting("the output is taken to run over {:g}..{:g}, unlike the input".format(*scales[chosen].range))
    pixels = scales[chosen].to_pixels(values)
    if values.shape[2] == len(preprocessing.channels) == 1:
        # A luma model leaves colour alone: each channel keeps its distance from the brightness, as in YCbCr.
        colour = resize(preprocessing.fitted(raw.image), (len(values), values.shape[1]), "bicubic")
        pixels = pixels + colour - luma(colour)[..., None]
    return Picture.of(raw, pixels)
