from pathlib import Path

import pytest

import workbench as wb
from tests.formats.recorded import unpack, write
from workbench.errors import ModelError
from workbench.graph.metadata import ImageHints

GRAPH = unpack(Path(__file__).with_name("recorded.tar.xz"))["relu/pdmodel"]["model.pdmodel"]
CLASSIFIER = """\
Global:
  model_name: tiny
PreProcess:
  transform_ops:
  - ResizeImage:
      resize_short: 256
  - CropImage:
      size: 224
  - NormalizeImage:
      mean: [0.5, 0.4, 0.2]
      std: [0.2, 0.2, 0.4]
      scale: 1./255.
  - ToCHWImage: null
PostProcess:
  Topk:
    label_list: [no, '90', 007, 猫]
"""
DETECTOR = """\
Preprocess:
- {type: Resize, interp: 2, keep_ratio: false, target_size: [320, 640]}
- {type: NormalizeImage, norm_type: none, mean: [0.5, 0.5, 0.5], std: [2, 2, 2]}
- type: Permute
label_list: [cat, dog]
"""
RECOGNISER = """\
PreProcess:
  transform_ops:
  - DecodeImage: {img_mode: BGR}
  - RecResizeImg: {image_shape: [3, 48, 320]}
PostProcess:
  name: CTCLabelDecode
  character_dict: ['!', a, '=']
"""


def load(settings, folder, name="inference.yml"):
    return wb.load(write({"inference.pdmodel": GRAPH, name: settings}, folder))


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_classifier(encoding, newline, tmp_path):
    model = load(CLASSIFIER.replace("\n", newline).encode(encoding), tmp_path)
    assert (model.name, model.metadata.labels) == ("tiny", ("no", "90", "007", "猫"))
    assert model.metadata.image == ImageHints(
        (224, 224),
        "crop",
        0.875,
        "bilinear",
        "RGB",
        (127.5, 102, 51),
        (51, 51, 102),
        resizer="opencv",
        rounding="nearest",
    )


def test_a_classifier_gives_its_width_first(tmp_path):
    model = load(b"PreProcess: {transform_ops: [{ResizeImage: {size: [160, 80]}}]}", tmp_path)
    assert model.metadata.image.size == (80, 160)


def test_detector(tmp_path):
    metadata = load(DETECTOR.encode(), tmp_path, "infer_cfg.yml").metadata
    assert metadata.labels == ("cat", "dog")
    assert metadata.image == ImageHints((320, 640), "stretch", None, "bicubic", "RGB", (0,), (255,), resizer="opencv")


def test_recogniser(tmp_path):
    metadata = load(RECOGNISER.encode(), tmp_path).metadata
    assert metadata.labels == ("", "!", "a", "=", " ")
    assert metadata.image == ImageHints(
        (48, 320), "line", None, "bilinear", "BGR", (127.5,), (127.5,), resizer="opencv", pad="zero"
    )


@pytest.mark.parametrize(
    "settings", [b"a: [", b"\xe9", b"- a", b"label_list: 3", CLASSIFIER.replace("224", "x").encode()]
)
def test_bad_settings_are_named(settings, tmp_path):
    with pytest.raises(ModelError, match=r"'inference\.yml' .* move it away"):
        load(settings, tmp_path)
