"""A checkpoint of timm, built by timm."""

from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any

import timm
import torch
from timm.models import PretrainedCfg

from workbench.errors import UnsupportedError
from workbench.formats.pytorch.built import Built

# These would make timm fetch or unpickle other files.
_SOURCES = ("url", "file", "hf_hub_id", "hf_hub_filename", "source", "custom_load", "state_dict")
_LOADING = (
    "pretrained",
    "pretrained_cfg",
    "pretrained_cfg_overlay",
    "pretrained_strict",
    "checkpoint_path",
    "cache_dir",
)


def build(config: Mapping[str, Any], preprocessing: object, weights: Callable[[], dict[str, Any]]) -> Built:
    """`weights` is called only once the architecture is known. timm keeps its preprocessing in the config."""
    architecture = config["architecture"]
    if ":" in architecture or not timm.is_model(architecture):
        raise UnsupportedError(f"timm {timm.__version__} has no architecture {architecture!r}; upgrade timm")
    arguments = {name: value for name, value in (config.get("model_args") or {}).items() if name not in _LOADING}
    pretrained = _pretrained_cfg(config, arguments)
    arguments["num_classes"] = pretrained.get("num_classes")
    state = {name.removeprefix("timm_model."): tensor for name, tensor in weights().items()}

    def create(**more: Any) -> Any:
        settings = pretrained | {"state_dict": dict(state)}
        return timm.create_model(architecture, pretrained=True, pretrained_cfg=settings, **more | arguments)

    try:
        module = create(global_pool=config.get("global_pool"))
    except TypeError:  # the architecture has no choice of pooling
        module = create()
    name = ".".join(filter(None, (architecture, pretrained.get("tag"))))
    task, output = ("classification", "logits") if module.num_classes else ("embedding", "features")
    # The same names as in the checkpoints of transformers, and in those that we build ourselves.
    forward = module.forward
    module.forward = lambda pixel_values: {output: forward(pixel_values)}
    return Built(name, module, {"pixel_values": torch.rand(1, *module.pretrained_cfg["input_size"])}, task)


def _pretrained_cfg(config: Mapping[str, Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The entries at the top of the config describe these weights, and the section may describe their ancestor."""
    entries = dict(config.get("pretrained_cfg") or config)  # the oldest configs have no sections
    entries |= {name: config[name] for name in ("num_classes", "label_names", "label_descriptions") if name in config}
    channels, *size = entries.get("input_size") or (3, 224, 224)
    size = arguments.get("img_size") or size
    entries["input_size"] = (arguments.get("in_chans") or channels, *([size, size] if isinstance(size, int) else size))
    known = {field.name for field in fields(PretrainedCfg)}.difference(_SOURCES)
    return {name: value for name, value in entries.items() if name in known and value is not None}
