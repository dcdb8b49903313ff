"""From a checkpoint's files to a source graph. The config is judged before the weights are fetched."""

import json
import re
from collections.abc import Callable
from dataclasses import replace

from workbench.errors import ModelError, UnsupportedError, require
from workbench.formats.checkpoint import resnet, vit
from workbench.formats.checkpoint.config import Config
from workbench.formats.checkpoint.exports import read_exported
from workbench.formats.checkpoint.labels import imagenet_labels
from workbench.formats.checkpoint.network import MISFIT, Network
from workbench.formats.checkpoint.shards import all_weights
from workbench.formats.checkpoint.weights import is_safetensors
from workbench.formats.conventions import transformers
from workbench.formats.conventions.neighbours import reading
from workbench.formats.files import ModelFile
from workbench.graph.metadata import ImageHints, Metadata
from workbench.graph.source import SourceGraph

_CONFIG = re.compile(rb'(?s)(\xef\xbb\xbf)?\s*\{.*?"(architectures?|model_type)"\s*:')
_TIMM_RESNETS = re.compile(r"(wide_|se)?resnex?t\d+[cdst]?(_2|_\d+x\d+d)?")
_FETCH_AGAIN = "mend it, or fetch it again"
# Options of transformers that serve only training, bookkeeping or other heads.
_IDLE = """attention_probs_dropout_prob chunk_size_feed_forward dtype encoder_stride finetuning_task hidden_dropout_prob
initializer_range label2id num_labels out_features out_indices output_attentions output_hidden_states pooler_act
pooler_output_size return_dict stage_names torch_dtype torchscript transformers_version"""
# Those that trainers add. `Trainer` sets `use_cache`, and the ids of tokens, in any model.
_OF_TRAINERS = """attn_implementation bos_token_id eos_token_id gradient_checkpointing keys_to_ignore_at_inference
loss_type pad_token_id sep_token_id task_specific_params tokenizer_class unsloth_version use_cache"""
# Those of text models, which transformers 4 wrote out for every model when asked for a full config.
_OF_GENERATION = """add_cross_attention bad_words_ids begin_suppress_tokens cross_attention_hidden_size
decoder_start_token_id diversity_penalty do_sample early_stopping encoder_no_repeat_ngram_size
exponential_decay_length_penalty forced_bos_token_id forced_eos_token_id is_decoder is_encoder_decoder length_penalty
max_length min_length no_repeat_ngram_size num_beam_groups num_beams num_return_sequences output_scores prefix
remove_invalid_values repetition_penalty return_dict_in_generate suppress_tokens temperature tf_legacy_loss
tie_encoder_decoder tie_word_embeddings top_k top_p typical_p use_bfloat16"""
# Those that the shapes of the weights, or their presence, also tell.
_IMPLIED = """depths embedding_size hidden_size hidden_sizes intermediate_size layer_type num_classes num_features
patch_size qkv_bias"""


def recognises(data: bytes) -> bool:
    return is_safetensors(data) or _CONFIG.match(data, endpos=1 << 20) is not None


def read(file: ModelFile) -> SourceGraph:
    """`file` is the config or the weights."""
    settings = file.neighbour("config.json") if is_safetensors(file.data) else file.data
    if settings is None:
        raise ModelError("it holds only weights; put the model's config.json beside it, or load that with weights=")
    config = Config.parse("config.json", settings)
    try:
        return _build(file, config)
    except UnsupportedError as refusal:
        return read_exported(file, json.loads(settings), refusal)


def _build(file: ModelFile, config: Config) -> SourceGraph:
    """Raises `UnsupportedError` for an architecture or an option that we do not build ourselves."""

    def network() -> Network:
        config.ignore(*_IDLE.split(), *_OF_TRAINERS.split(), *_OF_GENERATION.split(), *_IMPLIED.split())
        config.expect("pruned_heads", {})
        config.close()
        return Network(all_weights(file))

    kind = "timm" if "architecture" in config else config.get("model_type")
    if not isinstance(kind, str) or kind not in _BUILDERS:
        raise UnsupportedError(f"model_type={kind!r} is not among the classifiers that are built in")
    return _BUILDERS[kind](file, config, network)


def _timm(file: ModelFile, config: Config, network: Callable[[], Network]) -> SourceGraph:
    name = config.text("architecture")
    if not _TIMM_RESNETS.fullmatch(name):
        raise UnsupportedError(f"timm's architecture={name!r} is not among the classifiers that are built in")
    arguments = Config("model_args", config.section("model_args"))
    for settings in (config, arguments):
        settings.expect("global_pool", "avg")
    arguments.ignore("num_classes", "in_chans", "drop_rate", "drop_path_rate", "drop_block_rate", "zero_init_last")
    arguments.close()
    pretrained = config.section("pretrained_cfg")
    tag = str(pretrained.get("tag") or "")
    with reading("config.json", _FETCH_AGAIN):
        image = transformers.timm_hints(pretrained)
        labels = transformers.timm_labels({key: config.get(key) for key in ("label_names", "label_descriptions")})
    if not labels and config.get("num_classes") == 1000 and "in1k" in tag:
        labels = imagenet_labels(online=file.from_hub)
    net = network()
    model = resnet.of_timm(net)
    model.write(net)
    shape = (None, net.filters(model.stem[0].conv)[1], None, None)
    return net.graph(f"{name}.{tag}" if tag else name, "timm", shape, Metadata(labels, image, task="classification"))


def _resnet(file: ModelFile, config: Config, network: Callable[[], Network]) -> SourceGraph:
    _expect_classifier(config, "ResNet")
    config.expect("hidden_act", "relu")
    channels = config.integer("num_channels", 3)
    metadata = _metadata(file, config, "ConvNextImageProcessor", ImageHints(size=(224, 224)), channels)
    first_stage, first_unit = (config.get(f"downsample_in_{place}", False) for place in ("first_stage", "bottleneck"))
    net = network()
    model = resnet.of_transformers(net, stride_first_stage=first_stage, stride_first_unit=first_unit)
    depths = [len(stage) for stage in model.stages]
    require(depths == config.get("depths", depths), f"its weights have depths={depths}, {MISFIT}")
    model.write(net)
    layers = 2 + sum(len(block.units) for stage in model.stages for block in stage)
    return net.graph(f"ResNet-{layers}", "transformers", (None, channels, None, None), metadata)


def _vit(file: ModelFile, config: Config, network: Callable[[], Network]) -> SourceGraph:
    _expect_classifier(config, "ViT")
    channels = config.integer("num_channels", 3)
    with reading("config.json", _FETCH_AGAIN):
        size = transformers.pair(config.get("image_size", 224))
    metadata = _metadata(file, config, "ViTImageProcessor", ImageHints(size=size), channels)
    model = vit.VisionTransformer(
        layers=config.integer("num_hidden_layers", 12),
        heads=config.integer("num_attention_heads", 12),
        epsilon=float(config.number("layer_norm_eps", 1e-12)),
        activation=config.choose("hidden_act", vit.ACTIVATIONS, "gelu"),
    )
    net = network()
    model.write(net)
    return net.graph("ViT", "transformers", (None, channels, *size), metadata)


_BUILDERS = {"timm": _timm, "resnet": _resnet, "vit": _vit}


def _expect_classifier(config: Config, family: str) -> None:
    wanted = [f"{family}ForImageClassification"]
    if (given := config.get("architectures", wanted)) != wanted:
        raise UnsupportedError(f"architectures={given} is not among the classifiers that are built in")


def _metadata(file: ModelFile, config: Config, processor: str, image: ImageHints, channels: int) -> Metadata:
    """`image` is what is known without a `preprocessor_config.json`."""
    if (settings := file.neighbour("preprocessor_config.json")) is not None:
        entries = Config.parse("preprocessor_config.json", settings).node.attributes
        with reading("preprocessor_config.json", _FETCH_AGAIN):
            image = transformers.processor_hints(entries, processor)
        image = replace(image, channels={1: "L", 3: "RGB"}.get(channels))
    properties = {"problem_type": problem} if (problem := config.get("problem_type")) else {}
    with reading("config.json", _FETCH_AGAIN):
        labels = transformers.labels_of(config.section("id2label"))
    return Metadata(labels, image, properties, "classification")
