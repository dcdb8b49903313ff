"""torchvision's R-CNNs, exported as its manual says, against the modules themselves. Their layers are narrow."""

import warnings

import numpy as np
import pytest
import torch
from torchvision.models import detection
from torchvision.models.detection import faster_rcnn, keypoint_rcnn, mask_rcnn
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.ops import MultiScaleRoIAlign

import workbench as wb
from benchmarks.rcnn_files import picture, scale_layers

WIDTH = 8


class Backbone(torch.nn.Module):
    out_channels = WIDTH

    def __init__(self):
        super().__init__()
        self.fine = torch.nn.Conv2d(3, WIDTH, 8, 8)
        self.coarse = torch.nn.Conv2d(WIDTH, WIDTH, 2, 2)

    def forward(self, x):
        fine = self.fine(x)
        return {"0": fine, "1": self.coarse(fine.relu())}


def narrow(kind):
    def pool(side):
        return MultiScaleRoIAlign(["0", "1"], side, 2, canonical_scale=48)

    options = {
        "min_size": 96,
        "rpn_anchor_generator": AnchorGenerator(((24,), (48,)), ((0.5, 1, 2),) * 2),
        "rpn_post_nms_top_n_test": 40,
        "box_roi_pool": pool(3),
        "box_head": faster_rcnn.TwoMLPHead(9 * WIDTH, 16),
        "box_predictor": faster_rcnn.FastRCNNPredictor(16, 91),
        "box_detections_per_img": 6,
    }
    if kind == "MaskRCNN":
        options["mask_roi_pool"] = pool(6)
        options["mask_head"] = mask_rcnn.MaskRCNNHeads(WIDTH, [WIDTH], 1)
        options["mask_predictor"] = mask_rcnn.MaskRCNNPredictor(WIDTH, WIDTH, 91)
    if kind == "KeypointRCNN":
        options["keypoint_roi_pool"] = pool(6)
        options["keypoint_head"] = keypoint_rcnn.KeypointRCNNHeads(WIDTH, [WIDTH])
        options["keypoint_predictor"] = keypoint_rcnn.KeypointRCNNPredictor(WIDTH, 17)
    torch.manual_seed(0)
    module = getattr(detection, kind)(Backbone(), **options).eval()
    scale_layers(module, sample(0))
    return module


def sample(seed):
    """With whole levels, so that a pipeline's picture is the same tensor."""
    return torch.from_numpy(picture(seed)[:, ::4, ::4].copy())


def exported(module, path, opset, batched):
    example = sample(0)[None] if batched else [sample(0)]
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module, (example,), path, dynamo=False, opset_version=opset)
    return wb.load(path)


def as_picture(x):
    return np.rint(x.numpy().transpose(1, 2, 0) * 255).astype(np.uint8)


@pytest.mark.parametrize(
    ("kind", "opset", "batched"), [("FasterRCNN", 11, True), ("MaskRCNN", 17, False), ("KeypointRCNN", 17, True)]
)
@torch.no_grad()
def test_a_pipeline_finds_what_the_module_finds(tmp_path, kind, opset, batched):
    module = narrow(kind)
    pipeline = wb.Pipeline(exported(module, tmp_path / "model.onnx", opset, batched), min_score=0)
    assert pipeline.head == "torchvision"
    for seed in range(3):
        (want,) = module([sample(seed)])
        boxes = pipeline(as_picture(sample(seed))).boxes
        assert [box.class_index for box in boxes] == want["labels"].tolist() != []
        np.testing.assert_allclose([box.corners for box in boxes], want["boxes"], atol=0.01)
        np.testing.assert_allclose([box.score for box in boxes], want["scores"], atol=1e-4)
        if "masks" in want:
            masks = np.array([box.mask for box in boxes])
            assert (masks != (want["masks"][:, 0].numpy() > 0.5)).sum() < masks.sum() / 100
        if "keypoints" in want:
            np.testing.assert_allclose([box.points for box in boxes], want["keypoints"][..., :2], atol=0.01)


@pytest.mark.parametrize("kind", ["FasterRCNN", "MaskRCNN"])
@torch.no_grad()
def test_a_picture_with_no_object(tmp_path, kind):
    module = narrow(kind)
    module.roi_heads.score_thresh = 1.0
    model = exported(module, tmp_path / "model.onnx", 17, batched=False)
    assert wb.Pipeline(model, min_score=0)(as_picture(sample(1))).boxes == ()


@torch.no_grad()
def test_a_live_mask_r_cnn_keeps_every_turn_of_its_loop():
    module = narrow("MaskRCNN")
    with pytest.warns(UserWarning, match="depends on the values"):
        model = wb.load(module, example=([sample(0)],))
    masks = model.compile().run(sample(1).numpy())[3]
    np.testing.assert_allclose(masks, module([sample(1)])[0]["masks"].numpy(), atol=1e-3, strict=True)
