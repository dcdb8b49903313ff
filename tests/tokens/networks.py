"""Small transformers, written as exporters write them."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import workbench as wb

PATCH = 4


class Net:
    """An ONNX graph in the making. Its input `x` is a picture of `rows` by `columns` patches."""

    def __init__(self, rows, columns, layout="NCHW", items=1):
        sizes = {"N": items, "C": 3, "H": rows * PATCH, "W": columns * PATCH}
        self.shape = [sizes[axis] for axis in layout]
        self.nodes = []
        self.weights = {}
        self.rng = np.random.default_rng(0)

    def op(self, kind, *inputs, name=None, **attributes):
        """Inputs are names or constants. Gives the result's name, which is the node's too."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        name = name or f"{kind.lower()}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [name], name=name, **attributes))
        return name

    def constant(self, value):
        array = np.asarray(value)
        name = f"constant{len(self.weights)}"
        self.weights[name] = array.astype(np.float32) if array.dtype.kind == "f" else array
        return name

    def random(self, *shape):
        return self.rng.standard_normal(shape)

    def moved(self, x, shape, perm):
        return self.op("Transpose", self.op("Reshape", x, shape), perm=perm)

    def patches(self, x="x"):
        """The mean colour of each patch, [N, rows, columns, 3]."""
        means = np.eye(3)[:, :, None, None] * np.full((PATCH, PATCH), 1 / PATCH**2)
        return self.op("Transpose", self.op("Conv", x, means, strides=[PATCH, PATCH]), perm=[0, 2, 3, 1])

    def rolled(self, x, by):
        """As `torch.roll(x, (-by, -by), (1, 2))`."""
        for axis in (1, 2):
            ends = self.op("Slice", x, [by], [2**30], [axis]), self.op("Slice", x, [0], [by], [axis])
            x = self.op("Concat", *ends, axis=axis)
        return x

    def windows(self, x, rows, columns, side):
        """From [N, rows, columns, 3] to [windows, tokens, 3]."""
        split = self.moved(x, [-1, rows // side, side, columns // side, side, 3], [0, 1, 3, 2, 4, 5])
        return self.op("Reshape", split, [-1, side * side, 3])

    def attend(self, queries, keys, name, *, groups=1, fused=False):
        """Two heads, from and to [groups, tokens, 3]. The weights are called `name`, unless they are `fused` away."""
        q, k, v = (
            self.moved(self.op("MatMul", x, self.random(3, 8)), [groups, -1, 2, 4], [0, 2, 1, 3])
            for x in (queries, keys, keys)
        )
        if fused:
            mixed = self.op("Attention", q, k, v, name=name)
        else:
            scores = self.op("Mul", self.op("MatMul", q, self.op("Transpose", k, perm=[0, 1, 3, 2])), 0.5)
            mixed = self.op("MatMul", self.op("Softmax", scores, name=name), v)
        joined = self.op("Reshape", self.op("Transpose", mixed, perm=[0, 2, 1, 3]), [groups, -1, 8])
        return self.op("Add", queries, self.op("MatMul", joined, self.random(8, 3) / 4), name=f"{name}/sum")

    def model(self, *outputs):
        graph = helper.make_graph(
            self.nodes,
            "made",
            [helper.make_tensor_value_info("x", TensorProto.FLOAT, self.shape)],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
            [numpy_helper.from_array(array, name) for name, array in self.weights.items()],
        )
        return wb.load(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 23)]).SerializeToString())


def vit(rows=3, columns=5, *, others=1, fused=False):
    """The layers "first" and "second", and five classes. "tokens" has `others` before the patches."""
    net = Net(rows, columns)
    x = net.op("Concat", net.random(1, others, 3), net.op("Reshape", net.patches(), [1, -1, 3]), axis=1, name="tokens")
    for name in ("first", "second"):
        x = net.attend(x, x, name, fused=fused)
    return net.model(net.op("MatMul", net.op("Gather", x, 0, axis=1), net.random(3, 5), name="logits"))


def swin(rows=4, columns=6):
    """One layer in shifted windows of 2 x 2, whose weights are "shifted"."""
    net = Net(rows, columns)
    x = net.windows(net.rolled(net.patches(), 1), rows, columns, 2)
    return net.model(net.attend(x, x, "shifted", groups=rows * columns // 4))


DETR_BOXES = [[0.25, 0.5, 0.3, 0.6], [0.5, 0.5, 0.1, 0.1], [0.75, 0.5, 0.3, 0.6]]  # centres and sizes


def detr(rows=3, columns=5):
    """Layers "encoder", "cross", "among" and "last". Queries 2 and 0 find a box each, in that order of merit."""
    net = Net(rows, columns)
    x = net.op("Reshape", net.patches(), [1, -1, 3])
    x = net.attend(x, x, "encoder")
    queries = net.attend(net.constant(net.random(1, 3, 3)), x, "cross")
    queries = net.attend(net.attend(queries, queries, "among"), x, "last")
    logits = net.op("Add", net.op("Mul", queries, 1e-4), [[[3.0, 0, 0], [0, 0, 9], [0, 6, 0]]], name="logits")
    boxes = net.op("Add", net.op("MatMul", queries, np.zeros((3, 4))), [DETR_BOXES], name="pred_boxes")
    return net.model(logits, boxes)


def pipeline(model, **options):
    return wb.Pipeline(model, backends=["reference"], **options)


def detr_pipeline():
    return pipeline(detr(), head="detr", labels=["cat", "dog"])


def numbered(rows, columns):
    """An input in which each patch has its row in the first channel, and its column in the second."""
    planes = np.concatenate([np.indices((rows, columns)), np.zeros((1, rows, columns))])
    return planes.repeat(PATCH, 1).repeat(PATCH, 2)[None].astype(np.float32)
