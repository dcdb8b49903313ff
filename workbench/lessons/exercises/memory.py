"""Exercises on where a tensor's elements lie."""

import numpy as np

from workbench.lessons.exercises.judging import Function, expect, expect_close, judge, noise, numbers
from workbench.tensors.layout import address_of, aligned_empty
from workbench.wording import plural


@judge
def byte_offset(function: Function) -> str:
    x = noise(2, 3, 4, 5)
    for view, index in (x, (1, 2, 3, 4)), (x.transpose(0, 2, 3, 1), (1, 0, 2, 1)), (x[:, ::-1], (0, 2, 1, 0)):
        truth = address_of(view[tuple(slice(at, None) for at in index)]) - address_of(view)
        mine = numbers(function(index, view.strides), shapes={(4,): "Add the four up, with sum."})
        slips = {"The strides are in bytes already.": 4 * truth, "That counts elements, not bytes.": truth / 4}
        finding = f"With the strides {view.strides}, element {index} is at {truth} bytes, not {mine}."
        expect_close(mine, truth, finding, slips)
    return "One sum serves every layout, and a negative stride walks backwards."


@judge
def channels_last(function: Function) -> str:
    x = noise(2, 3, 4, 5)
    back = "The axes must be in their old order again, so transpose back after the copy."
    shapes = {(2, 4, 5, 3): back, (2, 5, 3, 4): "The transpose that undoes (0, 2, 3, 1) is another one."}
    y = numbers(function(x.copy()), x.shape, shapes)
    is_scrambled = np.array_equal(np.sort(y, None), np.sort(x, None))
    hint = " The values have changed places. Did you reshape, where you should transpose?" * is_scrambled
    expect(np.array_equal(y, x), f"The result's [n, c, h, w] must still equal x[n, c, h, w].{hint}")
    expect(
        not y.flags.c_contiguous,
        "The values are right, but they lie as before. Only a copy moves them, and only while the axes are N, H, W, C.",
    )
    expect(
        y.transpose(0, 2, 3, 1).flags.c_contiguous, f"With the strides {y.strides}, the order in memory is not NHWC."
    )
    return f"Its strides are {y.strides}. The runtime does the same: indices say NCHW, and memory says NHWC."


@judge
def cache_lines(function: Function) -> str:
    memory = aligned_empty(1 << 16, np.float32)
    for count, stride in (16, 4), (64, 4), (17, 4), (32, 8), (24, 64), (24, 4096), (24, 12), (5, 96), (2, 48):
        view = memory[:: stride // 4][:count]
        truth = len({address_of(view[at:]) // 64 for at in range(count)})
        answer = function(count, stride)
        expect(not isinstance(answer, set), "That is the set of the lines. Return how many there are.")
        mine = numbers(answer)
        hint = "Float number i lies in line i * stride // 64. How many different lines is that?"
        expect(
            mine == truth,
            f"{count} floats that are {stride} bytes apart touch {plural(truth, 'line')}, not {mine}. {hint}",
        )
    return "From a stride of 64 bytes on, every float brings in a line of its own, and 60 of its 64 bytes go to waste."
