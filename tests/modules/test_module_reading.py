"""Where modules come from, and what they survive. tests/pytorch checks them against PyTorch's own hooks."""

import pickle

import numpy as np
import pytest

import workbench as wb
from tests.graph_view.models import from_nodes
from tests.modules import recorded
from workbench.formats.paddle.dialect import PaddleNode
from workbench.graph.modules import Modules
from workbench.graph.source import SourceNode


def placed(model):
    return {node.name: (node.module, node.module_type) for node in model.source.nodes}


def chain(*names, op_type="Relu"):
    return from_nodes([(op_type, name, [x]) for name, x in zip(names, ("x", *names), strict=False)], names[-1:])


def test_the_default_exporters_record_is_read_and_a_folded_convolution_keeps_its_own_name():
    model = recorded.network(1)
    assert list(placed(model).values()) == [
        *(("stem", "Conv2d"), ("blocks.0.act", "ReLU"), ("blocks.0.conv", "Conv2d"), ("blocks.0", "Block")),
        *(("blocks.0.act", "ReLU"), ("pool", "AdaptiveAvgPool2d"), ("", "Net")),
    ]
    assert model.source.nodes[0].folded == ("norm", "BatchNorm2d")


@pytest.mark.parametrize(
    "record", [None, "['', 'blocks", "7", "[[], []]", "['_empty_nn_module_stack_from_metadata_hook', 'add']"]
)
def test_a_node_with_no_usable_record_joins_the_module_around_it(record):
    proto = recorded.proto(1)
    conv = proto.graph.node[2]
    del conv.metadata_props[:]
    if record:
        conv.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=record)
    assert placed(wb.load(proto.SerializeToString()))["node_conv_0"] == ("blocks.0", "Block")


@pytest.mark.parametrize(
    ("name", "module", "kind"),
    [
        ("/layer1/layer1.0/conv1/Conv", "layer1.0.conv1", ""),
        ("/model.22/cv2.0/cv2.0.0/conv/Conv", "model.22.cv2.0.0.conv", ""),
        ("/layer1/layer1.0/conv1/Conv/WithoutBiases", "layer1.0.conv1", ""),
        ("/Flatten", "", ""),
        ("__module.layer1.0.conv1/aten::_convolution/Convolution", "layer1.0.conv1", ""),
        ("aten::flatten/Reshape", "", ""),
        ("Default/network-Net/layer4-SequentialCell/0-Bottleneck/Add-op3", "network.layer4.0", "Bottleneck"),
        ("MobilenetV2/expanded_conv/project/Relu6;other/Conv2D", "MobilenetV2/expanded_conv/project", ""),
        ("encoder.layers.3.softmax", "encoder.layers.3", ""),
        ("83/WithoutBiases", "", ""),
        ("p2o.Conv.0", "", ""),
        ("conv2d_0.tmp_0", "", ""),
    ],
)
def test_names_tell_modules(name, module, kind):
    assert placed(chain(name)) == {name: (module, kind)}


def test_the_older_exporters_second_call_is_not_another_module():
    assert [module for module, _ in placed(chain("/act/Relu", "/act_1/Relu")).values()] == ["act", "act"]
    nodes = [("Conv", "/conv/Conv", ["x", "conv.weight"]), ("Conv", "/conv_1/Conv", ["/conv/Conv", "conv_1.weight"])]
    weights = dict.fromkeys(["conv.weight", "conv_1.weight"], np.ones((4, 4, 1, 1), "f4"))
    assert [module for module, _ in placed(from_nodes(nodes, ["/conv_1/Conv"], **weights)).values()] == [
        "conv",
        "conv_1",
    ]


def test_a_pattern_or_a_class_finds_modules():
    modules = Modules(recorded.network(2).source)
    assert modules.find("blocks.*.conv") == ["blocks.0.conv", "blocks.1.conv"]
    assert modules.find("Block") == ["blocks.0", "blocks.1"]
    assert [node.op_type for node in modules.nodes("blocks.1")] == ["Relu", "Conv", "Add", "Relu"]
    assert modules.nodes("block") == []


def test_a_path_means_the_modules_result():
    model = recorded.network(2)
    session = model.compile(backends=["reference"])
    tensors = session.trace(recorded.X)
    meant = {"norm": "stem_out", "blocks.0.conv": "conv_0", "blocks.0": "relu_0", "blocks": "relu_1"}
    for path, array in session.trace(recorded.X, meant).items():
        np.testing.assert_array_equal(array, tensors[meant[path]])
    cut = model.compile(backends=["reference"], outputs=["blocks.0"])
    np.testing.assert_array_equal(cut.run(recorded.X)["blocks.0"], tensors["relu_0"])


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("blocks.0.act", "runs more than once.*'inner_0', 'relu_0'"),
        ("stem", "folded a BatchNorm into 'stem'.*ask for 'norm'"),
        ("block.0", "no tensor 'block.0'. Did you mean 'blocks.0'"),
    ],
)
def test_a_module_with_no_single_result_is_refused_with_what_to_ask_for(path, words):
    with pytest.raises(wb.InputError, match=words):
        recorded.network(2).compile(backends=["reference"]).trace(recorded.X, path)


def test_a_callback_takes_a_modules_result():
    lines = []
    session = recorded.network(2).compile(backends=["reference"])
    session.run(recorded.X, after=wb.print_tensors("blocks.0", "*.1.conv", write=lines.append))
    assert [line.split()[3] for line in lines] == ["'relu_0'", "'conv_1'"]


def test_modules_survive_saving_and_pickling(tmp_path):
    model = recorded.network(2)
    model.save(tmp_path / "net.onnx")
    for again in (wb.load(tmp_path / "net.onnx"), pickle.loads(pickle.dumps(model))):
        assert placed(again) == placed(model)
        assert again.source.nodes[0].folded == ("norm", "BatchNorm2d")


def test_an_older_pickles_scope_becomes_modules():
    state = {"name": "conv2d_0", "op_type": "conv2d", "inputs": (), "outputs": (), "scope": ("ResNet", "Conv2D")}
    paddle = PaddleNode.__new__(PaddleNode)
    paddle.__setstate__(state | {"dialect": "paddle"})
    other = SourceNode.__new__(SourceNode)
    other.__setstate__(state | {"dialect": "onnx"})
    assert (paddle.module, other.module, other.module_type) == ("ResNet/Conv2D", "", "")


def test_two_connected_models_keep_their_modules_apart():
    modules = Modules(wb.connect(chain("a/one", "a/two"), chain("a/one", "a/two")).source)
    assert {path: len(modules.nodes(path)) for path in modules.types} == {"a": 2, "net": 2, "net.a": 2}


@pytest.mark.parametrize(
    ("file", "path", "operators"),
    [
        ("tflite/deeplabv3_257.tflite", "MobilenetV2/expanded_conv_9", "CONV_2D DEPTHWISE_CONV_2D CONV_2D ADD"),
        ("tensorflow/upscale2x_fast.pb", "Graph/MemNet/MemBlock_1/ResBlock_3/Conv1", "Conv2D BiasAdd LeakyRelu"),
        ("openvino/face-detection-retail-0004-FP16.xml", "fire7/expand1x1", "Convolution Add"),
        ("paddle/dncnn_json", "Sequential/BatchNorm2D_7", "batch_norm_"),
    ],
)
def test_other_formats_scopes_are_modules(corpus, file, path, operators):
    modules = Modules(wb.load(corpus / "models" / file).source)
    working = [node for node in modules.nodes(path) if not modules.activations.isdisjoint(node.outputs)]
    assert [node.op_type for node in working] == operators.split()
    assert modules.result(path) == working[-1].outputs[0]
