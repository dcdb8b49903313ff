"""Models with something to hide, and a reader of saved pages."""

import gzip
import re
from base64 import b64decode

import numpy as np
from onnx import TensorProto, helper, numpy_helper

HOSTILE = [
    "</script><script>window.hacked=1</script>",
    "<!--<script>",
    "<img src=http://127.0.0.1:9/x onerror=window.hacked=1>",
    "\"'><svg onload=window.hacked=1>",
    "__proto__",
    "line\nbreak\u2028\\",
]


def text_of(path):
    """All of a page, with its contents unpacked."""
    page = path.read_text("utf-8")
    packed = re.search('id="contents">([^<]*)<', page)[1]
    return page.replace(packed, gzip.decompress(b64decode(packed)).decode())


def proto_of(nodes, shape=(1, 3, 8, 8), output="y", **weights):
    graph = helper.make_graph(
        nodes,
        "net",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19), helper.make_opsetid("acme", 1)])


def hostile_proto():
    """A classifier whose nodes, tensors, labels and own name are markup."""
    types = ["Relu", "Sigmoid", "Tanh", "GlobalAveragePool", "Flatten", "Softmax"]
    tensors = ["x", *(f"{name} result" for name in HOSTILE)]
    nodes = [helper.make_node(op, [tensors[at]], [tensors[at + 1]], HOSTILE[at]) for at, op in enumerate(types)]
    proto = proto_of(nodes, output=tensors[-1])
    proto.graph.name = "</title><img src=x onerror=window.hacked=1>"
    proto.producer_name = HOSTILE[2]
    helper.set_model_props(proto, {"names": repr(dict(enumerate(HOSTILE[:3])))})
    return proto
