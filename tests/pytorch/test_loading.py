"""`wb.load` of live modules and programs, against what PyTorch itself computes."""

import dataclasses
import logging
import warnings

import numpy as np
import pytest
import timm
import torch
import transformers
from torch import nn

import workbench as wb

X = torch.randn(1, 3, 8, 8, generator=torch.Generator().manual_seed(0))


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Gate(nn.Module):
    def forward(self, x):
        if x.sum() > 0:
            return x * 2
        return x - 1


def small_net(*more):
    torch.manual_seed(0)
    net = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Sequential(nn.ReLU(), nn.Dropout()), *more)
    net[1].running_mean.normal_()
    return net


def assert_agrees(model, module, x):
    with torch.no_grad():
        wanted = module.eval()(x)
    got = model.compile(backends=["reference", "onnx"]).run(x.numpy())[0]
    assert got.shape == wanted.shape
    np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5)


def test_a_module_keeps_its_own_names_and_an_open_batch():
    net = small_net(nn.Linear(6, 2))
    model = wb.load(net, example=X.double().numpy())
    assert (model.name, model.inputs[0].name, model.outputs[0].name) == ("Sequential", "input", "output")
    assert model.inputs[0].shape == (None, 3, 8, 8)
    assert [(node.name, node.module_type) for node in model.source.nodes] == [
        ("0/Conv", "Conv2d"),
        ("1/BatchNormalization", "BatchNorm2d"),
        ("2.0/Relu", "ReLU"),
        ("3/MatMul", "Linear"),
        ("3/Add", "Linear"),
    ]
    for batch in (1, 5):
        assert_agrees(model, net, torch.randn(batch, 3, 8, 8))
    before_the_norm = model.compile(outputs=["0"], backends=["reference"]).run(X.numpy())[0]
    np.testing.assert_allclose(before_the_norm, net[0](X).detach(), atol=1e-5)


def test_the_module_is_left_as_it_was_and_nothing_is_printed(capfd):
    class Counting(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("calls", torch.zeros(()))
            self.shapes = []

        def forward(self, x):
            self.calls += 1
            self.shapes.append(x.shape)
            self.last = x
            print("called")
            return x

    net = small_net(Counting())
    net[0].eval()
    seen = []
    handle = net[0].register_forward_hook(lambda _, __, y: seen.append(y.numpy()))
    modes = [part.training for part in net.modules()]
    state = {name: tensor.clone() for name, tensor in net.state_dict().items()}
    random_state = torch.get_rng_state()
    with warnings.catch_warnings(action="error"):
        model = wb.load(net, example=X)
    assert capfd.readouterr() == ("", "")
    assert logging.root.manager.disable == logging.NOTSET
    assert torch.equal(random_state, torch.get_rng_state())
    assert modes == [part.training for part in net.modules()]
    assert all(torch.equal(tensor, state[name]) for name, tensor in net.state_dict().items())
    assert (net[3].shapes, hasattr(net[3], "last"), len(seen)) == ([], False, 1)
    assert [len(part._forward_hooks) for part in (net, net[0])] == [0, 1]
    handle.remove()
    assert not net[0]._forward_hooks
    assert_agrees(model, net, X)
    before = model.compile(backends=["reference"]).run(X.numpy())[0]
    net[0].weight.data.zero_()
    np.testing.assert_array_equal(model.compile(backends=["reference"]).run(X.numpy())[0], before)


def test_hooks_that_change_something_are_part_of_the_model():
    def silence_a_channel(_, __, y):
        y[:, 0] = 0

    net = small_net()
    net[0].register_forward_hook(silence_a_channel)
    net[1].register_forward_pre_hook(lambda _, inputs: inputs[0] * 3)
    assert_agrees(wb.load(net, example=X), net, X)


def test_hooks_that_collect_features_are_part_of_the_model():
    class Extractor(nn.Module):
        def __init__(self):
            super().__init__()
            self.net = small_net()
            self.features = {}
            self.net[0].register_forward_hook(lambda _, __, y: self.features.update(first=y))

        def forward(self, x):
            self.net(x)
            return self.features["first"]

    net = Extractor()
    net(X)  # which leaves the right answer for the example lying about
    assert_agrees(wb.load(net, example=X), net, -X)


@dataclasses.dataclass
class Result:
    total: torch.Tensor
    absent: None
    parts: list


class Several(nn.Module):
    def forward(self, image, extra, scale=2):
        return Result(image + extra["shift"] * scale, None, [image, extra["shift"].neg_()])


@pytest.mark.parametrize(
    "example", [(X, {"shift": X + 1}, 3), {"scale": 3, "image": X.numpy(), "extra": {"shift": X + 1}}]
)
def test_nested_arguments_and_results(example):
    model = wb.load(Several(), example=example)
    assert [info.name for info in model.inputs] == ["image", "extra_shift"]
    assert [info.name for info in model.outputs] == ["total", "parts_0", "parts_1"]
    got = model.compile(backends=["reference"]).run({"image": X.numpy(), "extra_shift": X.numpy() * 5})
    np.testing.assert_allclose(list(got), [X * 16, X, X * -5], rtol=1e-6)


@pytest.mark.parametrize(
    ("function", "batch"),
    [
        (lambda x: x.permute(1, 0, 2, 3).reshape(3, -1), None),  # which copies unless the batch is 1
        (lambda x: x * 2 if x.shape[0] > 4 else x, 1),
        (lambda x: x * 2 if x.shape[0] == 1 else x, 1),
        (lambda x: x.mean((2, 3), keepdim=True).squeeze(), 1),
        (lambda x: torch.stack([row + index for index, row in enumerate(x)]), 1),
        (lambda x: x.view(1, 192), 1),
    ],
)
def test_the_batch_is_open_only_if_the_graph_is_right_for_every_batch(function, batch):
    model = wb.load(Function(function), example=torch.zeros_like(X))
    assert model.inputs[0].shape[0] == batch
    for size in [batch] if batch else [1, 7]:
        assert_agrees(model, Function(function), torch.randn(size, 3, 8, 8))


@pytest.mark.parametrize("net", [Gate(), nn.Sequential(nn.Tanh(), Gate())])
def test_both_sides_of_a_branch_on_values_are_kept(net):
    model = wb.load(net, example=X)
    for x in (X.abs(), -X.abs()):
        assert_agrees(model, net, x)


def test_a_branch_that_cannot_be_kept_is_refused_by_its_module():
    net = small_net(nn.Conv2d(4, 4, 1))
    net.insert(0, Function(lambda x: x * 2 if x.sum() > 0 else x))
    with pytest.raises(wb.ModelError, match=r"(?s)in '0' \(Function\).*values in a tensor.*one path") as raised:
        wb.load(net, example=X)
    assert len(str(raised.value).splitlines()) == 4
    assert net.training and not net._forward_hooks and not net._forward_pre_hooks


@pytest.mark.parametrize(("flatten", "batch"), [(lambda x: x.flatten(1), None), (lambda x: x.view(len(x), -1), 1)])
def test_the_older_exporter_takes_over(flatten, batch):
    net = small_net(Function(lambda x: x * 0 if x.isnan().any() else flatten(x)))
    with pytest.warns(UserWarning, match=r"in '3' \(Function\).*wrong for an input that takes another"):
        model = wb.load(net, example=X)
    assert model.inputs[0].shape[0] == batch
    assert [(node.module, node.module_type) for node in model.source.nodes[:3]] == [
        ("0", "Conv2d"),
        ("1", "BatchNorm2d"),
        ("2.0", "ReLU"),
    ]
    assert_agrees(model, net, torch.randn(batch or 5, 3, 8, 8))


def test_an_operator_that_neither_exporter_has_is_blamed_on_its_module():
    with pytest.raises(wb.ModelError, match=r"in '3' \(Function\): .*digamma") as raised:
        wb.load(small_net(Function(torch.digamma)), example=X)
    assert len(str(raised.value)) < 700


@pytest.mark.parametrize(
    "convert",
    [
        lambda net: (torch.export.export(net, (X,)), None),
        lambda net: (torch.onnx.export(net, (X,), verbose=False), None),
        lambda net: (torch.onnx.export(net, (X,), verbose=False).model_proto, None),
        lambda net: (torch.jit.script(net), X),
        lambda net: (torch.compile(net, backend="eager"), X),
        lambda net: (nn.DataParallel(net), X),
    ],
    ids=["ExportedProgram", "ONNXProgram", "ModelProto", "scripted", "compiled", "DataParallel"],
)
def test_other_forms_of_a_module(convert):
    net = small_net().eval()
    source, example = convert(net)
    model = wb.load(source, example=example)
    assert_agrees(model, net, X)
    assert model.source.nodes[-1].module.endswith("2.0")


@pytest.mark.parametrize(
    ("module", "options", "words"),
    [
        (small_net(), {}, "needs an example"),
        (small_net(), {"weights": X}, "example=x"),
        (small_net(), {"example": (1, 3, 8, 8)}, r"torch\.zeros\(shape\)"),
        (small_net(), {"example": torch.zeros(1, 8, 8, 3)}, r"\[1, 8, 8, 3\]: in '0' \(Conv2d\).*3 channels"),
        (nn.LazyLinear(2), {"example": X}, "run the module once"),
    ],
)
def test_mistakes_are_named(module, options, words):
    with pytest.raises(wb.InputError, match=words):
        wb.load(module, **options)


def test_a_timm_module_brings_its_labels_and_preprocessing():
    net = timm.create_model("test_resnet")
    metadata = wb.load(net, example=torch.zeros(1, 3, 32, 32)).metadata
    assert (metadata.labels[1], metadata.image.mean) == ("goldfish, Carassius auratus", (127.5,) * 3)
    net.reset_classifier(5)
    assert wb.load(net, example=torch.zeros(1, 3, 32, 32)).metadata.labels == ()


def test_a_transformers_module_brings_what_was_saved_with_it(tmp_path):
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1], id2label={0: "cat", 1: "dog"})
    transformers.ResNetForImageClassification(config).save_pretrained(tmp_path)
    transformers.ViTImageProcessor(image_mean=[0.2] * 3).save_pretrained(tmp_path)
    model = wb.load(transformers.AutoModelForImageClassification.from_pretrained(tmp_path), example=X)
    metadata = model.metadata
    assert (metadata.labels, metadata.task, metadata.image.mean) == (("cat", "dog"), "classification", (51,) * 3)
    assert (model.inputs[0].name, model.outputs[0].name) == ("pixel_values", "logits")
