"""Checkpoints that transformers or timm build, against those libraries' own results."""

import json
import sys

import numpy as np
import pytest
import timm
import torch
import transformers
from PIL import Image

import workbench as wb
from workbench.formats.checkpoint import exports

ENCODER = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
PHOTO = Image.fromarray(wb.samples.photo())


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(exports, "cache_folder", lambda: tmp_path / "cache")
    torch.manual_seed(0)
    return tmp_path / "cache"


def convnext(folder, **saving):
    config = transformers.ConvNextConfig(
        num_stages=1, hidden_sizes=[8], depths=[1], initializer_range=0.3, id2label={0: "a", 1: "b", 2: "c"}
    )
    module = transformers.ConvNextForImageClassification(config).eval()
    module.save_pretrained(folder, **saving)
    return module


def edit_config(folder, **entries):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | entries))


def assert_like_the_library(model, processor, forward, photo=PHOTO):
    """The pipeline makes the processor's tensor, and the model makes the library's result of it."""
    pipeline = wb.Pipeline(model, backends=["reference"])
    ours = pipeline.preprocess(photo).feeds["pixel_values"]
    theirs = processor(photo)
    assert ours.shape == theirs.shape
    assert np.abs(ours - theirs.numpy()).mean() < 0.01 * float(theirs.std())
    with torch.no_grad():
        wanted = forward(theirs)
    np.testing.assert_allclose(pipeline.session.run(theirs.numpy())[0], wanted, atol=1e-4 * float(wanted.abs().max()))
    return pipeline


def saved(processor, folder):
    processor.save_pretrained(folder)
    return lambda photo: processor(photo, return_tensors="pt")["pixel_values"]


def test_a_sharded_classifier_with_its_labels_and_preprocessing(tmp_path):
    module = convnext(tmp_path, max_shard_size=1000)
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    processor = saved(transformers.MobileViTImageProcessor(size=40, crop_size=32), tmp_path)  # which gives BGR
    model = wb.load(tmp_path)
    pipeline = assert_like_the_library(model, processor, lambda x: module(x).logits)
    assert (model.name, pipeline.task, pipeline.labels) == (type(module).__name__, "classification", ("a", "b", "c"))


def test_the_export_is_kept_until_the_weights_or_the_versions_change(tmp_path, cache, monkeypatch):
    def result():
        return wb.load(tmp_path).compile(backends=["reference"]).run(x.numpy())[0]

    def kept():
        return {path: path.stat().st_mtime_ns for path in cache.glob("*/*/model.onnx")}

    x = torch.randn(1, 3, 224, 224)
    convnext(tmp_path)
    first = result()
    [export] = before = kept()
    np.testing.assert_array_equal(result(), first)
    assert kept() == before
    with monkeypatch.context() as without:
        without.setitem(sys.modules, "onnxscript", None)
        without.setattr(exports.metadata, "version", lambda name: "0")
        np.testing.assert_array_equal(result(), first)
        retrained = convnext(tmp_path)
        with pytest.raises(wb.UnsupportedError, match=r"needs onnxscript.*nn-workbench\[torch\]"):
            result()
    np.testing.assert_allclose(result(), retrained(x).logits.detach(), atol=1e-4)
    [newer] = kept()
    assert newer != export
    newer.write_bytes(newer.read_bytes()[:50])
    np.testing.assert_allclose(result(), retrained(x).logits.detach(), atol=1e-4)
    monkeypatch.setattr(exports, "_LIBRARIES", ("torch",))
    result()
    assert len(kept()) == 2


def test_a_model_takes_every_size_that_its_processor_gives(tmp_path):
    backbone = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 8], depths=[1, 1], out_indices=[1, 2])
    config = transformers.UperNetConfig(
        backbone_config=backbone, hidden_size=8, pool_scales=[1], use_auxiliary_head=False, initializer_range=0.3
    )
    module = transformers.UperNetForSemanticSegmentation(config).eval()
    module.save_pretrained(tmp_path)
    processor = saved(transformers.DetrImageProcessor(size={"shortest_edge": 48, "longest_edge": 90}), tmp_path)
    model = wb.load(tmp_path)
    for size in ((300, 200), (200, 310)):
        pipeline = assert_like_the_library(model, processor, lambda x: module(x).logits, PHOTO.resize(size))
    assert pipeline.task == "segmentation"


def test_clip_gives_its_picture_embedding(tmp_path):
    config = transformers.CLIPConfig(text_config=ENCODER, vision_config=ENCODER | {"image_size": 32, "patch_size": 16})
    module = transformers.CLIPModel(config).eval()
    module.save_pretrained(tmp_path)
    processor = saved(transformers.CLIPImageProcessor(size=32, crop_size=32), tmp_path)
    pipeline = assert_like_the_library(
        wb.load(tmp_path), processor, lambda x: module.get_image_features(x).pooler_output
    )
    assert pipeline(PHOTO).vector.shape == (config.projection_dim,)


def test_a_model_that_writes_text_takes_its_tokens_too(tmp_path):
    encoder = transformers.ViTConfig(**ENCODER, image_size=32)
    decoder = transformers.TrOCRConfig(
        vocab_size=9, d_model=32, decoder_layers=1, decoder_attention_heads=2, decoder_ffn_dim=32
    )
    config = transformers.VisionEncoderDecoderConfig.from_encoder_decoder_configs(encoder, decoder)
    module = transformers.VisionEncoderDecoderModel(config).eval()
    module.save_pretrained(tmp_path)
    x = {"pixel_values": torch.randn(1, 3, 32, 32), "decoder_input_ids": torch.tensor([[2, 5, 3, 8, 4, 6]])}
    got = wb.load(tmp_path).compile(backends=["reference"]).run({name: each.numpy() for name, each in x.items()})
    np.testing.assert_allclose(got["logits"], module(**x).logits.detach(), atol=1e-4)


def test_a_timm_checkpoint(tmp_path):
    module = timm.create_model("test_efficientnet", num_classes=2, global_pool="max").eval()
    settings = {"label_names": ["cat", "dog"], "global_pool": "max"}
    timm.models.save_for_hf(module, tmp_path, settings, safe_serialization=True)
    edit_config(tmp_path, model_args={"checkpoint_path": "never_opened.pth"})
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(module))
    pipeline = assert_like_the_library(wb.load(tmp_path), lambda photo: transform(photo)[None], module)
    assert (pipeline.task, pipeline.labels) == ("classification", ("cat", "dog"))


def test_a_checkpoints_own_code_never_runs(tmp_path):
    convnext(tmp_path)
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    code = {"AutoConfig": "own.Config", "AutoModel": "own.Net", "AutoImageProcessor": "own.Processor"}
    edit_config(tmp_path, auto_map=code)
    assert wb.load(tmp_path).outputs[0].shape == (None, 3)
    edit_config(tmp_path, model_type="own", architectures=["Net"])
    with pytest.raises(wb.UnsupportedError, match="code of its own, which we never run"):
        wb.load(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("entries", "error", "words"),
    [
        ({"model_type": "bert", "architectures": ["BertModel"]}, wb.UnsupportedError, "not a vision model"),
        ({"model_type": "next_year"}, wb.UnsupportedError, "upgrade transformers"),
        ({"architecture": "hf-hub:us/net"}, wb.UnsupportedError, "has no architecture"),
        ({"depths": [2]}, wb.ModelError, r"weights lack '.*layers\.1"),
        ({"hidden_sizes": [16]}, wb.ModelError, "do not fit its config"),
        ({"depths": "deep"}, wb.ModelError, "transformers cannot build it"),
    ],
)
def test_a_config_that_cannot_be_built_says_why(tmp_path, entries, error, words):
    convnext(tmp_path)
    edit_config(tmp_path, **entries)
    with pytest.raises(error, match=words):
        wb.load(tmp_path)


def test_damaged_weights_are_named(tmp_path):
    convnext(tmp_path)
    (tmp_path / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(wb.ModelError, match=r"model\.safetensors.*Git LFS"):
        wb.load(tmp_path)
