"""The labels and other notes in a model's `rt_info`."""

from dataclasses import replace
from xml.etree.ElementTree import Element

from workbench.graph.metadata import Metadata

_LABELS = "model_info.labels"  # where Ultralytics and OpenVINO's Model API put them, with spaces between


def read_metadata(net: Element) -> Metadata:
    """An entry has a `value`; its name is its tag, or its `name` attribute in newer files."""
    entries = {}
    for top in [*net.iterfind("rt_info/*"), *net.iterfind("meta_data/MO_version")]:
        entries[_name(top)] = top.get("value")
        prefix = "" if _name(top) == "framework" else f"{_name(top)}."  # which has the converted ONNX file's entries
        entries.update((prefix + _name(entry), entry.get("value")) for entry in top)
    metadata = Metadata.from_properties({name: value for name, value in entries.items() if value and name != _LABELS})
    return replace(metadata, labels=metadata.labels or tuple((entries.get(_LABELS) or "").split()))


def _name(entry: Element) -> str:
    return entry.get("name", entry.tag)
