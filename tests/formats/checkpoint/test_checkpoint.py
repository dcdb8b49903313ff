"""Graphs built from a config, against NumPy twins and against published checkpoints' known results."""

import json
import math
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save_file

import workbench as wb
from tests.formats.checkpoint.twins import Twin, relu
from workbench.graph.metadata import ImageHints

X = np.random.default_rng(1).standard_normal((2, 3, 19, 27), np.float32)
RESNET = {
    "model_type": "resnet",
    "depths": [2, 2],
    "id2label": {"2": "c", "0": "a", "1": "b"},
    "torch_dtype": "float32",
}
TIMM = {"architecture": "seresnext26d_32x4d", "num_classes": 1000, "pretrained_cfg": {"tag": "bt_in1k"}}


def assert_computes(model, x, want):
    got = model.compile(backends=["reference"]).run(x)[0]
    assert got.dtype == np.float32
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-5 * abs(want).max())


def small_resnet(folder, config=RESNET, preprocessor=None):
    twin = Twin()
    twin.transformers_resnet(X, (3, 3), 0, 1)
    return twin.save(folder, config, preprocessor)


@pytest.mark.parametrize(
    ("options", "sizes", "strided", "first_stride", "dtype"),
    [
        ({"layer_type": "basic"}, (3, 3), 0, 1, np.float32),
        ({"downsample_in_first_stage": True}, (1, 3, 1), 1, 2, np.float16),
        ({"downsample_in_bottleneck": True}, (1, 3, 1), 0, 1, ml_dtypes.bfloat16),
    ],
)
def test_a_transformers_resnet(tmp_path, options, sizes, strided, first_stride, dtype):
    twin = Twin(dtype)
    want = twin.transformers_resnet(X, sizes, strided, first_stride)
    model = wb.load(twin.save(tmp_path, RESNET | options))
    assert_computes(model, X, want)
    assert (model.inputs[0].shape, model.metadata.labels) == ((None, 3, None, None), ("a", "b", "c"))


def test_a_timm_resnet_in_a_folder_needs_no_network(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: pytest.fail("it tried to download"))
    twin = Twin()
    want = twin.timm_seresnext_d(X, 1000)
    model = wb.load(twin.save(tmp_path, TIMM | {"model_args": {"num_classes": 1000}}))
    assert_computes(model, X, want)
    assert model.metadata.labels == ()
    node = next(node for node in model.source.nodes if node.name == "layer2.0.conv2")
    assert (node.module, node.attributes["group"], node.attributes["strides"]) == ("layer2.0.conv2", 2, (2, 2))


def test_timms_own_labels_and_preprocessing(tmp_path):
    twin = Twin()
    twin.timm_seresnext_d(X, 2)
    pretrained = {"input_size": [3, 96, 128], "crop_pct": 0.9, "interpolation": "bilinear", "mean": [0.5], "std": [0.2]}
    labels = {"num_classes": 2, "label_names": ["n1", "n2"], "label_descriptions": {"n1": "tench"}}
    metadata = wb.load(twin.save(tmp_path, TIMM | labels | {"pretrained_cfg": pretrained})).metadata
    assert metadata.labels == ("tench", "n2")
    assert metadata.image == ImageHints((96, 128), "crop", 0.9, "bilinear", "RGB", (127.5,), (51,), rounding="even")


@pytest.mark.parametrize(
    ("name", "activation", "bias"),
    [("gelu", lambda x: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2, True), ("relu", relu, False)],
)
def test_a_vision_transformer(tmp_path, name, activation, bias):
    twin, x = Twin(), X[..., :8, :12]
    want = twin.vit(x, activation, bias, 0.01)
    config = {"model_type": "vit", "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": [8, 12]}
    model = wb.load(twin.save(tmp_path, config | {"hidden_act": name, "qkv_bias": bias, "layer_norm_eps": 0.01}))
    assert_computes(model, x, want)
    assert (model.inputs[0].shape, model.metadata.image.size) == ((None, 3, 8, 12), (8, 12))


@pytest.mark.parametrize(
    ("settings", "hints"),
    [
        (
            {"size": 224, "crop_pct": 0.875, "resample": 3, "image_mean": [0.2, 0.4, 0.6], "image_std": [0.2]},
            ImageHints((224, 224), "crop", 0.875, "bicubic", "RGB", (51, 102, 153), (51,)),
        ),
        (
            {"size": {"shortest_edge": 384}, "resample": 0, "do_normalize": False},
            ImageHints((384, 384), "stretch", None, "nearest", "RGB", (0,), (255,)),
        ),
        (
            {"image_processor_type": "ViTImageProcessor", "size": {"height": 8, "width": 9}, "do_rescale": False},
            ImageHints((8, 9), "stretch", None, "bilinear", "RGB", (0.5,), (0.5,)),
        ),
    ],
)
def test_transformers_preprocessing(tmp_path, settings, hints):
    assert wb.load(small_resnet(tmp_path, preprocessor=settings)).metadata.image == hints


def test_the_keys_that_trainers_add_are_harmless(tmp_path):
    twin = Twin()
    want = twin.transformers_resnet(X, (3, 3), 0, 1)
    added = {"use_cache": False, "pad_token_id": 0, "gradient_checkpointing": True, "pruned_heads": {}, "top_k": 50}
    assert_computes(wb.load(twin.save(tmp_path, RESNET | added)), X, want)


def test_sharded_weights(tmp_path):
    twin = Twin()
    want = twin.transformers_resnet(X, (3, 3), 0, 1)
    (twin.save(tmp_path, RESNET) / "model.safetensors").unlink()
    shards = {name: f"model-0000{1 + index % 2}-of-00002.safetensors" for index, name in enumerate(twin.weights)}
    for shard in set(shards.values()):
        save_file({name: twin.weights[name] for name in shards if shards[name] == shard}, tmp_path / shard)
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    for path in (tmp_path, *tmp_path.iterdir()):
        assert_computes(wb.load(path), X, want)
    (tmp_path / "model-00002-of-00002.safetensors").unlink()
    with pytest.raises(wb.ModelError, match=r"'model-00002-of-00002\.safetensors' is missing"):
        wb.load(tmp_path)


def test_pickled_weights_are_named_and_not_opened(tmp_path):
    (small_resnet(tmp_path, preprocessor={}) / "model.safetensors").rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(wb.ModelError, match=r"pytorch_model\.bin is never opened.*example=x"):
        wb.load(tmp_path)


def test_either_file_names_the_model(tmp_path):
    config, weights = small_resnet(tmp_path) / "config.json", tmp_path / "model.safetensors"
    config.write_text(json.dumps(RESNET, indent=1), "utf-8-sig", newline="\r\n")
    for given in ([config], [weights], [config.read_bytes(), weights.read_bytes()]):
        assert wb.load(*given).name == "ResNet-10"
    with pytest.raises(wb.ModelError, match=r"only weights.*config\.json"):
        wb.load(weights.read_bytes())
    weights.unlink()
    with pytest.raises(wb.ModelError, match=r"'model\.safetensors' is missing"):
        wb.load(config)


@pytest.mark.parametrize(
    ("config", "preprocessor", "words"),
    [
        ({"model_type": "bert"}, None, "model_type='bert'"),
        (RESNET | {"hidden_act": "silu"}, None, "hidden_act='silu'"),
        (RESNET | {"architectures": ["ResNetModel"]}, None, "ResNetModel"),
        (RESNET | {"dilate": True}, None, "'dilate' in config.json"),
        (TIMM | {"architecture": "resnetblur50"}, None, "resnetblur50"),
        (TIMM | {"global_pool": "max"}, None, "global_pool='max'"),
        (TIMM | {"model_args": {"output_stride": 8}}, None, "'output_stride'"),
    ],
)
def test_an_option_that_is_not_honoured_is_refused_before_the_weights_are_read(tmp_path, config, preprocessor, words):
    (small_resnet(tmp_path, config, preprocessor) / "model.safetensors").write_bytes(b"")
    with pytest.raises(wb.UnsupportedError, match=rf"{words}.*pip install .nn-workbench\[torch\]"):
        wb.load(tmp_path)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: data[:-1], "cut short"),
        (lambda data: data[:100], "cut short"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
        (lambda data: data.replace(b'"shape"', b'"shope"', 1), "header"),
        (lambda data: data.replace(b"[3,6]", b"[3,7]", 1), "do not fit its shape"),
        (lambda data: data.replace(b"classifier.1.weight", b"classifier.2.weight"), r"lack 'classifier\.1\.weight'"),
        (lambda data: data.replace(b"classifier.1.bias", b"classifier.1.gain"), r"'classifier\.1\.gain' have no place"),
        (lambda data: data.replace(b"stages.1.layers.1", b"stages.1.layers.7"), r"depths=\[2, 1\]"),
    ],
)
def test_damaged_weights_are_named(tmp_path, damage, words):
    path = small_resnet(tmp_path) / "model.safetensors"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(wb.WorkbenchError, match=words):
        wb.load(tmp_path)


@pytest.mark.parametrize("text", ['{"model_type": "resnet", "dep', '{"model_type": "resnet", "id2label": 3}'])
def test_a_damaged_config_is_named(tmp_path, text):
    (small_resnet(tmp_path) / "config.json").write_text(text)
    with pytest.raises(wb.ModelError, match="its config"):
        wb.load(tmp_path)


def prepare(path, hints):
    image, (height, width) = Image.open(path).convert("RGB"), hints.size
    if hints.fit == "crop":
        scale = int(height / hints.crop_fraction) / min(image.size)
        image = image.resize([round(side * scale) for side in image.size], Image.BICUBIC)
        left, top = (image.width - width) // 2, (image.height - height) // 2
        image = image.crop((left, top, left + width, top + height))
    pixels = (np.asarray(image.resize((width, height), Image.BILINEAR)) - hints.mean) / hints.std
    return pixels.transpose(2, 0, 1).astype(np.float32)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "label", "probability"),
    [  # the ResNets' figures are ONNX Runtime's, and ViT's is transformers'
        ("microsoft/resnet-50", "military uniform", 0.389),
        ("timm/resnet18.a1_in1k", "bow tie", 0.693),
        ("timm/resnet50.a1_in1k", "military uniform", 0.449),
        ("google/vit-base-patch16-224", "military uniform", 0.893),
    ],
)
def test_a_published_checkpoint(hub, corpus, name, label, probability):
    model = wb.load(f"hf://{name}")
    x = np.stack(
        [prepare(corpus / "images" / file, model.metadata.image) for file in ("parrot.jpg", "grace_hopper.bmp")]
    )
    parrot, portrait = np.exp(model.compile(backends=["reference"]).run(x)[0])
    assert model.metadata.labels[parrot.argmax()] == "macaw"
    assert model.metadata.labels[portrait.argmax()].startswith(label)
    assert portrait.max() / portrait.sum() == pytest.approx(probability, abs=0.005)


def test_the_weights_are_held_once(tmp_path):
    twin = Twin()
    twin.timm_seresnext_d(X[:1], 400_000)
    size = (twin.save(tmp_path, TIMM | {"num_classes": 400_000}) / "model.safetensors").stat().st_size
    wb.load(tmp_path)  # so that nothing is left to import
    tracemalloc.start()
    try:
        wb.load(tmp_path)
        assert tracemalloc.get_traced_memory()[1] < 1.3 * size
    finally:
        tracemalloc.stop()
