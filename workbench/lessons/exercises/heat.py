"""Exercises on heat maps."""

import numpy as np

from workbench.lessons.exercises.judging import Function, expect, expect_close, judge, noise, numbers
from workbench.tensors.types import Array
from workbench.vision.explain.gradcam import gradcam

_KEEP_THE_PICTURE = "The picture that it was given has changed. Work on a .copy() of it."


@judge
def hide_a_square(function: Function) -> str:
    image = np.random.default_rng(0).integers(1, 256, (12, 14), np.uint8)
    for top, left, side in (2, 6, 4), (0, 0, 3), (7, 3, 5):
        given = image.copy()
        answer = function(given, top, left, side)
        expect(np.array_equal(given, image), _KEEP_THE_PICTURE)
        rows, columns = np.indices(image.shape)
        inside = (top <= rows) & (rows < top + side) & (left <= columns) & (columns < left + side)
        turned = (left <= rows) & (rows < left + side) & (top <= columns) & (columns < top + side)
        mine = numbers(answer, image.shape, {(side, side): "Return the whole picture."})
        slips = {
            "Nothing is hidden.": image,
            "Rows come first in an index, and `top` is a row.": image * ~turned,
            "Only the square is left, and it should be the part that goes.": image * inside,
            "Make it black, which is 0.": np.where(inside, 255, image),
        }
        finding = (
            f"For {top=}, {left=} and {side=}, just {inside.sum()} pixels should turn to 0, from [{top}, {left}] on."
        )
        expect_close(mine, image * ~inside, finding, slips, 0)
    return "Do that at every place, run the model each time, and the falls in its score make a map."


@judge
def measure_a_slope(function: Function) -> str:
    def score(x: Array) -> float:
        return float((gradient * x).sum() + 5)

    gradient = noise(4, 6).astype(float)
    x = noise(4, 6, seed=1).astype(float)
    for row, column, nudge in (1, 3, 0.01), (2, 0, 0.001):
        given = x.copy()
        answer = function(score, given, row, column, nudge)
        expect(np.array_equal(given, x), _KEEP_THE_PICTURE)
        mine = numbers(answer)
        truth = gradient[row, column]
        slips = {
            "Divide the change of the score by the nudge.": truth * nudge,
            "Take the old score from the new one, not the other way round.": -truth,
            "That is the new score. Take the old one from it before you divide.": (score(x) + truth * nudge) / nudge,
            "Nudge only that one pixel.": gradient.sum(),
            "Nudge only that one pixel, and divide by the nudge.": gradient.sum() * nudge,
            "Rows come first in an index.": gradient[column, row],
            "The two scores are the same. Nudge a copy, and score both.": 0,
        }
        expect_close(mine, truth, f"For a test case the slope is {truth:.3g}, and yours is {mine:.3g}.", slips, 1e-3)
    return "That takes a run for each pixel. The chain rule gives the slopes of all the pixels in about two runs."


@judge
def weigh_the_maps(function: Function) -> str:
    for shape in (6, 4, 5), (7, 7, 7):
        maps = np.maximum(noise(*shape), 0)
        gradients = noise(*shape, seed=1)
        weighed = gradients.mean((1, 2), keepdims=True) * maps
        truth = gradcam(maps, gradients)
        mine = numbers(function(maps.copy(), gradients.copy()), truth.shape, {shape: "Add the maps up, along axis 0."})
        slips = {
            "What is negative speaks against the class. Make it 0.": weighed.sum(0),
            "Make the negative values 0 after the sum, not before it.": np.maximum(weighed, 0).sum(0),
            "Each map has one weight, which is the mean of its gradient.": np.maximum((maps * gradients).sum(0), 0),
            "Steps 1 and 3 are missing: one weight for each map, and no negative heat.": (maps * gradients).sum(0),
        }
        if mine.max() > 0:  # a heat map has no scale, so any multiple will do
            mine = mine / mine.max()
        scaled = {hint: plane / plane.max() for hint, plane in slips.items()}
        expect_close(mine, truth / truth.max(), f"For maps of shape {shape}, the heat is off.", scaled, 1e-3)
    return "That is Grad-CAM. pipeline.explain then stretches it over the picture, and scales it to 0..1."


@judge
def erase_the_hottest(function: Function) -> str:
    rng = np.random.default_rng(0)
    image = rng.integers(1, 256, (6, 9), np.uint8)
    ranks = rng.permutation(image.size).reshape(image.shape)  # 0 for the hottest
    heat = (1 - ranks / np.float32(image.size)) ** 3
    for count in 10, 1, 30:
        given = image.copy()
        answer = function(given, heat.copy(), count)
        expect(np.array_equal(given, image), _KEEP_THE_PICTURE)
        mine = numbers(answer, image.shape, {(image.size,): "Give it the picture's shape again."})
        slips = {
            "Those are the coldest ones. np.sort and np.argsort start at the smallest.": image
            * (ranks < image.size - count),
            "It keeps the hottest ones, and should erase them.": image * (ranks < count),
            "The last of them is spared. Should > be >=?": image * (ranks >= count - 1),
        }
        erased = mine == 0
        finding = (
            f"With {count=}, yours turns {erased.sum()} pixels to 0, "
            f"of which {(erased & (ranks < count)).sum()} are among the {count} hottest."
        )
        expect_close(mine, image * (ranks >= count), finding, slips, 0)
    return "If a map is true, erasing what it marks must hurt more than erasing as much elsewhere."
