"""Small float networks, and a way to spoil their quantized forms."""

from dataclasses import replace

import numpy as np

import workbench as wb
from workbench.graph.source import SourceTensor


def network():
    """A stem with BatchNorm, a residual block with a spelt-out hard-swish, a pool and a classifier. Sizes are open."""
    rng, b = np.random.default_rng(1), wb.Builder("net")

    def normal(*shape):
        return (rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))).astype(np.float32)

    x = b.conv(b.input("image", [None, 3, None, None]), normal(8, 3, 3, 3), pads=1, name="stem")
    scale, variance = rng.uniform(0.5, 2, (2, 8)).astype(np.float32)
    x = b.relu(b.batch_norm(x, scale, normal(8), normal(8), variance, name="norm"), name="stem_relu")
    x = b.max_pool(x, 2, name="pool")
    y = b.conv(x, normal(8, 1, 3, 3), normal(8), pads=1, groups=8, name="depthwise")
    y = y * b.clip(y + 3, 0, 6) / 6
    y = b.conv(y, normal(8, 8, 1, 1), normal(8), name="project")
    x = b.relu(b.op("Add", x, y, name="sum"), name="sum_relu")
    x = b.clip(b.conv(x, normal(16, 8, 3, 3), normal(16), strides=2, name="head"), 0, 6, name="head_clip")
    x = b.flatten(b.global_average_pool(x, name="mean"), name="flat")
    return b.build(b.dense(x, normal(16, 16), normal(16), name="scores"), labels=map(str, range(16)))


def pictures(count, seed=0, size=16):
    return list(np.random.default_rng(seed).standard_normal((count, 1, 3, size, size), np.float32))


def damaged(model, nodes, factor):
    """With the scale of these `QuantizeLinear` and `DequantizeLinear` nodes multiplied."""
    source = model.source
    scales = [node.inputs[1] for node in source.nodes if node.name in nodes]
    assert len(scales) == len(nodes)
    changed = {name: SourceTensor.weight(np.asarray(source.tensors[name].data * np.float32(factor))) for name in scales}
    return wb.Model(replace(source, tensors={**source.tensors, **changed}))


def coarse(model, node, factor=40):
    """With far too large a step for a node's result."""
    return damaged(model, [f"{node}/quantize", f"{node}/dequantize"], factor)


def spoilt_comparison():
    model = network()
    return wb.compare(model, coarse(wb.quantize(model, pictures(8)), "project"), pictures(2))


def error(actual, expected):
    return np.linalg.norm(np.float64(actual) - expected) / np.linalg.norm(np.float64(expected))


def transformer(outlier=1, length=40):
    """Two blocks of a layer norm and two Linear layers. One channel of each norm is `outlier` times the others."""
    rng, b = np.random.default_rng(2), wb.Builder("tokens")
    scale = np.ones(32, "f4")
    scale[5] = outlier
    x = b.input("x", [1, length, 32])
    for block in ("block0", "block1"):
        up, down = rng.normal(0, 0.2, (32, 64)) / scale[:, None], rng.normal(0, 0.2, (64, 32))
        bias = rng.normal(size=64).astype("f4")
        y = b.op("LayerNormalization", x, scale, np.zeros(32, "f4") + 0.1, name=f"{block}.norm")
        y = b.op("Gelu", b.op("Add", b.dense(y, up, name=f"{block}.up"), bias, name=f"{block}.up/bias"))
        x = x + b.dense(y, down, name=f"{block}.down")
    return b.build(x)


def tokens(count, seed=0):
    return list(np.random.default_rng(seed).standard_normal((count, 1, 40, 32), np.float32))
