"""Small models whose graphs are known by heart."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import workbench as wb


def from_nodes(nodes, outputs, shape=(1, 4, 8, 8), **weights):
    """A model with the input "x", from (op_type, name, inputs, attributes); each result is named as its node is."""
    made = [helper.make_node(op, inputs, [name], name, **dict(*rest)) for op, name, inputs, *rest in nodes]
    graph = helper.make_graph(
        made,
        "net",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items()],
    )
    opsets = [helper.make_opsetid("", 19), helper.make_opsetid("acme", 1)]
    return wb.load(helper.make_model(graph, opset_imports=opsets).SerializeToString())


def residual(count, scoped=True, shape=(1, 4, 8, 8), last="Relu"):
    """`count` blocks of Conv, BatchNorm, Relu, Conv, Add and `last`."""
    rng, nodes, x = np.random.default_rng(0), [], "x"
    for index in range(count):
        parts = ("conv1", "norm", "relu1", "conv2", "add", "relu2")
        a, b, c, d, e, f = (f"/blocks.{index}/{part}" if scoped else f"{part}_{index}" for part in parts)
        nodes += [
            ("Conv", a, [x, "w"], {"pads": [1] * 4}),
            ("BatchNormalization", b, [a, "v", "v", "v", "v"]),
            ("Relu", c, [b]),
            ("Conv", d, [c, "w"], {"pads": [1] * 4}),
            ("Add", e, [d, x]),
            (last if index == count - 1 else "Relu", f, [e]),
        ]
        x = f
    weights = {"w": rng.normal(0, 0.2, (4, 4, 3, 3)).astype("f4"), "v": rng.uniform(0.5, 1, 4).astype("f4")}
    return from_nodes(nodes, [x], shape, **weights)


def tangle(rng, count):
    """Sums of earlier results, near and far, in scopes that interleave."""
    names, nodes = ["x"], []
    for index in range(count):
        reach = rng.choice([2, 6, len(names)])
        inputs = [str(name) for name in rng.choice(names[-reach:], rng.integers(1, 4))]
        scope = "".join(f"s{part}/" for part in rng.integers(0, 2, rng.integers(0, 4)))
        names.append(f"{scope}n{index}")
        nodes.append(("Sum", names[-1], inputs))
    return from_nodes(nodes, dict.fromkeys([names[-1], str(rng.choice(names[1:]))]))


def unrunnable():
    nodes = [
        ("Conv", "conv", ["x", "w"]),
        ("Sparkle", "odd", ["conv"], {"domain": "acme"}),
        ("Relu", "relu", ["odd"]),
    ]
    return from_nodes(nodes, ["relu"], (1, 3, 8, 8), w=np.arange(6, dtype="f4").reshape(2, 3, 1, 1))
