"""Well-known networks with random weights, so that benchmarks need no download."""

import numpy as np

import workbench as wb

# For each stage: how much a block widens its input, the channels that it gives, its repeats, and the first's stride.
MOBILENET_V2_STAGES = [
    (1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1),
]  # fmt: skip


class Layers:
    """Adds layers to `builder`. Their weights keep activations near 1, far from overflow and from denormals."""

    def __init__(self, name, seed=0):
        self.builder, self._rng = wb.Builder(name), np.random.default_rng(seed)

    def random(self, *shape, scale):
        return self._rng.standard_normal(shape, np.float32) * np.float32(scale)

    def conv(self, x, filters, size, *, stride=1, groups=1, gain=2, name):
        """With a bias, as a batch norm leaves when it is folded. `gain` is 2 before a ReLU, and 1 otherwise."""
        depth = x.shape[1] // groups
        weights = self.random(filters, depth, size, size, scale=(gain / (depth * size * size)) ** 0.5)
        bias = self.random(filters, scale=0.1)
        return self.builder.conv(x, weights, bias, strides=stride, pads=size // 2, groups=groups, name=name)

    def classifier(self, x, classes):
        b, channels = self.builder, x.shape[1]
        pooled = b.flatten(b.global_average_pool(x, name="head/pool"), name="head/flatten")
        weights, bias = self.random(channels, classes, scale=channels**-0.5), self.random(classes, scale=0.1)
        return b.dense(pooled, weights, bias, name="head/dense").named("logits")


def mobilenet_v2(batch=1, size=224, classes=1000):
    """At width 1.0: 52 convolutions, 3.5 million weights, and 301 million multiply-accumulates at 224 x 224."""
    layers = Layers("mobilenet_v2")
    b = layers.builder

    def relu6_conv(x, filters, size, name, **options):
        return b.clip(layers.conv(x, filters, size, name=name, **options), 0, 6, name=f"{name}/relu6")

    x = relu6_conv(b.input("image", (batch, 3, size, size)), 32, 3, "stem", stride=2)
    for stage, (widening, channels, repeats, stride) in enumerate(MOBILENET_V2_STAGES, 1):
        for repeat in range(repeats):
            name, wide = f"stage{stage}/block{repeat}", x.shape[1] * widening
            y = relu6_conv(x, wide, 1, f"{name}/expand") if widening > 1 else x
            y = relu6_conv(y, wide, 3, f"{name}/depthwise", stride=1 if repeat else stride, groups=wide)
            y = layers.conv(y, channels, 1, gain=1, name=f"{name}/project")
            x = b.op("Add", x, y, name=f"{name}/add") if repeat else y
    return b.build(layers.classifier(relu6_conv(x, 1280, 1, "head/conv"), classes))
