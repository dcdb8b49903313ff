"""Exercises on convolutions."""

from typing import Any

import numpy as np

from workbench import ops
from workbench.analysis.inspect.receptive import follow_back
from workbench.authoring.builder import Builder
from workbench.lessons.exercises.judging import Function, close, expect, expect_close, judge, noise, numbers, slip
from workbench.tensors.types import Array


def _filtered(picture: Array, weights: Array, stride: int = 1, padding: int = 0) -> Array:
    op = ops.Conv((stride, stride), (1, 1), ((padding, padding),) * 2)
    return np.asarray(op.evaluate(picture[None, None], weights[None, None])[0, 0])


def _field(layers: list[tuple[int, int]]) -> int:
    """How many pixels the first result of these convolutions depends on."""
    b = Builder()
    y = b.input("x", [1, 1, 100])
    for window, stride in layers:
        y = b.conv(y, np.ones((1, 1, window)), strides=stride)
    graph = b.build(y).graph
    reach = follow_back(graph, graph.outputs[0], np.arange(graph.outputs[0].sizes[-1]) == 0)
    return int(reach.masks[graph.inputs[0]].sum())


@judge
def count_the_work(macs: Function) -> str:
    for case in (4, 5, 6, 7), (1, 1, 3, 3), (24, 24, 60, 51):
        filters, channels, height, width = case
        b = Builder()
        y = b.conv(b.input("x", [1, channels, height, width]), noise(filters, channels, 3, 3), pads=1)
        (node,) = b.build(y).graph.nodes
        mine = numbers(macs(*case))
        truth = node.op.macs(node)
        slips = {
            "Each sum is over 3 x 3 pixels.": truth / 9,
            "Each sum is over all the channels.": truth / channels,
            "Each filter makes a picture of its own.": truth / filters,
            "That counts the weights. Each is used once for every pixel.": truth / height / width,
            "A multiplication and its addition count as one MAC.": 2 * truth,
        }
        expect_close(mine, truth, f"macs{case} should be {truth}, and yours is {mine}.", slips, 0)
    return "Twice the height and twice the width make four times the work, with the very same weights."


@judge
def move_right(weights: Any) -> str:
    picture = noise(6, 7)
    inner = _filtered(picture, numbers(weights, (3, 3)).astype(np.float32))
    again = "To move right, each pixel must take the value of which neighbour?"
    slips = {
        f"That moves it left. {again}": picture[1:-1, 2:],
        f"That moves it up. {again}": picture[2:, 1:-1],
        f"That moves it down. {again}": picture[:-2, 1:-1],
        f"That leaves it where it is. {again}": picture[1:-1, 1:-1],
    }
    hint = slip(inner, slips) or "Each pixel should become an exact copy of one neighbour in its own row."
    expect(close(inner, picture[1:-1, :-2]), hint)
    return "The weight says where a pixel is taken from, not where it goes."


@judge
def convolve(function: Function) -> str:
    for shape, window in ((6, 7), (3, 3)), ((3, 3), (3, 3)), ((5, 9), (2, 4)):
        picture = noise(*shape)
        weights = noise(*window, seed=1)
        truth = _filtered(picture, weights)
        shapes = {
            (*truth.shape, *window): "Each pixel is still a grid of products. Add them up, with .sum().",
            (
                *truth.shape,
                window[1],
            ): "Each pixel is still a row of numbers. np.sum adds up all of a grid, unlike sum.",
        }
        mine = numbers(function(picture.copy(), weights.copy()), truth.shape, shapes)
        slips = {
            "Yours turns the filter round, as mathematicians do. A network's does not.": _filtered(
                picture, weights[::-1, ::-1]
            ),
            "Take the sum, not the mean.": truth / weights.size,
            "The weights are missing.": _filtered(picture, np.ones_like(weights)),
            "@ is a matrix product. Multiply each pixel by its own weight, with *.": _filtered(
                picture, np.resize(weights.sum(1), window)
            ),
        }
        expect_close(mine, truth, f"For a picture of {shape} and a filter of {window}, the sums are off.", slips)
    return "That is all there is to it. A layer adds this up over its input's channels, once for each of its filters."


@judge
def output_size(function: Function) -> str:
    for case in (28, 5, 1, 0), (28, 3, 1, 2), (27, 3, 2, 0), (28, 3, 2, 0), (224, 7, 2, 3), (10, 4, 3, 2):
        size, window, stride, padding = case
        truth = len(_filtered(noise(size, size), noise(window, window), stride, padding))
        mine = numbers(function(*case))
        slips = {
            "Count the first place too.": truth - 1,
            "There is padding at both ends.": (size + padding - window) // stride + 1,
            "A part of a stride gives no place, so divide with //.": (size + 2 * padding - window) / stride + 1,
        }
        finding = f"For {size=}, {window=}, {stride=} and {padding=}, there are {truth} places, not {mine}."
        if stride > 1:  # then other mistakes come out one short too
            del slips["Count the first place too."]
        expect_close(mine, truth, finding, slips, 0)
    return "With an odd window, a padding of window // 2 and a stride of 1, the size stays as it was."


@judge
def field_size(function: Function) -> str:
    digits = [(3, 1), (2, 2), (3, 1), (3, 1), (2, 2), (3, 1), (3, 1)]
    for layers in [(3, 1)], [(3, 1), (3, 1)], [(2, 2), (5, 1)], [(3, 1), (2, 2)], [(7, 2), (3, 2), (3, 1)], digits:
        mine = numbers(function(list(layers)))
        truth = _field(layers)
        slips = {
            "Neighbouring windows overlap, so their sizes neither add up nor multiply.": sum(w for w, _ in layers),
            "After a stride, one step is several pixels. Go from the last layer to the first.": _field(layers[::-1]),
        }
        finding = f"Through the layers {layers}, one place sees {truth} pixels across, not {mine}."
        expect_close(mine, truth, finding, slips, 0)
    return f"The classifier's last convolution sees {truth} pixels across, which is more than a whole digit."
