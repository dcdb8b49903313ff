"""The Vision Transformer, as transformers names its parts."""

from dataclasses import dataclass
from typing import Any

from workbench.errors import require
from workbench.formats.checkpoint.network import INPUT, MISFIT, Network

_PATCHES = "vit.embeddings.patch_embeddings.projection"
# The modules are those that the weights are named after.
_CLASSES = {
    "": "ViTForImageClassification",
    "vit": "ViTModel",
    "vit.embeddings": "ViTEmbeddings",
    "vit.embeddings.patch_embeddings": "ViTPatchEmbeddings",
    "vit.encoder": "ViTEncoder",
    "vit.encoder.layer": "ModuleList",
}
_LAYER_CLASSES = {
    "": "ViTLayer",
    ".attention": "ViTAttention",
    ".attention.attention": "ViTSelfAttention",
    ".attention.output": "ViTSelfOutput",
    ".intermediate": "ViTIntermediate",
    ".output": "ViTOutput",
}
# Each name that a config may give its activation: the operator and its attributes.
ACTIVATIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "gelu": ("Gelu", {}),
    "gelu_new": ("Gelu", {"approximate": "tanh"}),
    "gelu_pytorch_tanh": ("Gelu", {"approximate": "tanh"}),
    "relu": ("Relu", {}),
}


@dataclass(frozen=True)
class VisionTransformer:
    """Between its blocks, the tokens are [batch, 1 + patches, width]; the first is the class token."""

    layers: int
    heads: int
    epsilon: float
    activation: tuple[str, dict[str, Any]]

    def write(self, net: Network) -> None:
        net.classes |= _CLASSES
        x = _embed(net)
        for layer in range(self.layers):
            x = self._block(net, x, f"vit.encoder.layer.{layer}")
        x = self._norm(net, x, "vit.layernorm")
        net.classify("classifier", net.add("Gather", "class_token", x, net.constant("class_token.index", 0), axis=1))

    def _block(self, net: Network, x: str, path: str) -> str:
        net.classes |= {path + part: kind for part, kind in _LAYER_CLASSES.items()}
        y = self._attend(net, self._norm(net, x, f"{path}.layernorm_before"), f"{path}.attention.attention")
        x = net.add("Add", f"{path}.attention_residual", x, _linear(net, y, f"{path}.attention.output.dense"))
        y = _linear(net, self._norm(net, x, f"{path}.layernorm_after"), f"{path}.intermediate.dense")
        y = net.add(self.activation[0], f"{path}.intermediate.activation", y, **self.activation[1])
        y = net.add("Add", f"{path}.output_residual", x, _linear(net, y, f"{path}.output.dense"))
        return net.place(y, f"{path}.output")

    def _attend(self, net: Network, x: str, path: str) -> str:
        shape = net.shape(f"{path}.query")
        require(len(shape) == 2 and shape[0] > 0, f"its weights have '{path}.query.weight' of {list(shape)}, {MISFIT}")
        width = shape[0]
        require(self.heads > 0 and width % self.heads == 0, f"{self.heads} heads do not divide a width of {width}")
        depth = width // self.heads

        def by_head(part: str, perm: tuple[int, ...]) -> str:
            y = _linear(net, x, f"{path}.{part}")
            y = net.place(net.reshape(f"{path}.{part}.split", y, [0, 0, self.heads, depth]), path)
            return net.place(net.add("Transpose", f"{path}.{part}.heads", y, perm=perm), path)

        scores = net.add("MatMul", f"{path}.scores", by_head("query", (0, 2, 1, 3)), by_head("key", (0, 2, 3, 1)))
        scores = net.add("Mul", f"{path}.scaled", scores, net.constant(f"{path}.scale", depth**-0.5))
        weights = net.add("Softmax", f"{path}.softmax", scores, axis=-1)
        y = net.add("MatMul", f"{path}.context", weights, by_head("value", (0, 2, 1, 3)))
        return net.reshape(f"{path}.merge", net.add("Transpose", f"{path}.tokens", y, perm=(0, 2, 1, 3)), [0, 0, width])

    def _norm(self, net: Network, x: str, module: str) -> str:
        return net.layer(
            "LayerNorm", "LayerNormalization", module, x, *net.parameters(module), axis=-1, epsilon=self.epsilon
        )


def _embed(net: Network) -> str:
    path = "vit.embeddings"
    kernel = net.filters(_PATCHES)[2:]
    x = net.layer("Conv2d", "Conv", _PATCHES, INPUT, *net.parameters(_PATCHES), kernel_shape=kernel, strides=kernel)
    x = net.place(net.reshape(f"{path}.flatten", x, [0, 0, -1]), f"{path}.patch_embeddings")
    x = net.place(net.add("Transpose", f"{path}.patches", x, perm=(0, 2, 1)), f"{path}.patch_embeddings")
    batch = net.add("Shape", f"{path}.batch", INPUT, end=1)
    shape = net.add("Concat", f"{path}.cls_shape", batch, net.constant(f"{path}.ones", [1, 1]), axis=0)
    first = net.add("Expand", f"{path}.cls_tokens", net.weight(path, "cls_token"), shape)
    x = net.add("Concat", f"{path}.tokens", first, x, axis=1)
    return net.add("Add", f"{path}.add_positions", x, net.weight(path, "position_embeddings"))


def _linear(net: Network, x: str, module: str) -> str:
    net.classes[module] = "Linear"
    y = net.add("MatMul", f"{module}.product", x, net.weight(module, transposed=True))
    return net.add("Add", f"{module}.add_bias", y, net.weight(module, "bias")) if net.has(module, "bias") else y
