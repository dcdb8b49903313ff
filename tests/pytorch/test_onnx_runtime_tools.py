"""A tiny BERT, as each of ONNX Runtime's own tools rewrites it."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import transformers
from onnxruntime import quantization
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers import optimizer
from onnxruntime.transformers.fusion_options import FusionOptions

import workbench as wb
from tests.formats.onnx.oracle import assert_agrees

IDS = np.random.default_rng(0).integers(0, 60, (2, 12))
FEED = {"input_ids": IDS, "attention_mask": (np.arange(12) < [[12], [8]]).astype("int64"), "token_type_ids": IDS % 2}


class Bert(torch.nn.Module):
    def __init__(self):
        super().__init__()
        sizes = {"hidden_size": 64, "num_hidden_layers": 1, "num_attention_heads": 4, "intermediate_size": 96}
        config = transformers.BertConfig(vocab_size=64, **sizes, initializer_range=0.1, attn_implementation="eager")
        self.bert = transformers.BertModel(config)
        for parameter in self.parameters():  # equal biases would be exported as one
            parameter.data += torch.randn_like(parameter) / 20

    def forward(self, *inputs):
        return self.bert(**dict(zip(FEED, inputs, strict=True)))[0]


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("tools") / "bert.onnx"
    example = tuple(map(torch.from_numpy, FEED.values()))
    names = {"input_names": list(FEED), "dynamic_axes": {name: {0: "batch", 1: "tokens"} for name in FEED}}
    torch.onnx.export(Bert().eval(), example, path, **names, dynamo=False, opset_version=17)
    return path


def fuse(source, target, multi_head=False):
    options = FusionOptions("bert")
    options.use_multi_head_attention = multi_head
    optimizer.optimize_model(source, "bert", 4, 64, options, opt_level=0).save_model_to_file(target)


def fuse_heads(source, target):
    fuse(source, target, multi_head=True)


def quantize(source, target):
    """Weights of 7 bits keep ONNX Runtime's sums from saturating on any machine."""
    quantization.quantize_dynamic(source, target, reduce_range=True, extra_options={"DefaultTensorType": 1})


def optimise(source, target):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = target
    onnxruntime.InferenceSession(source, options)


def four_bits(source, target):
    quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=32, op_types_to_quantize=("MatMul", "Gather"))
    quantizer.process()
    quantizer.model.save_model_to_file(target)


def normal_floats(source, target):
    quantizer = MatMulBnb4Quantizer(onnx.load(source), MatMulBnb4Quantizer.NF4, 64)
    quantizer.process()
    quantizer.model.save_model_to_file(target)


@pytest.mark.parametrize(
    ("tools", "written"),
    [
        ([fuse], "Attention"),
        ([fuse_heads], "MultiHeadAttention"),
        ([fuse, quantize], "QAttention"),
        ([quantize, optimise], "DynamicQuantizeMatMul"),
        ([four_bits], "MatMulNBits"),
        ([normal_floats], "MatMulBnb4"),
    ],
)
def test_what_the_tools_write_runs_on_cpu_as_in_onnx_runtime(exported, tools, written, tmp_path):
    path = str(exported)
    for tool in tools:
        tool(path, path := str(tmp_path / f"{tool.__name__}.onnx"))
    assert f"com.microsoft.{written}" in {node.op_type for node in wb.load(path).source.nodes}
    model = onnx.load(path)
    feed = {info.name: FEED[info.name].astype(info.dtype) for info in wb.load(path).inputs}
    session = assert_agrees(model, feed, backends=["cpu"], atol=1e-4 if quantize not in tools else 2e-2)
    assert "attention" in [step.kernel for step in session.plan.steps]
