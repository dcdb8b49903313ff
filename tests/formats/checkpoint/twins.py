"""Tiny networks in plain NumPy, which make up their weights as they run and keep them under PyTorch's names."""

import json
import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from safetensors.numpy import save_file


def relu(x):
    return np.maximum(x, 0)


def windows(x, size, stride, pad, fill=0):
    x = np.pad(x, [(0, 0), (0, 0), pad, pad], constant_values=fill)
    return sliding_window_view(x, (size, size), (2, 3))[:, :, ::stride, ::stride]


class Twin:
    def __init__(self, dtype=np.float32):
        self.rng, self.dtype, self.weights = np.random.default_rng(0), dtype, {}

    def new(self, name, *shape, low=-0.5):
        self.weights[name] = self.rng.uniform(low, low + 1, shape).astype(self.dtype)
        return self.weights[name].astype(np.float64)

    def save(self, folder, config, preprocessor=None):
        save_file(self.weights, folder / "model.safetensors", {"format": "pt"})
        (folder / "config.json").write_text(json.dumps(config))
        if preprocessor is not None:
            (folder / "preprocessor_config.json").write_text(json.dumps(preprocessor))
        return folder

    def conv(self, x, name, filters, size, stride=1, groups=1, pad=None):
        weight = self.new(f"{name}.weight", filters, x.shape[1] // groups, size, size)
        seen = windows(x, size, stride, pad or (size // 2, size // 2))
        pairs = zip(np.split(seen, groups, 1), np.split(weight, groups), strict=True)
        return np.concatenate([np.einsum("nchwij,fcij->nfhw", *pair) for pair in pairs], 1)

    def batch_norm(self, x, name):
        self.weights[f"{name}.num_batches_tracked"] = np.array(7)
        bias, mean = (self.new(f"{name}.{part}", x.shape[1])[:, None, None] for part in ("bias", "running_mean"))
        scale, var = (
            self.new(f"{name}.{part}", x.shape[1], low=0.5)[:, None, None] for part in ("weight", "running_var")
        )
        return (x - mean) / np.sqrt(var + 1e-5) * scale + bias

    def linear(self, x, name, width, bias=True):
        return x @ self.new(f"{name}.weight", width, x.shape[-1]).T + (self.new(f"{name}.bias", width) if bias else 0)

    def layer_norm(self, x, name, epsilon):
        y = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + epsilon)
        return y * self.new(f"{name}.weight", x.shape[-1], low=0.5) + self.new(f"{name}.bias", x.shape[-1])

    def transformers_resnet(self, x, sizes, strided, first_stride):
        """Two stages of two blocks, with kernels of `sizes`, of which number `strided` has the stride."""

        def unit(x, path, filters, size, stride):
            return self.batch_norm(self.conv(x, f"{path}.convolution", filters, size, stride), f"{path}.normalization")

        x = windows(relu(unit(x, "resnet.embedder.embedder", 4, 7, 2)), 3, 2, (1, 1)).max((4, 5))
        for stage, block in np.ndindex(2, 2):
            path, width = f"resnet.encoder.stages.{stage}.layers.{block}", 4 + 2 * stage
            y, stride = x, 1 if block else 2 if stage else first_stride
            for at, size in enumerate(sizes):
                y = unit(relu(y) if at else y, f"{path}.layer.{at}", width, size, stride if at == strided else 1)
            x = relu(y + (unit(x, f"{path}.shortcut", width, 1, stride) if stride > 1 else x))
        return self.linear(x.mean((2, 3)), "classifier.1", 3)

    def timm_seresnext_d(self, x, classes):
        """With every optional part: a deep stem, groups, squeeze-and-excite, and a pool before the shortcut."""
        for conv, norm, stride in (("conv1.0", "conv1.1", 2), ("conv1.3", "conv1.4", 1), ("conv1.6", "bn1", 1)):
            x = relu(self.batch_norm(self.conv(x, conv, 4, 3, stride), norm))
        x = windows(x, 3, 2, (1, 1)).max((4, 5))
        for stride in (1, 2):
            path, y = f"layer{stride}.0", x
            for at, options in enumerate([(4, 1), (4, 3, stride, 2), (6, 1)], 1):
                y = self.batch_norm(self.conv(relu(y) if at > 1 else y, f"{path}.conv{at}", *options), f"{path}.bn{at}")
            gate = y.mean((2, 3), keepdims=True)
            gate = relu(self.conv(gate, f"{path}.se.fc1", 2, 1) + self.new(f"{path}.se.fc1.bias", 2)[:, None, None])
            gate = self.conv(gate, f"{path}.se.fc2", 6, 1) + self.new(f"{path}.se.fc2.bias", 6)[:, None, None]
            x = np.nanmean(windows(x, stride, stride, (0, stride - 1), np.nan), (4, 5))
            x = self.batch_norm(self.conv(x, f"{path}.downsample.1", 6, 1), f"{path}.downsample.2")
            x = relu(x + y / (1 + np.exp(-gate)))
        return self.linear(x.mean((2, 3)), "fc", classes)

    def vit(self, x, activation, bias, epsilon):
        """Two layers of two heads, 8 wide, on patches of 4."""
        path = "vit.embeddings.patch_embeddings.projection"
        x = self.conv(x, path, 8, 4, 4, pad=(0, 0)).reshape(len(x), 8, -1).mT + self.new(f"{path}.bias", 8)
        x = np.concatenate([self.new("vit.embeddings.cls_token", 1, 1, 8).repeat(len(x), 0), x], 1)
        x = x + self.new("vit.embeddings.position_embeddings", 1, *x.shape[1:])
        for path in ("vit.encoder.layer.0", "vit.encoder.layer.1"):
            y, heads = self.layer_norm(x, f"{path}.layernorm_before", epsilon), []
            parts = (
                self.linear(y, f"{path}.attention.attention.{part}", 8, bias) for part in ("query", "key", "value")
            )
            for query, key, value in zip(*(np.split(part, 2, -1) for part in parts), strict=True):
                weights = np.exp(query @ key.mT / math.sqrt(4))
                heads.append(weights / weights.sum(-1, keepdims=True) @ value)
            x = x + self.linear(np.concatenate(heads, -1), f"{path}.attention.output.dense", 8)
            y = self.linear(self.layer_norm(x, f"{path}.layernorm_after", epsilon), f"{path}.intermediate.dense", 5)
            x = x + self.linear(activation(y), f"{path}.output.dense", 8)
        return self.linear(self.layer_norm(x, "vit.layernorm", epsilon)[:, 0], "classifier", 3)
