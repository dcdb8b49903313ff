"""Real quantized TFLite models, layer by layer, against LiteRT's reference kernels."""

from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from PIL import Image

import workbench as wb

MODELS = [
    "mobilenet_v1_0.25_224_quant",
    "mobilenet_v2_1.0_224_quant",
    "mobilenet_v2_1.0_224_int8",
    "resnet8_cifar10_int8",
    "ssd_mobilenet_v1_coco_quant",
]
BIT_FOR_BIT = {"CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "ADD", "AVERAGE_POOL_2D", "MAX_POOL_2D"}


def litert_tensors(path, x):
    interpreter = Interpreter(
        str(path), experimental_op_resolver_type=OpResolverType.BUILTIN_REF, experimental_preserve_all_tensors=True
    )
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
    interpreter.invoke()
    indices = {tensor["name"]: tensor["index"] for tensor in interpreter.get_tensor_details()}
    return lambda name: interpreter.get_tensor(indices[name])


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_every_layer_given_litert_s_own_inputs(corpus, name):
    path = corpus / "models" / "tflite" / f"{name}.tflite"
    model = wb.load(path)
    source, (port,) = model.source, model.inputs
    pixels = np.asarray(Image.open(corpus / "images" / "pets.jpg").resize(port.shape[2:0:-1]), int)
    x = (pixels[None] + np.iinfo(port.dtype).min).astype(port.dtype)
    theirs = litert_tensors(path, x)
    layers = [node for node in source.nodes if source.tensors[node.outputs[0]].type.quant]
    assert len(layers) >= len(source.nodes) - 1
    for node in layers:
        feed = {each: theirs(each) for each in node.inputs if each and source.tensors[each].data is None}
        layer = wb.Model(replace(source, nodes=(node,), inputs=tuple(feed), outputs=node.outputs))
        sessions = [layer.compile(backends=[backend]) for backend in ("cpu", "reference")]
        cpu, reference = (session.run(feed)[0].astype(int) for session in sessions)
        steps = 0 if node.op_type in BIT_FOR_BIT else 1
        assert max(np.abs(y - theirs(node.outputs[0])).max() for y in (cpu, reference)) <= steps, node.name
        if node.op_type != "SOFTMAX":  # which is computed in float
            np.testing.assert_array_equal(cpu, reference, node.name)
        if node.op_type in BIT_FOR_BIT:
            assert "int8" in {step.precision for step in sessions[0].plan.steps}, node.name

    # The same with the layers fused, up to the last exact one.
    last = [node.outputs[0] for node in layers if node.op_type in BIT_FOR_BIT][-1]
    cpu, reference = (model.compile(backends=[backend], outputs=[last]).run(x)[0] for backend in ("cpu", "reference"))
    np.testing.assert_array_equal(cpu, reference)
