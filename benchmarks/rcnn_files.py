"""torchvision's R-CNNs as ONNX files, exported as its manual says. Needs the `torch` extra.

    python -m benchmarks.rcnn_files NAME...

The weights are seeded, so nothing is downloaded. A detector's time depends on how many boxes survive. So the layers
that score and move boxes are scaled on one picture, until about as many survive as with trained weights.
"""

import sys
import warnings

import numpy as np
import platformdirs
from PIL import Image

FOLDER = platformdirs.user_cache_path("nn-workbench") / "detectors"
OUTPUTS = {"fasterrcnn": [], "maskrcnn": ["masks"], "keypointrcnn": ["keypoints", "keypoints_scores"]}
DETECTIONS = 30  # about what a trained model finds in a busy photograph, at torchvision's threshold of 0.05


def picture(seed=0):
    """Smooth blots of colour, as [3, 480, 640] from 0 to 1."""
    blots = np.random.default_rng(seed).integers(0, 256, (12, 16, 3), np.uint8)
    enlarged = Image.fromarray(blots).resize((640, 480), Image.Resampling.BICUBIC)
    return np.ascontiguousarray(np.asarray(enlarged, np.float32).transpose(2, 0, 1) / 255)


def freeze_norms(module):
    """Use the kind of batch norm that torchvision's trained detectors have."""
    import torch
    from torchvision.ops import FrozenBatchNorm2d

    for name, child in module.named_children():
        if isinstance(child, torch.nn.BatchNorm2d):
            setattr(module, name, FrozenBatchNorm2d(child.num_features))
        else:
            freeze_norms(child)


def scale_layers(model, x):
    """Run once, and scale each norm and each last layer of a head by what it gives."""
    from torchvision.ops import FrozenBatchNorm2d

    def normalise(norm, inputs):
        norm.running_mean.copy_(inputs[0].mean((0, 2, 3)))
        norm.running_var.fill_(inputs[0].var())

    def spread(layer, deviation):
        def hook(layer, inputs, output):
            handle.remove()  # the proposals' head runs on each level: the first decides
            means = output.transpose(0, 1).flatten(1).mean(1).reshape(-1, *[1] * (output.ndim - 2))
            factor = deviation / (output - means).std()
            layer.weight.mul_(factor)
            layer.bias.sub_(means.flatten()).mul_(factor)
            return (output - means) * factor

        handle = layer.register_forward_hook(hook)

    def favour_background(layer, inputs, logits):
        handle.remove()
        while (logits.softmax(1)[:, 1:] > model.roi_heads.score_thresh).sum() > 2 * DETECTIONS:
            logits[:, 0] += 0.1
            layer.bias[0] += 0.1

    norms = [each.register_forward_pre_hook(normalise) for each in model.modules() if type(each) is FrozenBatchNorm2d]
    heads = model.roi_heads
    spread(model.rpn.head.cls_logits, 2)
    spread(model.rpn.head.bbox_pred, 0.2)
    spread(heads.box_predictor.cls_score, 3)
    spread(heads.box_predictor.bbox_pred, 1)
    handle = heads.box_predictor.cls_score.register_forward_hook(favour_background)
    if heads.has_mask():
        spread(heads.mask_predictor.mask_fcn_logits, 3)
    model([x])
    for norm in norms:
        norm.remove()


def seeded(name, x, **options):
    import torch
    import torchvision

    torch.manual_seed(0)
    model = torchvision.models.get_model(name, weights=None, weights_backbone=None, **options).eval()
    freeze_norms(model.backbone)
    with torch.no_grad():
        scale_layers(model, x)
    return model


def export(name):
    import torch

    x = torch.from_numpy(picture())
    outputs = ["boxes", "labels", "scores", *OUTPUTS[name.split("_")[0]]]
    FOLDER.mkdir(parents=True, exist_ok=True)
    partial = FOLDER / f"{name}.partial"
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            seeded(name, x),
            ([x],),
            partial,
            dynamo=False,
            opset_version=17,
            input_names=["image"],
            output_names=outputs,
            dynamic_axes={"image": {1: "height", 2: "width"}} | {output: {0: "found"} for output in outputs},
        )
    partial.rename(FOLDER / f"{name}.onnx")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        export(name)
