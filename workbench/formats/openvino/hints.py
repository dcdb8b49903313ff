"""The labels and other notes in a model's `rt_info`, where Ultralytics and OpenVINO's Model API put them."""

from xml.etree.ElementTree import Element

from workbench.graph.metadata import Metadata


def read_metadata(net: Element) -> Metadata:
    """An entry has a `value`; its name is its tag, or its `name` attribute in newer files."""
    entries = {}
    for top in [*net.iterfind("rt_info/*"), *net.iterfind("meta_data/MO_version")]:
        entries[_name(top)] = top.get("value")
        entries.update((f"{_name(top)}.{_name(entry)}", entry.get("value")) for entry in top)
    properties = {name: value for name, value in entries.items() if value}
    return Metadata(tuple(properties.pop("model_info.labels", "").split()), properties=properties)


def _name(entry: Element) -> str:
    return entry.get("name", entry.tag)
