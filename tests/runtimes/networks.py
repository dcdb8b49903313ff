"""Small networks whose nodes the other runtimes fuse and rename."""

import numpy as np

import workbench as wb

RUNTIMES = ["onnxruntime", "openvino"]


def normal(*shape):
    return np.random.default_rng(0).normal(0, 0.2, shape).astype(np.float32)


def convolutional(side=16, width=32):
    """Tensors are not called as their nodes are."""
    b = wb.Builder("convolutional")
    x = b.input("x", (1, 16, side, side))
    y = b.conv(x, normal(width, 16, 3, 3), pads=1, name="stem").named("t1")
    ones = np.ones(width, np.float32)
    y = b.batch_norm(y, 2 * ones, normal(width), normal(width), ones, name="norm").named("t2")
    y = b.relu(y, name="act").named("t3")
    z = b.conv(y, normal(width, width, 1, 1), name="branch").named("t4")
    z = b.op("Add", z, y, name="join").named("t5")
    return b.build(b.softmax(z, 1, name="head").named("y"))


def feed_forward():
    b = wb.Builder("feed_forward")
    y = b.input("x", (1, 24, 32))
    for block in "ab":
        z = b.op("MatMul", y, normal(32, 32), name=f"{block}/product")
        z = b.gelu(b.op("Add", z, normal(32), name=f"{block}/bias"), name=f"{block}/gelu")
        y = b.op("Add", z, y, name=f"{block}/join")
        y = b.layer_norm(y, 1 + normal(32), normal(32), name=f"{block}/norm")
    return b.build(y.named("y"))
