"""Exercises on convolutions."""

from collections.abc import Callable
from typing import Any

import numpy as np

from workbench import ops
from workbench.analysis.inspect.receptive import follow_back
from workbench.authoring.builder import Builder
from workbench.lessons.exercises.judging import close, expect, judge, noise, numbers
from workbench.tensors.types import Array


def _filtered(picture: Array, weights: Array, stride: int = 1, padding: int = 0) -> Array:
    op = ops.Conv((stride, stride), (1, 1), ((padding, padding),) * 2)
    return np.asarray(op.evaluate(picture[None, None], weights[None, None])[0, 0])


@judge
def count_the_work(macs: Callable[..., Any]) -> str:
    for filters, channels, height, width in (1, 1, 1, 1), (1, 1, 5, 7), (4, 1, 5, 7), (4, 3, 5, 7), (24, 24, 60, 51):
        b = Builder()
        y = b.conv(b.input("x", [1, channels, height, width]), noise(filters, channels, 3, 3), pads=1)
        (node,) = b.build(y).graph.nodes
        mine = numbers(macs(filters, channels, height, width))
        truth = node.op.macs(node)
        expect(
            mine == truth, f"macs({filters}, {channels}, {height}, {width}) should be {truth:,}, and yours is {mine}."
        )
    return "Twice the height and twice the width make four times the work, with the very same weights."


@judge
def move_right(weights: Any) -> str:
    picture = noise(6, 7)
    moved = _filtered(picture, numbers(weights, (3, 3)).astype(np.float32), padding=1)
    expect(
        not close(moved[:, :-1], picture[:, 1:]),
        "That moves it left. To move right, each pixel must take the value of which neighbour?",
    )
    expect(close(moved[:, 1:], picture[:, :-1]), "Each pixel should become an exact copy of one of its neighbours.")
    return "The weight says where a pixel is taken from, not where it goes."


@judge
def convolve(function: Callable[..., Any]) -> str:
    for shape, kernel in ((3, 3), (3, 3)), ((6, 6), (3, 3)), ((5, 9), (2, 4)):
        picture = noise(*shape)
        weights = noise(*kernel, seed=1)
        truth = _filtered(picture, weights)
        mine = numbers(function(picture.copy(), weights.copy()), truth.shape)
        flipped = close(mine, _filtered(picture, weights[::-1, ::-1]))
        expect(
            not flipped, "That is a mathematician's convolution, which turns the filter round. A network's does not."
        )
        expect(close(mine, truth), f"For a picture of {shape} and a filter of {kernel}, the sums differ from Conv's.")
    return "That is all there is to it. A layer adds this up over its input's channels, once for each of its filters."


@judge
def output_size(function: Callable[..., Any]) -> str:
    for case in (
        (28, 3, 1, 0),
        (28, 5, 1, 0),
        (28, 3, 1, 1),
        (27, 3, 2, 0),
        (28, 3, 2, 0),
        (224, 7, 2, 3),
        (10, 4, 3, 2),
    ):
        size, kernel, stride, padding = case
        truth = len(_filtered(noise(size, size), noise(kernel, kernel), stride, padding))
        mine = numbers(function(*case))
        expect(mine == truth, f"For {size=}, {kernel=}, {stride=} and {padding=}, Conv makes {truth}, not {mine}.")
    return "With an odd kernel, a padding of kernel // 2 and a stride of 1, the size stays as it was."


@judge
def field_size(function: Callable[..., Any]) -> str:
    digits = [(3, 1), (2, 2), (3, 1), (3, 1), (2, 2), (3, 1), (3, 1)]
    for layers in [(3, 1)], [(3, 1), (3, 1)], [(2, 2), (3, 1)], [(3, 1), (2, 2)], [(7, 2), (3, 2), (3, 1)], digits:
        b = Builder()
        y = b.input("x", [1, 1, 100])
        for kernel, stride in layers:
            y = b.conv(y, np.ones((1, 1, kernel)), strides=stride)
        graph = b.build(y).graph
        reach = follow_back(graph, graph.outputs[0], np.arange(graph.outputs[0].sizes[-1]) == 0)
        mine = numbers(function(list(layers)))
        truth = reach.masks[graph.inputs[0]].sum()
        expect(mine == truth, f"Through the layers {layers}, one place sees {truth} pixels across, not {mine}.")
    return f"The classifier's last convolution sees {truth} pixels across, which is more than a whole digit."
