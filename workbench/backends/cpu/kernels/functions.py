"""Transcendental functions of tiles, to within a few units in float32's last place."""

import math

from workbench.backends.cpu import simd
from workbench.backends.cpu.jit.compiler import inline
from workbench.backends.cpu.simd.kinds import Tile

LN2_HIGH = 0.693359375  # few enough bits that its multiples are exact
LN2_LOW = math.log(2) - LN2_HIGH
LOG2_E = 1 / math.log(2)
SQRT_2 = math.sqrt(2)
_TANH_FACTOR = -2 * math.sqrt(2 / math.pi) * LOG2_E


@inline
def exp(x: Tile) -> Tile:
    """2 ** n times Taylor's series for what is left, which is within 0.35 of zero."""
    bounded = simd.clamp(x, -104.0, 89.0)  # the result is 0 or infinite past these
    n = simd.nearest(bounded * LOG2_E)
    r = bounded - n * LN2_HIGH - n * LN2_LOW
    series = (((((r * (1 / 720) + 1 / 120) * r + 1 / 24) * r + 1 / 6) * r + 0.5) * r + 1.0) * r + 1.0
    return simd.times_power_of_two(series, n)


@inline
def power_of_two(x: Tile) -> Tile:
    """For x within 250 of zero. The polynomial was fitted for the least largest relative error, which is 1e-7."""
    n = simd.nearest(x)
    r = x - n
    series = ((((r * 1.32647424e-3 + 9.67151765e-3) * r + 5.55073358e-2) * r + 0.240222424) * r + 0.693147004) * r + 1.0
    return simd.times_power_of_two(series, n)


@inline
def exp_below_one(x: Tile) -> Tile:
    """A quicker `exp` for x up to zero. It has fewer right digits only where the result is far below one."""
    return power_of_two(simd.clamp(x * LOG2_E, -160.0, math.inf))


@inline
def log(x: Tile) -> Tile:
    """n * ln 2, plus the series of 2 * atanh((m - 1) / (m + 1)) for the m near 1 that is left."""
    n = simd.exponent_of(x * SQRT_2)
    m = simd.times_power_of_two(x, 0.0 - n)
    s = (m - 1.0) / (m + 1.0)
    q = s * s
    finite = n * (LN2_HIGH + LN2_LOW) + s * ((((q * (2 / 9) + 2 / 7) * q + 2 / 5) * q + 2 / 3) * q + 2.0)
    positive = simd.if_negative(x - math.inf, finite, x)
    return simd.if_negative(0.0 - x, positive, simd.sqrt(x) - math.inf)  # minus infinity at zero, and NaN below


@inline
def sigmoid(x: Tile) -> Tile:
    return 1.0 / (1.0 + exp(0.0 - x))


@inline
def silu(x: Tile) -> Tile:
    return x / (1.0 + power_of_two(simd.clamp(x * -LOG2_E, -160.0, 160.0)))


@inline
def gelu(x: Tile) -> Tile:
    """The normal distribution's tail beyond |x| is a power of two, of a polynomial that was fitted to within 4e-8."""
    a = simd.absolute(x)
    high = ((a * -1.41482107e-6 + 2.32409588e-5) * a - 1.14277113e-4) * a - 2.97225253e-4
    exponent = ((((high * a + 7.2522559e-3) * a - 5.26100177e-2) * a - 0.45917725) * a - 1.1511079) * a - 1.0
    tail = power_of_two(simd.clamp(exponent, -160.0, math.inf))
    return x * simd.if_negative(x, tail, 1.0 - tail)


@inline
def gelu_tanh(x: Tile) -> Tile:
    """(1 + tanh(y)) / 2 is the sigmoid of 2 * y."""
    exponent = (x * x * (0.044715 * _TANH_FACTOR) + _TANH_FACTOR) * x
    return x / (1.0 + power_of_two(simd.clamp(exponent, -160.0, 160.0)))


@inline
def tanh(x: Tile) -> Tile:
    """Near zero the form with exp would lose its digits, so Taylor's series serves there."""
    q = x * x
    series = x * ((((q * (62 / 2835) - 17 / 315) * q + 2 / 15) * q - 1 / 3) * q + 1.0)
    return simd.if_negative(q - 0.09, series, 1.0 - 2.0 / (exp(x + x) + 1.0))


@inline
def erf(x: Tile) -> Tile:
    """Abramowitz and Stegun's formula 7.1.26, whose absolute error is under 1.5e-7."""
    t = 1.0 / (simd.absolute(x) * 0.3275911 + 1.0)
    tail = ((((t * 1.061405429 - 1.453152027) * t + 1.421413741) * t - 0.284496736) * t + 0.254829592) * t
    y = 1.0 - tail * exp(0.0 - x * x)
    return simd.if_negative(x, 0.0 - y, y)


@inline
def hard_swish(x: Tile) -> Tile:
    return x * simd.clamp(x * (1 / 6) + 0.5, 0.0, 1.0)
