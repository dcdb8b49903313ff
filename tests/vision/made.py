"""Hand-made predictions and models."""

import numpy as np
from onnx import helper, numpy_helper

import workbench as wb
from workbench.graph.metadata import Metadata
from workbench.vision import Prediction, Preprocessing


def raw_prediction(*values, image=(200, 400), labels=(), **settings):
    """What a decoder is handed. `image` is a picture or the size of a grey one; the input is 100 x 100 by default."""
    image = image if isinstance(image, np.ndarray) else np.full((*image, 3), 128, np.uint8)
    preprocessing = Preprocessing(**{"size": 100, **settings})
    values = tuple(v if isinstance(v, np.ndarray) else np.array(v, np.float32) for v in values)
    outputs = {f"y{index}": value for index, value in enumerate(values)}
    return Prediction(
        image=image,
        tensor=preprocessing(image),
        preprocessing=preprocessing,
        outputs=outputs,
        values=values,
        labels=tuple(labels),
    )


def onnx_model(nodes, inputs, outputs, weights=None, metadata=None, dtype=np.float32):
    """`nodes` are (operator, inputs, output, attributes); `inputs` maps names to shapes."""
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    graph = helper.make_graph(
        [helper.make_node(op, sources.split(), [result], **attributes) for op, sources, result, attributes in nodes],
        "made",
        [helper.make_tensor_value_info(name, element, shape) for name, shape in inputs.items()],
        [helper.make_tensor_value_info(name, helper.TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in (weights or {}).items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    helper.set_model_props(model, (metadata or Metadata()).to_properties())
    return wb.load(model.SerializeToString())


def answering(input_shape, *answers, **options):
    """A model that gives these arrays, or zeros of these shapes, whatever it is shown."""
    arrays = {f"a{i}": a if isinstance(a, np.ndarray) else np.zeros(a, np.float32) for i, a in enumerate(answers)}
    nodes = [("Identity", name, f"y{name}", {}) for name in arrays]
    return onnx_model(nodes, {"x": input_shape}, [f"y{name}" for name in arrays], arrays, **options)
