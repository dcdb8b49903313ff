"""Exercises on quantization."""

from collections.abc import Callable
from typing import Any

import numpy as np

from workbench import ops
from workbench.analysis.compare.comparison import Comparison
from workbench.analysis.compare.distance import format_error
from workbench.lessons.exercises.judging import close, expect, judge, numbers
from workbench.tensors.types import Quant


@judge
def to_integers(function: Callable[..., Any]) -> str:
    cases = {
        "Divide by the scale, and then add the zero point.": [0, 0.5, 3, -2],
        "Round to the nearest integer; a cast alone cuts the fraction off.": [0.4, 1.4, -0.9, 7.1],
        "What lies beyond the range must stop at 0 or 255, not wrap round.": [-100, -5.5, 123, 1000],
    }
    op = ops.Quantize(Quant((0.5,), (10,)), np.dtype(np.uint8))
    for hint, values in cases.items():
        x = np.array(values, np.float32)
        mine = numbers(function(x, 0.5, 10), x.shape)
        truth = op.evaluate(x).astype(int)
        expect(
            np.array_equal(mine, truth),
            f"With scale 0.5 and zero point 10, {values} become {truth}, not {mine}. {hint}",
        )
    expect(mine.dtype == np.uint8, f"The numbers are right, but they are {mine.dtype}. Make them uint8.")
    return "That is ONNX's QuantizeLinear. The way back is (q - zero_point) * scale."


@judge
def choose_a_scale(function: Callable[..., Any]) -> str:
    for low, high in (0.0, 6.0), (-1.0, 3.0), (-0.3, 0.1), (-7.0, 0.0):
        scale, zero_point = numbers(function(low, high), (2,))
        expect(
            close(scale * 255, high - low, 1e-3),
            f"256 integers have 255 steps between them, which must span {low} to {high}.",
        )
        expect(zero_point % 1 == 0, f"The zero point is one of the integers, and yours is {zero_point:.4g}.")
        start = -zero_point * scale + 0
        expect(
            abs(start - low) <= 0.501 * scale,
            f"The integer 0 should stand for about {low}, and yours stands for {start:.3g}.",
        )
    return "Since the zero point is an integer, 0.0 is stored exactly. Padding and Relu depend on that."


@judge
def find_the_layer(name: Any, comparison: Comparison) -> str:
    expect(
        name in comparison,
        f"No layer has a node called {name!r}. Give a name in quotes, such as {comparison.layers[0].name!r}.",
    )
    layer = comparison[name]
    worst = comparison.ranked[0]
    expect(
        layer is worst,
        f"The error has built up to {format_error(layer.built_up)} there, but that layer adds only "
        f"{format_error(layer.added)} of its own.",
    )
    return (
        f"{layer.clipped:.0%} of its values lie beyond its range, and are clipped. Later layers only pass the error on."
    )
