"""TensorFlow's and TFLite's detectors, which give four outputs: boxes with y first, classes, scores and a count."""

from collections.abc import Sequence
from functools import partial

from workbench.vision.class_names import Classes
from workbench.vision.evidence import Evidence
from workbench.vision.evidence.outputs import Output
from workbench.vision.heads.coordinates import (
    are_whole,
    as_fractions,
    finished,
)
from workbench.vision.heads.head import Match, Strength
from workbench.vision.results import Detections, Prediction

_TFLITE_OPERATOR = "TFLite_Detection_PostProcess"
_TENSORFLOW_NAMES = ("detection_boxes", "detection_classes", "detection_scores", "num_detections")


def match_tflite(evidence: Evidence) -> Match | None:
    """Its classes count from 0, after the background."""
    return _match_operator(evidence) or _match_shapes(evidence)


def match_tensorflow(evidence: Evidence) -> Match | None:
    """The Object Detection API's classes count from 1."""
    by_name = {output.name.partition(":")[0]: output.index for output in evidence.outputs}
    if any(name not in by_name for name in _TENSORFLOW_NAMES):
        return None
    read = partial(_read_counted, [by_name[name] for name in _TENSORFLOW_NAMES], is_in_order=True)
    return Match(Strength.NAMES, "the outputs have the Object Detection API's names", read, Classes(background=True))


def _match_operator(evidence: Evidence) -> Match | None:
    for node in evidence.model.source.nodes:
        if node.op_type != _TFLITE_OPERATOR:
            continue
        indices = [output.index for name in node.outputs if (output := _output_made_from(evidence, name))]
        if len(indices) == 4:
            read = partial(_read_counted, indices, is_in_order=True)
            classes = Classes(int(node.attributes["num_classes"]))
            return Match(Strength.RECORDED, f"the model ends in {_TFLITE_OPERATOR}", read, classes)
    return None


def _match_shapes(evidence: Evidence) -> Match | None:
    outputs = evidence.outputs
    boxes = max((each for each in outputs if each.shape[-1:] == (4,)), key=lambda each: len(each.shape), default=None)
    if len(outputs) != 4 or boxes is None or len(boxes.shape) not in (2, 3):
        return None
    counts = [each for each in outputs if each.shape in ((), (1,), (None,))]
    columns = [each for each in outputs if each not in counts and len(each.shape) == len(boxes.shape) - 1]
    if len(counts) != 1 or len(columns) != 2:
        return None
    # TensorFlow 1's converter puts the boxes first and classes before scores; TensorFlow 2's does neither.
    classes, scores = columns if boxes.index == 0 else columns[::-1]
    [count] = counts
    is_another_librarys = match_tensorflow(evidence) is not None or count.name == "num_dets"  # TensorRT's name
    return Match(
        Strength.POSSIBLE if is_another_librarys else Strength.GRAPH,
        "the outputs are boxes, classes, scores and a count",
        partial(_read_counted, [boxes.index, classes.index, scores.index, count.index], is_in_order=False),
        Classes(len(evidence.model.metadata.labels) or None),
    )


def _output_made_from(evidence: Evidence, tensor: str) -> Output | None:
    """The output that is this source tensor, perhaps converted to another type."""
    graph = evidence.model.graph
    for output, value in zip(evidence.outputs, graph.outputs, strict=True):
        while value is not graph.tensors.get(tensor) and value.producer and len(value.producer.inputs) == 1:
            value = value.producer.inputs[0]
        if value is graph.tensors.get(tensor):
            return output
    return None


def _read_counted(indices: Sequence[int], raw: Prediction, *, is_in_order: bool) -> Detections:
    boxes, classes, scores, count = (raw.values[index] for index in indices)
    found = int(count.clip(0, scores.size).item())  # what lies beyond the count was never written
    corners = boxes.reshape(-1, 4)[:found, [1, 0, 3, 2]]
    classes = classes.ravel()[:found]
    scores = scores.ravel()[:found]
    if not is_in_order and are_whole(scores) and not are_whole(classes):
        classes, scores = scores, classes
    return finished(raw, as_fractions(raw, corners, scores), scores, classes)
