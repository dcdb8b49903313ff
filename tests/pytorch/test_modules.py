"""A module's path gives what a forward hook on that module sees, however the network reached us."""

import json
from collections import defaultdict

import numpy as np
import pytest
import timm
import torch
import transformers
from safetensors.torch import save_file
from torch import nn

import workbench as wb
from workbench.graph.modules import Modules


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(4, 4, 3, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(4)
        self.act = nn.SiLU()
        self.conv_1 = nn.Conv2d(4, 4, 1)
        nn.init.uniform_(self.norm.running_var, 2, 3)
        nn.init.normal_(self.norm.bias)

    def forward(self, x):
        return self.act(self.conv_1(self.act(self.norm(self.conv(x)))) + x)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stages = nn.Sequential(Block(), nn.Sequential(Block(), Block()))
        self.heads = nn.ModuleDict({"plain": nn.ModuleList([nn.Linear(8, 8), nn.GELU()])})

    def forward(self, x):
        linear, activation = self.heads["plain"]
        return activation(linear(self.stages(x))).flatten(1)


def check(network, model, x, must_have):
    """Each module that `trace` takes has its hook's result, and where a class is known, it is the right one."""
    seen = defaultdict(list)
    for path, module in network.named_modules():
        module.register_forward_hook(
            lambda _, __, y, path=path: seen[path].append(y.clone() if torch.is_tensor(y) else y)
        )
    with torch.no_grad():
        network(x)
    modules = Modules(model.source)
    for path, kind in modules.types.items():
        assert kind in ("", type(network.get_submodule(path)).__name__), path
    paths = [path for path in modules.types if len(modules.results(path)) == 1 and path in seen]
    paths = [path for path in paths if torch.is_tensor(seen[path][-1])]
    paths = [path for path in paths if path != "global_pool"]  # a tensor has this name, and is not yet flattened
    assert set(must_have) <= set(paths)
    for path, array in model.compile(backends=["reference"]).trace(x.numpy(), paths).items():
        np.testing.assert_allclose(array, seen[path][-1], rtol=1e-3, atol=1e-4, err_msg=path)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("route", ["module", "default exporter", "older exporter"])
def test_each_route_from_pytorch(route, tmp_path):
    network = Net().eval()
    x = torch.randn(1, 4, 8, 8)
    if route != "module":
        torch.onnx.export(network, (x,), tmp_path / "net.onnx", dynamo=route == "default exporter", verbose=False)
    model = wb.load(network, example=x) if route == "module" else wb.load(tmp_path / "net.onnx")
    check(network, model, x, ["stages", "stages.1", "stages.1.0", "stages.1.1.conv_1", "heads.plain.0"])
    convolutions = [node.module for node in model.source.nodes if node.op_type == "Conv"]
    assert convolutions == [path for path, module in network.named_modules() if isinstance(module, nn.Conv2d)]


@pytest.mark.parametrize("name", ["resnet18", "seresnext26d_32x4d"])
def test_a_timm_checkpoint(name, tmp_path):
    network = timm.create_model(name, num_classes=3, zero_init_last=False).eval()
    save_file(network.state_dict(), tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps({"architecture": name, "num_classes": 3}))
    model = wb.load(tmp_path)
    assert model.source.format == "timm checkpoint"
    check(network, model, torch.randn(1, 3, 32, 32), ["conv1", "layer3.0.act1", "layer2.1.act2", "layer4", "fc"])


def test_a_transformers_checkpoint(tmp_path):
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 2])
    network = transformers.ResNetForImageClassification(config).eval()
    network.save_pretrained(tmp_path)
    model = wb.load(tmp_path)
    assert model.source.format == "transformers checkpoint"
    check(network, model, torch.randn(1, 3, 32, 32), ["resnet.encoder.stages.1.layers.0.shortcut", "classifier"])
