"""Exercises on quantization."""

from typing import Any

import numpy as np

from workbench import ops
from workbench.analysis.compare.comparison import Comparison
from workbench.analysis.compare.distance import format_error
from workbench.analysis.compare.findings import LayerError
from workbench.lessons.exercises.judging import Function, close, expect, expect_close, judge, kind_of, numbers, pair
from workbench.tensors.types import Quant


@judge
def to_integers(function: Function) -> str:
    for scale, zero_point, values in (
        (0.5, 10, [0, 0.5, 3, 7]),
        (0.5, 10, [0.4, 1.4, -0.9, 7.1]),
        (0.5, 10, [-100, -5.5, 123, 1000]),
        (0.03, 128, [-3.5, -1, 0.02, 2.9]),
    ):
        x = np.array(values, np.float32)
        mine = numbers(function(x.copy(), scale, zero_point), x.shape)
        truth = ops.Quantize(Quant((scale,), (zero_point,)), np.dtype(np.uint8)).evaluate(x)
        exact = x / scale + zero_point
        steps = np.round(x / scale)
        unclipped = (steps + zero_point).astype(int)
        slips = {
            "That goes the other way. Solve the formula for q.": (x - zero_point) * scale,
            "The zero point is missing.": np.clip(steps, 0, 255),
            "The zero point must be added.": np.clip(steps - zero_point, 0, 255),
            "Round to the nearest integer.": exact,
            "Round to the nearest integer; a cast or // only cuts the fraction off.": np.floor(exact),
            "Clip after the zero point has been added.": np.clip(steps, 0, 255) + zero_point,
            "What lies beyond the range must stop at 0 or 255.": unclipped,
            "What lies beyond the range must stop at 0 or 255, not wrap round.": unclipped % 256,
            "int8 ends at 127. Use uint8.": truth.astype(np.int8),
        }
        finding = f"With scale {scale} and zero point {zero_point}, {values} become {truth}, not {mine}."
        expect_close(mine, truth, finding, slips)
    expect(mine.dtype == np.uint8, f"The numbers are right, but they are {mine.dtype}. Make them uint8, with astype.")
    return "That is the operator QuantizeLinear. The way back is (q - zero_point) * scale."


@judge
def choose_a_scale(function: Function) -> str:
    for low, high in (-1.0, 3.0), (0.0, 6.0), (-0.3, 0.1), (-7.0, 0.0):
        scale, zero_point = map(numbers, pair(function(low, high), "the scale and the zero point"))
        truth = (high - low) / 255
        expect(close(scale, truth, 1e-3) or not close(zero_point, truth, 1e-3), "Return the scale first.")
        slips = {
            "256 integers have only 255 steps between them.": (high - low) / 256,
            "The scale is the size of one step, and yours is the number of steps in 1.": 1 / truth,
        }
        finding = f"255 steps must span {low} to {high}, and 255 of yours make {255 * scale:.4g}."
        expect_close(scale, truth, finding, slips, 1e-3)
        expect(zero_point % 1 == 0, f"The zero point is one of the integers, and yours is {zero_point:.4g}. Round it.")
        expect(0 <= zero_point <= 255, f"The zero point stands for 0.0, so it is from 0 to 255. Yours is {zero_point}.")
        exact = -low / truth
        start = -float(zero_point) * truth + 0
        hint = " Round to the nearest integer." * bool(abs(zero_point - exact) < 1)
        expect(
            abs(zero_point - exact) <= 0.501,
            f"The integer 0 should stand for {low} as nearly as it can, and yours stands for {start:.4g}.{hint}",
        )
    return "Since the zero point is an integer, 0.0 is stored exactly. Padding and Relu depend on that."


@judge
def find_the_layer(answer: Any, comparison: Comparison) -> str:
    name = answer.name if isinstance(answer, LayerError) else answer
    example = f"Give a name in quotes, such as {comparison.layers[0].name!r}."
    expect(isinstance(name, str), f"The answer is a layer's name, and yours is {kind_of(name)}. {example}")
    expect(name.strip() in comparison, f"No layer is called {name!r}. {example}")
    layer = comparison[name.strip()]
    culprit = max(comparison.layers, key=lambda each: each.added)
    error = format_error(layer.built_up)
    order = [each.name for each in comparison.layers]
    expect(order.index(layer.name) >= order.index(culprit.name), f"The error is still only {error} there. Look later.")
    expect(
        layer is culprit,
        f"The error has built up to {error} there, but that layer adds only {format_error(layer.added)} of its own.",
    )
    return f"{layer.clipped:.0%} of its values lie beyond its range, and are clipped. Later layers pass the error on."
