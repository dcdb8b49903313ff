"""A checkpoint of transformers, built by transformers from its own code alone."""

import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any

import torch
import transformers

from workbench.errors import UnsupportedError, require
from workbench.formats.checkpoint.network import MISFIT
from workbench.formats.conventions.transformers import pair
from workbench.formats.pytorch.built import Built
from workbench.formats.pytorch.calls import Shapes
from workbench.formats.pytorch.processors import Processing, Size, study
from workbench.graph.metadata import ImageHints
from workbench.wording import some

_BY_HAND = "build it yourself, and pass it to wb.load(module, example=x)"
# These can name code or kernels to download.
_NAMES_CODE = re.compile(r"auto_map|custom_pipelines|.*_implementation(_\w+)?")
_NEVER_RUN = re.compile(r"(^|\.)pooler\.|mask_token|num_batches_tracked")  # checkpoints often lack these
# The first group that a model has any of makes its outputs. The rest serve training or inspection.
_OUTPUTS = (
    re.compile(r"(class_queries_|masks_queries_)?logits|pred_(boxes|masks)|predicted_depth|reconstruction|heatmaps"),
    re.compile(r"last_hidden_state|pooler_output|image_embeds|feature_maps_\d+"),
    re.compile(".*"),
)
_UNSTATED_SIZES = ((256, 320), (224, 224), (640, 480))  # for a model that has neither a processor nor a size
_TOKENS = 4  # in the example of a model that also reads text
_MOST_TOKENS = 16  # that we check it at
_STEPS = 16  # the multiples that we check each side at; a period up to this long shows


def build(
    entries: Mapping[str, Any], preprocessing: Mapping[str, Any] | None, weights: Callable[[], dict[str, Any]]
) -> Built:
    """`weights` is called only once the model is known to be one that can be built, and that takes pictures."""
    kind = _model_class(entries)
    entries = _without_code(entries)
    config = kind.config_class.from_dict(dict(entries))
    processing = None if preprocessing is None else study(_without_code(preprocessing), entries)
    module, loading = kind.from_pretrained(
        None,
        config=config,
        state_dict=weights(),
        dtype=torch.float32,
        attn_implementation="eager",
        output_loading_info=True,
        ignore_mismatched_sizes=True,  # so that we can name them
    )
    misshapen = sorted(name for name, *_ in loading["mismatched_keys"])
    require(not misshapen, f"its weights {some(misshapen)} have other shapes, {MISFIT}")
    missing = sorted(loading["missing_keys"])
    lacking = [name for name in missing if not _NEVER_RUN.search(name)]
    require(not lacking, f"its weights lack {some(lacking)}, {MISFIT}")
    unwanted = ["pooler_output"] if any("pooler." in name for name in missing) else []
    module.config.return_dict = True

    def choose_outputs(names: list[str]) -> list[str]:
        groups = ([name for name in names if group.fullmatch(name) and name not in unwanted] for group in _OUTPUTS)
        return next(filter(None, groups))

    has_two_towers = hasattr(module, "get_image_features") and hasattr(module, "get_text_features")
    if has_two_towers:
        module.forward = lambda pixel_values: {"image_embeds": module.get_image_features(pixel_values).pooler_output}
    example, other_shapes = _inputs(module, processing)
    task = "raw" if len(example) > 1 else "embedding" if has_two_towers else ""
    hints = processing.hints if processing else ImageHints()
    return Built(kind.__name__, module, example, task, choose_outputs, other_shapes, hints)


def _model_class(entries: Mapping[str, Any]) -> Any:
    family = entries.get("model_type")
    name = next(iter(entries.get("architectures") or ()), None)
    if name is None and family in transformers.CONFIG_MAPPING:
        kind = transformers.MODEL_MAPPING.get(transformers.CONFIG_MAPPING[family], None)
    else:
        kind = getattr(transformers, name or "", None)
    is_known = isinstance(kind, type) and issubclass(kind, transformers.PreTrainedModel)
    if not is_known or family not in (None, *transformers.CONFIG_MAPPING.keys()):
        if "auto_map" in entries:
            raise UnsupportedError(
                f"it needs Python code of its own, which we never run; if you trust that, {_BY_HAND}"
            )
        raise UnsupportedError(
            f"transformers {transformers.__version__} has no {name or family!r}; upgrade transformers"
        )
    if "pixel_values" not in inspect.signature(kind.forward).parameters:
        raise UnsupportedError(f"{kind.__name__} is not a vision model, so its input is not known; {_BY_HAND}")
    if entries.get("quantization_config"):
        raise UnsupportedError(
            "its weights are quantized by another library; load the float model, and use wb.quantize"
        )
    return kind


def _without_code(value: Any) -> Any:
    if not isinstance(value, Mapping):
        return value
    return {name: _without_code(entry) for name, entry in value.items() if not _NAMES_CODE.fullmatch(name)}


def _inputs(module: Any, processing: Processing | None) -> tuple[dict[str, Any], list[Shapes]]:
    """An example, and the other shapes that the model should take."""
    config = module.config
    vision = next(filter(None, (getattr(config, name, None) for name in ("vision_config", "encoder"))), config)
    stated = getattr(vision, "image_size", None)
    sizes = (processing and processing.sizes) or ((pair(stated),) if stated else _UNSTATED_SIZES)
    frames = [vision.num_frames] if hasattr(vision, "num_frames") else []
    leading = (1, *frames, getattr(vision, "num_channels", 3))
    example = {"pixel_values": torch.rand(*leading, *sizes[0])}
    parameters = inspect.signature(module.forward).parameters
    if text := next((name for name in ("decoder_input_ids", "input_ids") if name in parameters), None):
        example[text] = torch.ones(1, _TOKENS, dtype=torch.int64)
    picture, *rest = (tuple(tensor.shape) for tensor in example.values())
    multiple = (processing.hints.multiple or 1) if processing else 32
    others = [((*leading, *size), *rest) for size in _sizes_to_check(sizes, multiple)]
    others += [(picture, (1, length)) for length in range(1, _MOST_TOKENS + 1) if text]
    return example, others


def _sizes_to_check(sizes: tuple[Size, ...], multiple: int) -> list[Size]:
    if len(sizes) == 1:
        return []
    height, width = sizes[0]
    steps = [each for step in range(_STEPS) for each in ((step, 0), (0, step))]
    return [*sizes, *((height + down * multiple, width + across * multiple) for down, across in steps)]
