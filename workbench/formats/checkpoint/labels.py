"""ImageNet's labels for timm's checkpoints, which have none of their own."""

from workbench.errors import ModelError
from workbench.formats.checkpoint.config import Config
from workbench.formats.conventions.transformers import labels_of
from workbench.formats.files import read_bytes

_SAME_CLASSES = "microsoft/resnet-50"  # in the same order


def imagenet_labels(*, online: bool) -> tuple[str, ...]:
    """From the download cache unless `online`. The model does without if they cannot be had."""
    from workbench.formats.hub import HubFolder  # its HTTP client takes long to import

    folder = HubFolder(_SAME_CLASSES)
    try:
        path = folder.find("config.json") if online else folder.cached("config.json")
        return () if path is None else labels_of(Config.parse("config.json", read_bytes(path)).get("id2label", {}))
    except ModelError:
        return ()
