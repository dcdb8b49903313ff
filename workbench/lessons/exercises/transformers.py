"""Exercises on vision transformers. The truth comes from the tensors of the sample transformer where it can."""

import numpy as np

from workbench import ops, samples
from workbench.lessons.exercises.judging import Function, expect_close, judge, noise, numbers
from workbench.tensors.types import Array


def _softmax(scores: Array, axis: int = 1) -> Array:
    return np.asarray(ops.Softmax(axis).evaluate(scores))


@judge
def cut_into_patches(function: Function) -> str:
    for height, width, side in (12, 12, 4), (56, 56, 8), (6, 10, 2):
        picture = noise(height, width)
        grid = np.lib.stride_tricks.sliding_window_view(picture, (side, side))[::side, ::side]
        truth = grid.reshape(-1, side * side)
        shapes = {
            (len(truth), side, side): "Lay each patch out as one row, with .ravel().",
            grid.shape: "Put the patches in one list, each as one row.",
        }
        mine = numbers(function(picture.copy(), side), truth.shape, shapes)
        slips = {
            "A reshape alone gives pieces of the picture's rows, not squares.": picture.reshape(truth.shape),
            "The patches go down the columns. Take them row by row.": grid.swapaxes(0, 1).reshape(truth.shape),
            "Within each patch, rows and columns have changed places.": grid.swapaxes(2, 3).reshape(truth.shape),
        }
        expect_close(mine, truth, f"For a picture of {picture.shape} and a side of {side}, the patches are off.", slips)
    return "One matrix product turns these rows into tokens. The model does both steps with one convolution."


@judge
def attend(function: Function) -> str:
    x = samples.scene(3).image[None, None] / np.float32(255)
    names = [f"block2/attention/{name}" for name in ("queries", "keys", "weights")]
    traced = samples.digit_transformer().compile().trace(x, names)
    real = [traced[name][0, 0] for name in names]
    made_up = [noise(5, 9), noise(5, 9, seed=1)]
    for queries, keys, truth in real, [*made_up, _softmax(made_up[0] @ made_up[1].T / 3)]:
        features = queries.shape[1]
        shapes = {(features, features): "It has a row for each query and a column for each key: queries @ keys.T."}
        mine = numbers(function(queries.copy(), keys.copy()), truth.shape, shapes)
        products = queries @ keys.T
        scores = products / features**0.5
        powers = np.exp(scores)
        slips = {
            "The softmax is missing.": scores,
            "The division and the softmax are missing.": products,
            "Divide by the square root of the number of features, before the softmax.": _softmax(products),
            "The square root is missing.": _softmax(products / features),
            "Divide by the root of the number of features, not of tokens.": _softmax(products / len(keys) ** 0.5),
            "Divide before the softmax, not after it.": _softmax(products) / features**0.5,
            "Each row must add up to 1, not each column.": _softmax(scores, 0),
            "Each row must add up to 1, not the whole matrix.": powers / powers.sum(),
            "Each row must be divided by its own sum. Is keepdims=True missing?": powers / powers.sum(1),
            "Rows are queries and columns are keys, and yours are the other way round.": _softmax(scores.T),
            f"These have {features} features, not 16. Take the number from their shape.": _softmax(products / 4),
        }
        expect_close(mine, truth, f"For queries and keys of shape {queries.shape}, the weights are off.", slips, 1e-3)
    return "Those are the very weights that the model computes. weights @ values is what each token then receives."


@judge
def share_on_the_digit(function: Function) -> str:
    for side in 7, 3:
        weights = _softmax(2 * noise(1 + side**2, 1 + side**2))
        on_digit = noise(side, side, seed=2) > 0.3
        chosen = np.flatnonzero(on_digit)
        truth = weights[0, 1 + chosen].sum()
        shapes = {(len(chosen),): "Add those up, with .sum().", (side, side): "Add those up, with .sum()."}
        mine = numbers(function(weights.copy(), on_digit.copy()), shapes=shapes)
        slips = {
            "Key 0 is the class token itself, so the patches start at 1.": weights[0, chosen].sum(),
            "That is how much the patches look at the class token. A query has a row.": weights[1 + chosen, 0].sum(),
            "Take the sum, not the mean.": truth / len(chosen),
            "That is in percent. Give it from 0 to 1.": 100 * truth,
            "Do not scale it: what the class token gives to itself counts as elsewhere.": truth / weights[0, 1:].sum(),
        }
        is_rounded = abs(mine - round(float(truth), 2)) < 1e-6
        if not is_rounded:
            expect_close(
                mine, truth, f"For a test case the share is {truth:.3f}, and yours is {mine:.3f}.", slips, 2e-3
            )
    return "The next cell measures just this, for every head of the model."


@judge
def count_the_pairs(function: Function) -> str:
    for size, side in (56, 8), (224, 16), (448, 16):
        patches = (size // side) ** 2
        truth = (1 + patches) ** 2
        mine = numbers(function(size, side))
        slips = {
            "The class token is a token too.": patches**2,
            "A token looks at itself too.": (1 + patches) * patches,
            "That is the number of tokens. Each has a weight for every token.": 1 + patches,
            "That is the number of patches. Each token has a weight for every token.": patches,
            "The patches form a square, so there are more of them than fit along one side.": (1 + size // side) ** 2,
        }
        expect_close(mine, truth, f"For {size=} and {side=} there are {truth} weights, not {mine}.", slips, 0)
    return "A usual transformer has 38,809 at 224 pixels, and 616,225 at 448: twice the side, about 16 times as many."
