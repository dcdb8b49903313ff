"""How libraries record a model's labels, preprocessing and task, in its file or in files beside it.

These habits belong to a library and not to a format: Ultralytics exports to five of our formats, and a Paddle model
keeps its settings when it is converted to ONNX. Each module offers `read(source, file)`, which gives what that library
recorded, or None if the model is not one of its own.
"""

from dataclasses import replace

from workbench.formats.class_maps import labels_of
from workbench.formats.conventions import (
    image_properties,
    mmdeploy,
    model_api,
    paddle,
    rfdetr,
    transformers,
    ultralytics,
)
from workbench.formats.files import ModelFile
from workbench.graph.metadata import ImageHints, Metadata
from workbench.graph.source import SourceGraph

# What lies in the file comes before what lies beside it, which may belong to another model.
_LIBRARIES = (ultralytics, rfdetr, model_api, image_properties, paddle, transformers, mmdeploy)


def with_conventions(source: SourceGraph, file: ModelFile) -> SourceGraph:
    """The source, with the gaps in its metadata filled by the first library that claims it."""
    if not source.metadata.labels and (labels := labels_of(source)):
        source = replace(source, metadata=replace(source.metadata, labels=labels))
    own = source.metadata
    if own.head or own.task:  # we saved it, and recorded all that there is
        return source
    found = next(filter(None, (library.read(source, file) for library in _LIBRARIES)), None)
    if found is None:
        return source
    # The labels that a format finds in an Ultralytics file are a poor copy of its `names`, or no labels at all.
    labels = found.labels if "names" in found.properties else own.labels or found.labels
    has_scaling = own.image.given.keys() & {"range", "mean", "std"}
    image = replace(found.image, range=None, mean=None, std=None) if has_scaling else found.image
    metadata = Metadata(
        labels=labels,
        image=ImageHints(**image.given | own.image.given),
        properties={**own.properties, **found.properties},
        task=found.task,
        min_score=found.min_score,
        max_overlap=found.max_overlap,
    )
    name = found.properties.get("model_name", source.name)
    return replace(source, name=name, metadata=metadata)
