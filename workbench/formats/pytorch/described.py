"""The labels, task and preprocessing that a module of timm, transformers or Ultralytics carries with it."""

import json
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from workbench.formats.conventions import transformers
from workbench.formats.conventions.neighbours import reading
from workbench.formats.files import read_bytes
from workbench.graph.metadata import ImageHints, Metadata


def metadata_of(module: Any, model: Any) -> Metadata:
    """What no longer fits `model`, the module's export, is left out: its user may have changed its head or its stem."""
    library = sys.modules.get("transformers.modeling_utils")
    if library and isinstance(module, library.PreTrainedModel):
        config = module.config.to_dict() | {"architectures": [type(module).__name__]}
        metadata = replace(transformers.of_config(config), image=_saved_preprocessing(module.name_or_path))
    elif isinstance(getattr(module, "pretrained_cfg", None), Mapping):
        metadata = Metadata(_timm_labels(module.pretrained_cfg), transformers.timm_hints(module.pretrained_cfg))
    elif type(module).__module__.startswith("ultralytics."):
        metadata = Metadata(tuple(map(str, getattr(module, "names", {}).values())))
        return replace(metadata, image=ImageHints(channels="RGB", range=(0, 1)))
    else:
        return Metadata()
    widths = {size for output in model.graph.outputs for size in _sizes(output)[1:]}
    if metadata.task != "detection" and len(metadata.labels) not in widths:
        metadata = replace(metadata, labels=())
    channels = {"L": 1, "RGB": 3, "BGR": 3}.get(metadata.image.channels or "")
    if channels and not any(channels in _sizes(each)[1:] and len(_sizes(each)) >= 4 for each in model.graph.inputs):
        metadata = replace(metadata, image=ImageHints())
    return metadata


def record(metadata: Metadata, model: Any) -> None:
    """Write it in an `onnx_ir.Model`, where our reader looks for it."""
    model.metadata_props.update(metadata.to_properties())


def _sizes(value: Any) -> Sequence[int | None]:
    return [size if isinstance(size, int) else None for size in value.shape or ()]


def _timm_labels(pretrained: Mapping[str, Any]) -> tuple[str, ...]:
    """The checkpoint's own, or those of the part of ImageNet that its tag and its count of classes show."""
    if labels := transformers.timm_labels(pretrained):
        return labels
    from timm.data import ImageNetInfo, infer_imagenet_subset

    subset = infer_imagenet_subset(dict(pretrained)) if re.search(r"in\d+k", pretrained.get("tag") or "") else None
    return tuple(ImageNetInfo(subset).label_descriptions()) if subset else ()


def _saved_preprocessing(origin: str) -> ImageHints:
    """From the folder that the module was loaded from, or the download cache. This does not use the network."""
    from workbench.formats.hub import HubFolder  # its HTTP client takes long to import

    name = "preprocessor_config.json"
    path = Path(origin, name) if Path(origin).is_dir() else HubFolder(origin).cached(name)
    if not origin or path is None or not path.is_file():
        return ImageHints()
    with reading(str(path)):
        return transformers.processor_hints(json.loads(read_bytes(path)))
