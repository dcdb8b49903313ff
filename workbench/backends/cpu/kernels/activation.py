"""The fused activations: those that a kernel applies while its result is still in registers."""

from enum import IntEnum

from workbench.backends.cpu import simd
from workbench.backends.cpu.jit.compiler import inline
from workbench.backends.cpu.jit.params import Params
from workbench.backends.cpu.kernels.functions import hard_swish
from workbench.backends.cpu.simd.kinds import Tile


class Activation(IntEnum):
    NONE = 0
    CLAMP = 1  # between a and b
    LEAKY = 2  # with slope a
    HARD_SWISH = 3  # then times a, plus b


class ActivationParams(Params):
    activation: Activation = Activation.NONE
    a: float = 0
    b: float = 0


@inline
def activate(p: ActivationParams, x: Tile) -> Tile:
    if p.activation == Activation.CLAMP:
        return simd.clamp(x, p.a, p.b)
    if p.activation == Activation.HARD_SWISH:
        return hard_swish(x) * p.a + p.b
    if p.activation == Activation.LEAKY:
        return simd.if_negative(x, x * p.a, x)
    return x
