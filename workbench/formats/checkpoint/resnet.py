"""The ResNet family. The weights' names and shapes tell the depths, the widths, the groups and the optional parts."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count, takewhile

from workbench.errors import require
from workbench.formats.checkpoint.network import INPUT, MISFIT, Network

_EPSILON = 1e-5


@dataclass(frozen=True)
class Unit:
    """The module paths of a convolution, of the batch norm after it, and of the ReLU after that."""

    conv: str
    norm: str
    relu: str = ""


@dataclass(frozen=True)
class Block:
    """A residual block. Its `stride` is on unit number `strided`, and on the shortcut or the pool before that."""

    path: str
    units: list[Unit]
    relu: str  # the module after the sum
    stride: int
    strided: int
    shortcut: Unit
    shortcut_pool: str = ""


@dataclass(frozen=True)
class ResNet:
    stem: list[Unit]
    stem_pool: str
    stages: list[list[Block]]
    pool: str
    flatten: str
    head: str

    def write(self, net: Network) -> None:
        x = INPUT
        for index, unit in enumerate(self.stem):
            x = net.layer("ReLU", "Relu", unit.relu, _conv_norm(net, x, unit, 1 if index else 2))
        x = net.layer("MaxPool2d", "MaxPool", self.stem_pool, x, kernel_shape=(3, 3), strides=(2, 2), pads=(1, 1, 1, 1))
        for stage in self.stages:
            for block in stage:
                x = _residual(net, x, block)
        x = net.add("GlobalAveragePool", self.pool, x)
        x = net.place(net.add("Flatten", "flatten", x, axis=1), self.flatten, "Flatten")
        net.classify(self.head, x)


def of_transformers(net: Network, *, stride_first_stage: bool, stride_first_unit: bool) -> ResNet:
    def unit(path: str) -> Unit:
        net.classes[path] = "ResNetShortCut" if path.endswith("shortcut") else "ResNetConvLayer"
        return Unit(f"{path}.convolution", f"{path}.normalization", f"{path}.activation")

    def block(stage: int, index: int) -> Block:
        path = f"resnet.encoder.stages.{stage}.layers.{index}"
        units = [part for at in range(3) if net.has((part := unit(f"{path}.layer.{at}")).conv)]
        stride = 2 if index == 0 and (stage or stride_first_stage) else 1
        net.classes[f"resnet.encoder.stages.{stage}"] = "ResNetStage"
        net.classes[f"resnet.encoder.stages.{stage}.layers"] = net.classes[f"{path}.layer"] = "Sequential"
        net.classes[path] = "ResNetBottleNeckLayer" if len(units) == 3 else "ResNetBasicLayer"
        strided = 0 if stride_first_unit else len(units) - 2
        return Block(path, units, f"{path}.activation", stride, strided, unit(f"{path}.shortcut"))

    net.classes |= {
        "": "ResNetForImageClassification",
        "resnet": "ResNetModel",
        "resnet.embedder": "ResNetEmbeddings",
        "resnet.encoder": "ResNetEncoder",
        "resnet.encoder.stages": "ModuleList",
        "resnet.pooler": "AdaptiveAvgPool2d",
        "classifier": "Sequential",
    }
    stem = [unit("resnet.embedder.embedder")]
    return ResNet(stem, "resnet.embedder.pooler", _stages(block), "resnet.pooler", "classifier.0", "classifier.1")


def of_timm(net: Network) -> ResNet:
    def block(stage: int, index: int) -> Block:
        path = f"layer{stage + 1}.{index}"
        units = [Unit(f"{path}.conv{at}", f"{path}.bn{at}", f"{path}.act{at}") for at in (1, 2, 3)]
        units = [unit for unit in units if net.has(unit.conv)]
        stride = 2 if stage and index == 0 else 1
        first, second, third = (f"{path}.downsample.{at}" for at in range(3))
        shortcut = (Unit(second, third), first) if net.has(third) else (Unit(first, second), "")
        net.classes[f"layer{stage + 1}"] = net.classes[f"{path}.downsample"] = "Sequential"
        net.classes[path] = "Bottleneck" if len(units) == 3 else "BasicBlock"
        return Block(path, units, f"{path}.act{len(units)}", stride, len(units) - 2, *shortcut)

    net.classes |= {"": "ResNet", "conv1": "Sequential", "global_pool": "SelectAdaptivePool2d"}
    stem = [Unit("conv1", "bn1", "act1")]
    if net.has("conv1.0"):  # three 3x3 convolutions for the one of 7x7
        stem = [Unit(*(f"conv1.{first + at}" for at in range(3))) for first in (0, 3)] + [
            Unit("conv1.6", "bn1", "act1")
        ]
    return ResNet(stem, "maxpool", _stages(block), "global_pool", "global_pool.flatten", "fc")


def _stages(block: Callable[[int, int], Block]) -> list[list[Block]]:
    """The blocks for which there are weights."""

    def stage(number: int) -> list[Block]:
        return list(takewhile(lambda found: found.units, (block(number, index) for index in count())))

    stages = list(takewhile(bool, map(stage, count())))
    require(stages, f"its weights have no residual blocks, {MISFIT}")
    return stages


def _residual(net: Network, x: str, block: Block) -> str:
    y = x
    for index, unit in enumerate(block.units):
        before = block.units[index - 1] if index else None
        y = net.layer("ReLU", "Relu", before.relu, y) if before else y
        groups = net.filters(before.conv)[0] // net.filters(unit.conv)[1] if before else 1
        y = _conv_norm(net, y, unit, block.stride if index == block.strided else 1, groups)
    if net.has(f"{block.path}.se.fc1"):
        y = _squeeze_excite(net, y, f"{block.path}.se")
    stride = block.stride
    if block.shortcut_pool and stride > 1:
        x = net.layer(
            "AvgPool2d", "AveragePool", block.shortcut_pool, x, kernel_shape=(2, 2), strides=(2, 2), ceil_mode=1
        )
        stride = 1
    if net.has(block.shortcut.conv):
        x = _conv_norm(net, x, block.shortcut, stride)
    y = net.add("Add", f"{block.path}.add", y, x)
    return net.place(net.add("Relu", f"{block.path}.relu", y), block.relu, "ReLU")


def _squeeze_excite(net: Network, x: str, path: str) -> str:
    net.classes[path] = "SEModule"
    y = _conv(net, net.add("GlobalAveragePool", f"{path}.pool", x), f"{path}.fc1")
    y = _conv(net, net.layer("ReLU", "Relu", f"{path}.act", y), f"{path}.fc2")
    return net.add("Mul", f"{path}.scale", x, net.layer("Sigmoid", "Sigmoid", f"{path}.gate", y))


def _conv_norm(net: Network, x: str, unit: Unit, stride: int, groups: int = 1) -> str:
    statistics = (net.weight(unit.norm, name) for name in ("weight", "bias", "running_mean", "running_var"))
    y = _conv(net, x, unit.conv, stride, groups)
    return net.layer("BatchNorm2d", "BatchNormalization", unit.norm, y, *statistics, epsilon=_EPSILON)


def _conv(net: Network, x: str, module: str, stride: int = 1, groups: int = 1) -> str:
    kernel = net.filters(module)[2:]
    inputs = (x, *net.parameters(module))
    pads = tuple(size // 2 for size in kernel) * 2
    return net.layer(
        "Conv2d", "Conv", module, *inputs, kernel_shape=kernel, strides=(stride, stride), pads=pads, group=groups
    )
