"""Is my export right? The module is the truth, and the file is of a copy in which something was changed."""

import copy
import io

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from torch.nn import functional

import workbench as wb

pytestmark = pytest.mark.filterwarnings("ignore")  # the exporters' own


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(8, 8, 3, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(8)
        self.act = nn.ReLU(inplace=True)  # called twice
        self.conv2 = nn.Conv2d(8, 8, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(8)
        self.gate = torch.sigmoid

    def forward(self, x):
        y = self.bn2(self.conv2(self.act(self.bn1(self.conv1(x)))))
        y = y * self.gate(y.mean((2, 3), keepdim=True))
        y += x
        return self.act(y)


class Cnn(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 8, 3, padding=1)
        self.pool = nn.MaxPool2d(3, 2, 1)
        self.blocks = nn.Sequential(Block(), Block())
        self.head = nn.Linear(8, 5)

    def forward(self, x):
        x = self.blocks(self.pool(functional.relu(self.stem(x), inplace=True)))
        return self.head(functional.adaptive_avg_pool2d(x, 1).flatten(1))


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm1 = nn.LayerNorm(16, eps=1e-6)
        self.q, self.k, self.v, self.proj = (nn.Linear(16, 16) for _ in range(4))
        self.norm2 = nn.LayerNorm(16, eps=1e-6)
        self.mlp = nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 16))

    def forward(self, x):
        y = self.norm1(x)
        heads = [part(y).unflatten(2, (2, 8)).transpose(1, 2) for part in (self.q, self.k, self.v)]
        x = x + self.proj(functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2))
        return x + self.mlp(self.norm2(x))


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.patches = nn.Conv2d(3, 16, 5, 4, padding=2)
        self.blocks = nn.Sequential(Encoder(), Encoder())
        self.head = nn.Linear(16, 5)

    def forward(self, x):
        return self.head(self.blocks(self.patches(x).flatten(2).transpose(1, 2)).mean(1))


X = torch.randn(1, 3, 16, 16, generator=torch.Generator().manual_seed(0))


def built(kind):
    torch.manual_seed(0)
    module = kind()
    for _ in range(3):  # gives the BatchNorms statistics
        module(torch.randn(4, 3, 16, 16))
    return module.eval()


def exported(module, dynamo, example=(X,), **options):
    if dynamo:
        return wb.load(torch.onnx.export(module, example, dynamo=True, verbose=False, **options))
    file = io.BytesIO()
    torch.onnx.export(module, example, file, dynamo=False, **options)
    return wb.load(file.getvalue())


@pytest.fixture(scope="module")
def exports():
    ways = {"default": lambda m: exported(m, True), "older": lambda m: exported(m, False)}
    ways["load"] = lambda module: wb.load(module, example=X)
    return {(kind, way): export(built(kind)) for kind in (Cnn, Transformer) for way, export in ways.items()}


def nudge(part):
    part.weight.data.view(-1)[3] += 0.05


def setting(name, value):
    return lambda part: setattr(part, name, value)


def reflecting(part):
    part.padding_mode = "reflect"


PLANTED = [
    (Cnn, "blocks.1.conv1", nudge),
    (Cnn, "blocks.0.conv2", lambda part: part.weight.data.mul_(1.05)),
    (Cnn, "blocks.0.conv2", lambda part: part.weight.data.normal_()),
    (Cnn, "blocks.0.bn2", setting("eps", 1e-3)),
    (Cnn, "blocks.1.bn1", nudge),
    (Cnn, "blocks.1.act", nn.LeakyReLU(0.1, inplace=True)),
    (Cnn, "blocks.0.act", nn.SiLU()),
    (Cnn, "blocks.0.conv2", reflecting),
    (Cnn, "stem", setting("padding", (0, 0))),
    (Cnn, "pool", setting("padding", 0)),
    (Cnn, "blocks.1", setting("gate", functional.hardsigmoid)),
    (Cnn, "head", lambda part: part.bias.data.add_(0.01)),
    (Transformer, "blocks.1.k", nudge),
    (Transformer, "blocks.0.mlp.2", lambda part: part.weight.data.normal_()),
    (Transformer, "blocks.1.norm2", setting("eps", 1e-5)),
    (Transformer, "blocks.0.mlp.1", nn.GELU("tanh")),
    (Transformer, "blocks.1.mlp.1", nn.ReLU()),
    (Transformer, "patches", reflecting),
    (Transformer, "patches", setting("padding", (0, 0))),
]


def planted(kind, path, change):
    module = built(kind)
    if isinstance(change, nn.Module):
        module.set_submodule(path, change)
    else:
        change(module.get_submodule(path))
    return module


@pytest.mark.parametrize("way", ["default", "older", "load"])
@pytest.mark.parametrize("kind", [Cnn, Transformer])
def test_an_untouched_export_differs_nowhere(exports, kind, way):
    module, model = built(kind), exports[kind, way]
    for comparison in (wb.compare(module, model, X), wb.compare(model, module, X.numpy())):
        assert comparison.first is None and comparison.error < 1e-5
        assert comparison.verdict() == "No layer differs by more than rounding."
        weighted = {path for path, part in module.named_modules() if isinstance(part, nn.Conv2d | nn.Linear)}
        assert weighted <= {layer.module for layer in comparison.layers}


@pytest.mark.parametrize("way", ["default", "older", "load"])
@pytest.mark.parametrize(("kind", "path", "change"), PLANTED)
def test_a_module_that_has_changed_since_its_export_is_named(exports, kind, path, change, way):
    comparison = wb.compare(planted(kind, path, change), exports[kind, way], X, effects=False)
    assert {layer.module for layer in comparison.layers if layer.differs} == {path}
    assert repr(path) in comparison.verdict() and comparison[path] is comparison.first


@pytest.mark.parametrize(("kind", "path", "change"), PLANTED)
def test_a_change_in_the_export_is_named_against_the_module_and_against_another_file(exports, kind, path, change):
    model = exported(planted(kind, path, change), dynamo=False)
    assert wb.compare(built(kind), model, X, effects=False).first.module == path
    assert wb.compare(exports[kind, "load"], model, X.numpy(), effects=False).first.module == path


def test_the_errors_are_those_of_the_two_modules(exports):
    module, changed = built(Cnn), planted(Cnn, "blocks.1.conv1", nudge)
    comparison = wb.compare(changed, exports[Cnn, "default"], X)
    with torch.no_grad():
        expected = float((module(X) - changed(X)).norm() / changed(X).norm())
    assert comparison.error == pytest.approx(expected, rel=1e-2)
    assert comparison.first.effect == pytest.approx(expected, rel=2e-2)
    widget = wb.show(comparison)
    assert widget.selected == comparison.first.name and widget.graph.colour == "Differs"


def test_an_activation_that_only_one_has_is_named(exports):
    without = planted(Cnn, "blocks.0.act", nn.Identity())
    assert wb.compare(without, exports[Cnn, "default"], X).first.module == "blocks.0.act"
    assert wb.compare(built(Cnn), exported(without, dynamo=False), X).first.module == "blocks.0.act"


def test_the_module_is_left_as_it_was(exports):
    module, x = built(Cnn).train(), X.clone()
    module.blocks[0].bn1.eval()
    module.stem.register_forward_hook(lambda *_: None)
    before = copy.deepcopy(module.state_dict())

    def state():
        return [(part.training, len(part._forward_hooks), len(part._forward_pre_hooks)) for part in module.modules()]

    modes = state()
    with torch.inference_mode():
        assert wb.compare(module, exports[Cnn, "older"], x).first is None
    with pytest.raises(wb.InputError, match="cannot run the module on this input: in 'stem'"):
        wb.compare(module, exports[Cnn, "older"], x[:, :2])
    assert state() == modes and torch.equal(x, X)
    assert all(torch.equal(before[name], value) for name, value in module.state_dict().items())


def test_the_truth_is_the_modules_own_run_and_not_its_trace():
    class Branching(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.low, self.high = (nn.Linear(4, 4) for _ in range(3))

        def forward(self, x):
            return (self.high if x.sum() > 0 else self.low)(self.first(x)).tanh()

    module, x = Branching(), torch.ones(2, 4)
    model = exported(module, False, (x,))
    assert wb.compare(module, model, x).first is None
    assert wb.compare(module, model, -x).first.module == "low"
    assert wb.compare(module, model, [x, -x]).first is not None


def test_writes_through_views_several_inputs_and_outputs_that_were_left_out():
    class Boxes(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner, self.outer = nn.Linear(4, 4), nn.Linear(4, 4)

        def forward(self, x, shift, scale=2.0):
            y = self.inner(x)
            y[:, :2] = y[:, :2].sigmoid() * scale
            y[:, 2:].add_(shift)
            return {"hidden": y, "boxes": self.outer(y)}

    class Wrapper(nn.Module):
        def __init__(self, model):
            super().__init__()
            self.model = model

        def forward(self, a, b):
            return self.model(a, b)["boxes"]

    module, x, shift = Boxes(), torch.randn(3, 4), torch.randn(3, 2)
    model = exported(Wrapper(module).eval(), True, (x, shift))
    for example in [(x, shift), (x, shift, 2.0), {"x": x, "shift": shift}, {"b": shift.numpy(), "a": x.numpy()}]:
        assert wb.compare(module, model, example, effects=False).first is None
    nudge(module.outer)
    assert wb.compare(module, model, (x, shift)).first.module == "outer"


def test_pytorchs_own_attention_a_scripted_module_and_two_modules():
    torch.manual_seed(0)
    module, x = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval(), torch.randn(1, 5, 8)
    changed = copy.deepcopy(module)
    nudge(changed.linear1)
    assert [layer.module for layer in wb.compare(module, changed, x).layers if layer.differs] == ["linear1"]
    scripted = torch.jit.trace(built(Cnn), X)
    assert wb.compare(scripted, exported(built(Cnn), False), X).first is None


def test_a_module_against_a_pipeline_on_a_folder_and_against_int8(exports, tmp_path):
    for at in range(2):
        Image.fromarray(np.random.default_rng(at).integers(0, 256, (20, 20, 3), np.uint8)).save(tmp_path / f"{at}.png")
    pipeline = wb.Pipeline(exports[Cnn, "default"])
    assert wb.compare(built(Cnn), pipeline, tmp_path).first is None
    assert wb.compare(pipeline, planted(Cnn, "stem", nudge), tmp_path).first.module == "stem"
    rounded = wb.compare(built(Cnn), wb.quantize(pipeline.model, X.numpy(), method="mse"), X)
    assert not rounded.can_advise and 0 < max(layer.added for layer in rounded.layers) < 0.05
    assert {"stem", "blocks.0.conv1", "blocks.1.conv2"} <= {layer.module for layer in rounded.layers}
