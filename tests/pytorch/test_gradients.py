"""Gradients and Grad-CAM against PyTorch's autograd, on small networks of today's kinds."""

import numpy as np
import pytest
import timm
import torch

import workbench as wb

SIZE = 64
# Each with its settings, and the module at whose result people take Grad-CAM.
NETWORKS = {
    "test_resnet": ({}, "layer4"),
    "test_convnext": ({}, "stages"),
    "test_vit": ({"img_size": SIZE, "depth": 2}, "blocks.1.norm1"),
    "swin_tiny_patch4_window7_224": (
        {"img_size": SIZE, "window_size": 4, "embed_dim": 16, "depths": (2, 2), "num_heads": (2, 2)},
        "norm",
    ),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_input_gradients_and_gradcam_are_pytorchs(name):
    settings, layer = NETWORKS[name]
    torch.manual_seed(0)
    module = timm.create_model(name, num_classes=10, **settings).eval().requires_grad_(False)
    for weights in module.parameters():
        weights += 0.1 * torch.randn_like(weights)  # so that no branch starts at zero
    model = wb.load(module, example=torch.zeros(1, 3, SIZE, SIZE))
    pipeline = wb.Pipeline(model, "classification", size=(SIZE, SIZE), fit="stretch", range=(-1, 1))
    found = pipeline.explain(wb.samples.photo()[:256:4, 128:384:4])

    seen = []
    module.get_submodule(layer).register_forward_hook(lambda _module, _inputs, result: seen.append(result))
    x = torch.tensor(found.tensor, requires_grad=True)
    score = module(x)[0, found.heat_class]
    expected, gradients = torch.autograd.grad(score, [x, seen[0]])
    [ours] = pipeline.session.gradients(found.tensor, 0, found.heat_class).values()
    assert np.linalg.norm(ours - expected.numpy()) < 1e-3 * np.linalg.norm(expected.numpy())

    def as_maps(tensor):
        if tensor.ndim == 3:  # a class token, and then the patches
            tensor = tensor[:, 1:].unflatten(1, (4, 4))
        return tensor.permute(0, 3, 1, 2) if "vit" in name or "swin" in name else tensor

    cam = (as_maps(gradients).mean((2, 3), keepdim=True) * as_maps(seen[0].detach())).sum(1, keepdim=True).relu()
    cam = torch.nn.functional.interpolate(cam, (SIZE, SIZE), mode="bilinear")[0, 0].numpy()
    np.testing.assert_allclose(found.heat, cam / cam.max(), atol=2e-3)
