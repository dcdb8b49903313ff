"""Transcendental functions of tiles, to within a few units in float32's last place."""

import math

from workbench.backends.cpu import simd
from workbench.backends.cpu.jit.compiler import inline
from workbench.backends.cpu.simd.kinds import Tile

LN2_HIGH = 0.693359375  # few enough bits that its multiples are exact
LN2_LOW = math.log(2) - LN2_HIGH
LOG2_E, SQRT_2, SQRT_HALF, SQRT_2_OVER_PI = 1 / math.log(2), math.sqrt(2), math.sqrt(0.5), math.sqrt(2 / math.pi)


@inline
def exp(x: Tile) -> Tile:
    """2 ** n times Taylor's series for what is left, which is within 0.35 of zero."""
    bounded = simd.clamp(x, -104.0, 89.0)  # the result is 0 or infinite past these
    n = simd.nearest(bounded * LOG2_E)
    r = bounded - n * LN2_HIGH - n * LN2_LOW
    series = (((((r * (1 / 720) + 1 / 120) * r + 1 / 24) * r + 1 / 6) * r + 0.5) * r + 1.0) * r + 1.0
    return simd.times_power_of_two(series, n)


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
