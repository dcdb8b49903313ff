"""The activation functions. A NaN passes through each of them: hiding it would conceal a broken model."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.ops.elementwise import Elementwise, erf
from workbench.ops.pooling import highest, lowest
from workbench.tensors.types import Array


class Relu(Elementwise):
    def evaluate(self, x: Array) -> Any:
        return np.maximum(x, 0)


@dataclass(frozen=True)
class Clip(Elementwise):
    """Fixed bounds; `high` wins if they cross. Bounds that are tensors lower to `Max` and `Min`."""

    low: float = -math.inf
    high: float = math.inf

    def evaluate(self, x: Array) -> Any:
        x = x if self.low <= lowest(x.dtype) else np.maximum(x, x.dtype.type(self.low))
        return x if self.high >= highest(x.dtype) else np.minimum(x, x.dtype.type(self.high))


@dataclass(frozen=True)
class LeakyRelu(Elementwise):
    alpha: float

    def evaluate(self, x: Array) -> Array:
        return np.where(x < 0, x * self.alpha, x)


class PRelu(Elementwise):
    """`LeakyRelu` whose slopes are the second input."""

    def evaluate(self, x: Array, slope: Array) -> Array:
        return np.where(x < 0, x * slope, x)


@dataclass(frozen=True)
class Elu(Elementwise):
    alpha: float = 1.0

    def evaluate(self, x: Array) -> Array:
        return np.where(x < 0, self.alpha * np.expm1(x), x)


class Sigmoid(Elementwise):
    def evaluate(self, x: Array) -> Any:
        return 1 / (1 + np.exp(-x))


@dataclass(frozen=True)
class HardSigmoid(Elementwise):
    alpha: float
    beta: float = 0.5

    def evaluate(self, x: Array) -> Any:
        return np.clip(x * self.alpha + self.beta, 0, 1)


class HardSwish(Elementwise):
    def evaluate(self, x: Array) -> Any:
        return x * np.clip(x / 6 + 0.5, 0, 1)


class Silu(Elementwise):
    """Also called swish."""

    def evaluate(self, x: Array) -> Any:
        return x / (1 + np.exp(-x))


class Softplus(Elementwise):
    def evaluate(self, x: Array) -> Any:
        return np.logaddexp(x, 0)


@dataclass(frozen=True)
class Gelu(Elementwise):
    """`approximate` chooses the form with tanh over the one with erf."""

    approximate: bool = False

    def evaluate(self, x: Array) -> Any:
        if self.approximate:
            return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
        return 0.5 * x * (1 + erf(np.asarray(x * math.sqrt(0.5))))
