"""Digits strewn on a larger canvas among scraps of other digits: what the sample transformer reads."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from workbench.tensors.types import Array

SIDE = 56
_DIGIT_SIDE = 28
_APART = 22  # between the corners of two digits, whose ink is at most 20 pixels across
_SCRAP_SIDE = 7
_SCRAPS = 10  # are tried; those that would touch a digit are left out


class Scene(NamedTuple):
    image: Array  # [56, 56] uint8, light on dark
    masks: Array  # [digits, 56, 56] bool: the rectangle around each digit's ink


def strew(digits: Sequence[Array], others: Array, rng: np.random.Generator) -> Scene:
    """Put up to two `digits` at random places, and scraps cut from `others` around them. All are 28 x 28 uint8."""
    image = np.zeros((SIDE, SIDE), np.uint8)
    masks = np.zeros((len(digits), SIDE, SIDE), bool)
    for digit, mask, (top, left) in zip(digits, masks, _corners(len(digits), rng), strict=True):
        _paste(image, digit, top, left)
        rows = top + np.flatnonzero(digit.any(1))
        columns = left + np.flatnonzero(digit.any(0))
        mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1] = True

    taken = np.asarray(masks.any(0))
    sources = rng.integers(len(others), size=_SCRAPS).tolist()
    cuts = rng.integers(6, 16, (_SCRAPS, 2)).tolist()  # near the middle, where the ink is
    places = rng.integers(SIDE - _SCRAP_SIDE + 1, size=(_SCRAPS, 2)).tolist()
    for source, (row, column), (top, left) in zip(sources, cuts, places, strict=True):
        if not taken[top : top + _SCRAP_SIDE, left : left + _SCRAP_SIDE].any():
            _paste(image, others[source, row : row + _SCRAP_SIDE, column : column + _SCRAP_SIDE], top, left)
    return Scene(image, masks)


def _corners(count: int, rng: np.random.Generator) -> Array:
    while True:
        corners = rng.integers(SIDE - _DIGIT_SIDE + 1, size=(count, 2))
        if all(np.abs(one - other).max() >= _APART for one, other in combinations(corners, 2)):
            return corners


def _paste(image: Array, piece: Array, top: int, left: int) -> None:
    place = image[top : top + piece.shape[0], left : left + piece.shape[1]]
    np.maximum(place, piece, out=place)
