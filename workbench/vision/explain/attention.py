"""Attention rollout (Abnar and Zuidema, 2020): how much of each patch reaches the result, through all the layers.

Each layer is taken to mix its tokens half by the mean of its heads, and half not at all, for the skip connection. The
product of those matrices is never formed. One row of it is carried from the last layer back to the first, which also
works where layers have windows, or grids of different sizes.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from workbench.errors import InputError
from workbench.model import Model
from workbench.passes.specialise import specialise
from workbench.runtime.session import Session
from workbench.tensors.types import Array
from workbench.vision.tokens import Grid, TokenMap
from workbench.vision.tokens.grid import OTHER
from workbench.vision.tokens.weights import AttentionRun, Gaze


class Relevance(NamedTuple):
    """The share of the result that comes from each cell of a grid, and from each token that has no place."""

    grid: Grid
    plane: Array
    others: Array


def rollout(model: Model, session: Session, feeds: Mapping[str, Array], layout: str, query: int | None = None) -> Array:
    """A float32 map over the model's input picture, whose largest value is 1.

    It starts from the class token, or from all the patches if there is none; or from a detector's object `query`. Of a
    DETR's query it is the last attention alone: rolled on through the encoder, that spreads over the background.
    """
    shapes = [feeds[x.name].shape for x in session.graph.inputs]
    picture = max((name for name in feeds if feeds[name].ndim == len(layout)), key=lambda name: feeds[name].size)
    run = AttentionRun(TokenMap(specialise(session.graph, shapes), {picture: layout}), session, feeds)
    relevance = None
    for layer in reversed(range(len(run.tokens.attentions))):
        gaze = run.gaze(layer)
        if gaze is None:
            continue
        if relevance is None:
            relevance = _start(gaze, query)
            if query is not None and gaze.query_grid is None:
                break
        if gaze.query_grid is not None:
            relevance = _through(gaze, gaze.query_grid, relevance)
    if relevance is None:
        raise InputError(f"{model.name!r} has no attention over the picture to roll out; use method='gradcam'")
    height, width = (feeds[picture].shape[layout.index(axis)] for axis in "HW")
    heat = relevance.grid.spread(relevance.plane, (height, width))
    return heat / (heat.max() or 1)


def _start(last: Gaze, query: int | None) -> Relevance:
    """What the result reads. A decoder's query reads the keys by its last layer's attention."""
    others = last.other_queries
    if query is not None and query >= len(last.object_queries()):
        raise InputError("this model's boxes do not come from queries that attend to the picture; use method='gradcam'")
    chosen = others[:1] if query is None else last.object_queries()[[query]]
    if last.query_grid is None:
        read = last.weights[:, :, chosen if len(chosen) else [0]].mean((0, 2))
        return Relevance(last.key_grid, last.on_keys(read), read[last.key_cells == OTHER])
    grid = last.query_grid
    plane = np.full((grid.rows, grid.columns), 0 if len(chosen) else 1 / grid.size)
    return Relevance(grid, plane, np.isin(others, chosen).astype(float))


def _through(gaze: Gaze, grid: Grid, after: Relevance) -> Relevance:
    """The relevance before a layer whose queries lie in `grid`."""
    plane = after.grid.shares(after.plane, grid)
    asking = np.where(gaze.query_cells >= 0, plane.ravel()[np.maximum(gaze.query_cells, 0)], 0)
    others = np.zeros(len(gaze.other_queries))
    if len(others) == len(after.others):
        others = after.others
    asking[0, gaze.other_queries] = others
    read = np.einsum("wq,wqk->wk", asking, gaze.weights.mean(0))
    others_read = read[0, gaze.key_cells[0] == OTHER]
    if len(others_read) == len(others):
        others = (others + others_read) / 2
    return Relevance(grid, (plane + gaze.key_grid.shares(gaze.on_keys(read), grid)) / 2, others)
