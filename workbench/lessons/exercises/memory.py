"""Exercises on where a tensor's elements lie."""

from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.lessons.exercises.judging import expect, judge, noise, numbers
from workbench.tensors.layout import address_of, aligned_empty


@judge
def byte_offset(function: Callable[..., Any]) -> str:
    x = noise(2, 3, 4, 5)
    for view, index in (
        (x[0, 0, 0], (3,)),
        (x, (1, 2, 3, 4)),
        (x.transpose(0, 2, 3, 1), (1, 0, 2, 1)),
        (x[0, ::-1], (2, 1, 0)),
    ):
        truth = address_of(view[tuple(slice(at, None) for at in index)]) - address_of(view)
        mine = numbers(function(index, view.strides))
        expect(mine == truth, f"With the strides {view.strides}, element {index} is at {truth} bytes, not {mine}.")
    return "One sum serves every layout, and a negative stride walks backwards."


@judge
def channels_last(function: Callable[..., Any]) -> str:
    x = noise(2, 3, 4, 5)
    y = numbers(function(x.copy()), x.shape)
    expect(
        np.array_equal(y, x),
        "y[n, c, h, w] must still equal x[n, c, h, w]. Did you reshape, where you should transpose?",
    )
    expect(y.strides != x.strides, "The values are right, but they lie as before. Only a copy can move them.")
    expect(
        y.transpose(0, 2, 3, 1).flags.c_contiguous, f"With the strides {y.strides}, the order in memory is not NHWC."
    )
    return f"Its strides are {y.strides}. The runtime does the same: indices say NCHW, and memory says NHWC."


@judge
def cache_lines(function: Callable[..., Any]) -> str:
    memory = aligned_empty(1 << 16, np.float32)
    for count, stride in (16, 4), (64, 4), (17, 4), (32, 8), (24, 64), (24, 4096), (24, 12), (5, 96):
        view = memory[:: stride // 4][:count]
        truth = len({address_of(view[at:]) // 64 for at in range(count)})
        mine = numbers(function(count, stride))
        expect(mine == truth, f"{count} floats that are {stride} bytes apart touch {truth} lines, not {mine}.")
    return "From a stride of 64 bytes on, every float brings in a line of its own, and 15 sixteenths of it go to waste."
