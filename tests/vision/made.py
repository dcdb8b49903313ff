"""Hand-made predictions and models."""

import numpy as np
from onnx import helper, numpy_helper

import workbench as wb
from workbench.graph.metadata import Metadata
from workbench.vision import Prediction, Preprocessing


def raw_prediction(*values, image=(200, 400), labels=(), **settings):
    """What a `decode` function is handed. `image` is a picture or the size of a grey one; the input is 100 x 100."""
    image = image if isinstance(image, np.ndarray) else grey(*image)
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


def grey(height=200, width=400):
    return np.full((height, width, 3), 128, np.uint8)


def onnx_bytes(nodes, inputs, outputs, weights=None, metadata=None, dtype=np.float32):
    """`nodes` are (operator, inputs, output, attributes); `inputs` maps names to shapes, or to a dtype and a shape."""
    ends = {name: end if end and isinstance(end[-1], tuple | list) else (dtype, end) for name, end in inputs.items()}
    graph = helper.make_graph(
        [
            helper.make_node(op, sources.split(), result.split(), **attributes)
            for op, sources, result, attributes in nodes
        ],
        "made",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(kind)), shape)
            for name, (kind, shape) in ends.items()
        ],
        [helper.make_tensor_value_info(name, helper.TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in (weights or {}).items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    helper.set_model_props(model, (metadata or Metadata()).to_properties())
    return model.SerializeToString()


def onnx_model(*parts, **options):
    return wb.load(onnx_bytes(*parts, **options))


def answering_bytes(inputs, *answers, properties=None, **options):
    """A model that gives these arrays, or zeros of these shapes, whatever it is shown. One dict names them."""
    named = answers[0] if isinstance(answers[0], dict) else {f"ya{at}": answer for at, answer in enumerate(answers)}
    arrays = {
        f"stored/{name}": np.zeros(a, np.float32)
        if isinstance(a, tuple)
        else a
        if isinstance(a, np.ndarray)
        else np.float32(a)
        for name, a in named.items()
    }
    nodes = [("Identity", f"stored/{name}", name, {}) for name in named]
    options.setdefault("metadata", Metadata(properties=properties or {}))
    return onnx_bytes(nodes, inputs if isinstance(inputs, dict) else {"x": inputs}, list(named), arrays, **options)


def answering(inputs, *answers, **options):
    return wb.load(answering_bytes(inputs, *answers, **options))


def predict(*answers, size=(100, 100), image=None, properties=None, **options):
    """What a pipeline makes of these outputs for a grey picture of 400 x 200."""
    model = answering((1, 3, *size), *answers, properties=properties)
    return wb.Pipeline(model, backends=["reference"], **options)(grey() if image is None else image)


def ending_in(steps, width, weights=None, size=(32, 32), name="y", **options):
    """A model of `width` numbers from a linear layer, whose biases are `weights` or zeros, and then these operators."""
    nodes = [("ReduceMean", "x", "mean", {"axes": [2, 3], "keepdims": 0}), ("Gemm", "mean w b", "t0", {})]
    nodes += [(op, f"t{at}", f"t{at + 1}", {}) for at, op in enumerate(steps)]
    nodes.append(("Identity", f"t{len(steps)}", name, {}))
    bias = np.zeros(width, np.float32) if weights is None else np.float32(weights)
    return onnx_model(
        nodes, {"x": (1, 3, *size)}, [name], {"w": np.zeros((3, width), np.float32), "b": bias}, **options
    )


def ultralytics(task, count, **more):
    names = str({index: f"c{index}" for index in range(count)})
    return {"author": "Ultralytics", "task": task, "stride": "32", "imgsz": "[320, 320]", "names": names} | more
