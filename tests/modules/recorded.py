"""A small residual network, with the record of modules that PyTorch's default exporter writes."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import workbench as wb

X = np.random.default_rng(1).normal(size=(1, 4, 8, 8)).astype("f4")
FOLDED = {"pkg.onnxscript.rewriter.rule_name": "FuseBatchNormIntoConv, RemoveOptionalBiasFromConv"}


def node(op_type, name, inputs, called, entries=(), **attributes):
    """`called` has the class of each module by its path, outermost first."""
    made = helper.make_node(op_type, inputs, [name], f"node_{name}", **attributes)
    record = {
        "pkg.torch.onnx.name_scopes": repr(["", *called, name]),
        "pkg.torch.onnx.class_hierarchy": repr(["nets.Net", *(f"nets.{kind}" for kind in called.values()), "aten.op"]),
    }
    helper.set_metadata_props(made, record | dict(entries))
    return made


def proto(count=3, last_activation="Relu"):
    """stem, with a BatchNorm folded into it; a ModuleList of blocks that call `act` twice; pool; flatten."""
    rng = np.random.default_rng(0)
    window = {"pads": [1] * 4, "strides": [1, 1]}
    nodes = [node("Conv", "stem_out", ["x", "stem.weight"], {"norm": "BatchNorm2d"}, FOLDED, **window)]
    for at in range(count):
        path = f"blocks.{at}"
        x = nodes[-1].output[0]
        activation = last_activation if at == count - 1 else "Relu"
        act = {path: "Block", f"{path}.act": "ReLU"}
        nodes += [
            node(activation, f"inner_{at}", [x], act),
            node(
                "Conv",
                f"conv_{at}",
                [f"inner_{at}", f"{path}.conv.weight"],
                {path: "Block", f"{path}.conv": "Conv2d"},
                **window,
            ),
            node("Add", f"add_{at}", [f"conv_{at}", x], {path: "Block"}),
            node(activation, f"relu_{at}", [f"add_{at}"], act),
        ]
    nodes.append(node("GlobalAveragePool", "mean", [nodes[-1].output[0]], {"pool": "AdaptiveAvgPool2d"}))
    nodes.append(node("Flatten", "y", ["mean"], {}))
    names = [name for each in nodes for name in each.input if name.endswith(".weight")]
    weights = [numpy_helper.from_array(rng.normal(0, 0.2, (4, 4, 3, 3)).astype("f4"), name) for name in names]
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, X.shape)
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, (1, 4))
    graph = helper.make_graph(nodes, "net", [x], [y], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)])


def network(count=3, last_activation="Relu"):
    return wb.load(proto(count, last_activation).SerializeToString())
