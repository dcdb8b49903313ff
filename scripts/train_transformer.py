"""Train the sample vision transformer and write it to workbench/samples/data.

    pip install . torch scikit-image mlxtend
    python -m scripts.train_transformer

It takes about seven minutes on one core. The network is a plain ViT with a class token. So that it learns in that time,
each patch is also asked, in training only, which digit it is a part of.
"""

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from scripts.train_samples import DIGIT_CREDIT, Writer, split_digits, uniform
from workbench.graph.metadata import ImageHints, Metadata
from workbench.samples import Digits
from workbench.samples.clutter import SIDE, strew

PATCH = 8
GRID = SIDE // PATCH
TOKENS = 1 + GRID**2
WIDTH = 48
HEADS = 3
BLOCKS = 3
STEPS = 7000
BATCH = 48
PAIRS = 16  # scenes of a batch that hold two digits, each of which is half of the right answer
NO_DIGIT = 10  # the class of a patch that holds only scraps, or nothing


def stored(w: Writer, name: str, weight: Tensor) -> str:
    """A matrix is kept as float16, which halves the file."""
    if weight.ndim == 1:
        w.weights.append(onnx.numpy_helper.from_array(weight.detach().numpy(), name))
        return name
    return w.add("Cast", name, weights={"float16": weight.half()}, to=onnx.TensorProto.FLOAT)


def write_dense(w: Writer, name: str, x: str, weight: Tensor, bias: Tensor | None = None) -> str:
    if bias is None:
        return w.add("MatMul", name, x, stored(w, f"{name}/weight", weight.T))
    product = w.add("MatMul", f"{name}/product", x, stored(w, f"{name}/weight", weight.T))
    return w.add("Add", name, product, stored(w, f"{name}/bias", bias))


def write_norm(w: Writer, name: str, x: str, norm: nn.LayerNorm) -> str:
    return w.add("LayerNormalization", name, x, weights=dict(norm.named_parameters()), epsilon=norm.eps)


def write_reshape(w: Writer, name: str, x: str, *shape: int) -> str:
    """A size of 0 keeps the input's."""
    return w.add("Reshape", name, x, weights={"shape": torch.tensor(shape)})


class Block(nn.Module):
    """Attention and then a two-layer network, each after a normalisation and with a skip connection."""

    def __init__(self) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(WIDTH)
        self.queries = nn.Linear(WIDTH, WIDTH, bias=False)
        self.keys = nn.Linear(WIDTH, WIDTH, bias=False)
        self.values = nn.Linear(WIDTH, WIDTH, bias=False)
        self.output = nn.Linear(WIDTH, WIDTH, bias=False)
        self.mlp_norm = nn.LayerNorm(WIDTH)
        self.widen = nn.Linear(WIDTH, 2 * WIDTH)
        self.narrow = nn.Linear(2 * WIDTH, WIDTH, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        y = self.attention_norm(x)
        parts = [part(y).unflatten(2, (HEADS, -1)).transpose(1, 2) for part in (self.queries, self.keys, self.values)]
        x = x + self.output(functional.scaled_dot_product_attention(*parts).transpose(1, 2).flatten(2))
        return x + self.narrow(functional.relu(self.widen(self.mlp_norm(x))))

    def write(self, w: Writer, block: str, x: str) -> str:
        scope = f"{block}/attention"
        y = write_norm(w, f"{scope}/norm", x, self.attention_norm)

        def by_head(name: str) -> str:
            dense = write_dense(w, f"{scope}/{name}/dense", y, getattr(self, name).weight)
            split = write_reshape(w, f"{scope}/{name}/split", dense, 0, 0, HEADS, WIDTH // HEADS)
            return w.add("Transpose", f"{scope}/{name}", split, perm=(0, 2, 1, 3))

        queries, keys, values = map(by_head, ["queries", "keys", "values"])
        keys = w.add("Transpose", f"{scope}/keys/transposed", keys, perm=(0, 1, 3, 2))
        products = w.add("MatMul", f"{scope}/products", queries, keys)
        scores = w.add("Div", f"{scope}/scores", products, weights={"root": torch.tensor((WIDTH / HEADS) ** 0.5)})
        mixed = w.add("MatMul", f"{scope}/mixed", w.add("Softmax", f"{scope}/weights", scores, axis=-1), values)
        by_token = w.add("Transpose", f"{scope}/by_token", mixed, perm=(0, 2, 1, 3))
        joined = write_reshape(w, f"{scope}/joined", by_token, 0, 0, WIDTH)
        x = w.add("Add", f"{scope}/skip", x, write_dense(w, f"{scope}/output", joined, self.output.weight))

        scope = f"{block}/mlp"
        y = write_norm(w, f"{scope}/norm", x, self.mlp_norm)
        y = w.add("Relu", f"{scope}/relu", write_dense(w, f"{scope}/widen", y, self.widen.weight, self.widen.bias))
        return w.add("Add", f"{scope}/skip", x, write_dense(w, f"{scope}/narrow", y, self.narrow.weight))


def waves() -> Tensor:
    """A start for the position embedding, [tokens, width]: sines and cosines of each patch's row and column."""
    places = torch.cartesian_prod(torch.arange(GRID), torch.arange(GRID))
    angles = (places[:, :, None] * torch.tensor([0.4, 0.8, 1.6])).flatten(1)
    return functional.pad(torch.cat([angles.sin(), angles.cos()], 1), (0, WIDTH - 2 * angles.shape[1], 1, 0))


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.patches = nn.Conv2d(1, WIDTH, PATCH, stride=PATCH)
        self.class_token = nn.Parameter(0.3 * torch.randn(1, 1, WIDTH))
        self.positions = nn.Parameter(0.5 * waves())
        self.blocks = nn.ModuleList(Block() for _ in range(BLOCKS))
        self.norm = nn.LayerNorm(WIDTH)
        self.head = nn.Linear(WIDTH, 10)
        self.patch_head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, NO_DIGIT + 1))

    def forward(self, image: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The logits of the picture, and those of its patches after each of the last two blocks."""
        x = self.patches(image).flatten(2).transpose(1, 2)
        x = torch.cat([self.class_token.expand(len(x), -1, -1), x], 1) + self.positions
        results = []
        for block in self.blocks:
            x = block(x)
            results.append(x)
        return self.head(self.norm(x[:, 0])), [self.patch_head(each[:, 1:]) for each in results[-2:]]

    def write(self) -> None:
        w = Writer()
        filters = stored(w, "embed/patches/weight", self.patches.weight)
        bias = stored(w, "embed/patches/bias", self.patches.bias)
        x = w.add("Conv", "embed/patches", "image", filters, bias, kernel_shape=(PATCH, PATCH), strides=(PATCH, PATCH))
        x = w.add("Transpose", "embed/tokens", write_reshape(w, "embed/flatten", x, 0, 0, -1), perm=(0, 2, 1))
        x = w.add("Concat", "embed/with_class_token", stored(w, "embed/class_token", self.class_token), x, axis=1)
        x = w.add("Add", "embed/with_positions", x, stored(w, "embed/positions", self.positions))
        for number, block in enumerate(self.blocks, 1):
            x = block.write(w, f"block{number}", x)
        x = w.add("Gather", "head/class_token", x, weights={"index": torch.tensor(0)}, axis=1)
        x = write_norm(w, "head/norm", x, self.norm)
        logits = w.add("Gemm", "head/dense", x, weights=dict(self.head.named_parameters()), transB=1)
        w.add("Softmax", "head/softmax", logits, output="probabilities", axis=1)
        hints = ImageHints((SIDE, SIDE), "stretch", interpolation="bilinear", channels="L", mean=(0.0,), std=(255.0,))
        description = "A tiny vision transformer that reads a light digit among scraps, on a dark ground."
        metadata = Metadata(tuple("0123456789"), hints, {"description": description, "credit": DIGIT_CREDIT})
        w.save("digit_transformer", ("image", [1, 1, SIDE, SIDE]), ("probabilities", [1, 10]), metadata)


def slanted(images: np.ndarray) -> np.ndarray:
    """Each digit a little turned, sheared and sized."""
    x = torch.tensor(images)[:, None].float()
    transform = functional.pad(torch.eye(2) + uniform(-0.14, 0.14, len(x), 2, 2), (0, 1))
    grid = functional.affine_grid(transform, x.shape, align_corners=False)
    return functional.grid_sample(x, grid, align_corners=False)[:, 0].round().byte().numpy()


def next_batch(digits: Digits, rng: np.random.Generator) -> tuple[Tensor, Tensor, Tensor]:
    """Scenes, the share of each class in them, and the class of each of their patches."""
    chosen = rng.integers(len(digits.images), size=(BATCH, 2))
    drawn = slanted(digits.images[chosen.ravel()]).reshape(BATCH, 2, 28, 28)
    images = np.zeros((BATCH, 1, SIDE, SIDE), np.float32)
    shares = np.zeros((BATCH, 10), np.float32)
    patches = np.full((BATCH, GRID**2), NO_DIGIT)
    for at in range(BATCH):
        count = 2 if at < PAIRS else 1
        scene = strew(drawn[at, :count], digits.images, rng)
        images[at] = scene.image / np.float32(255)
        for label, mask in zip(digits.labels[chosen[at, :count]], scene.masks, strict=True):
            shares[at, label] += 1 / count
            ink = (images[at, 0] * mask).reshape(GRID, PATCH, GRID, PATCH).sum((1, 3))
            patches[at, ink.ravel() > 2] = label
    return torch.tensor(images), torch.tensor(shares), torch.tensor(patches)


def train() -> Transformer:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    digits, _ = split_digits()
    network = Transformer()
    matrices = [each for each in network.blocks.parameters() if each.ndim == 2]
    others = [each for each in network.parameters() if all(each is not matrix for matrix in matrices)]
    optimizers = [torch.optim.Muon(matrices, lr=0.015, weight_decay=0.02), torch.optim.AdamW(others, lr=0.006)]

    def rate(step: int) -> float:
        return min((step + 1) / 100, 1, 1.5 * (1 - step / STEPS))

    schedules = [torch.optim.lr_scheduler.LambdaLR(optimizer, rate) for optimizer in optimizers]
    for step in range(STEPS):
        images, shares, patches = next_batch(digits, rng)
        logits, patch_logits = network(images)
        loss = functional.cross_entropy(logits, shares)
        for each in patch_logits:
            loss = loss + 2 * functional.cross_entropy(each.flatten(0, 1), patches.flatten())
        network.zero_grad()
        loss.backward()
        for optimizer, schedule in zip(optimizers, schedules, strict=True):
            optimizer.step()
            schedule.step()
        if step % 200 == 0:
            right = (logits.argmax(1) == shares.argmax(1))[PAIRS:].float().mean()
            print(f"step {step} of {STEPS}: loss {loss.item():.3f}, {right:.0%} of single digits read", flush=True)
    return network.eval()


if __name__ == "__main__":
    train().write()
