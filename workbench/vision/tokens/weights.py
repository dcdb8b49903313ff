"""The weights of attention in one run, by head and by window."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from workbench.graph.graph import Value
from workbench.runtime.session import Session
from workbench.tensors.types import Array
from workbench.vision.tokens.attention import TokenMap
from workbench.vision.tokens.grid import OTHER, Grid

HELD_BYTES = 160_000_000


@dataclass(frozen=True, eq=False)
class Gaze:
    """One layer's attention over the picture, for the first item of the batch.

    `weights` is [heads, windows, queries, keys]; a layer that sees the whole picture has one window. `query_cells` is
    [windows, queries] and `key_cells` [windows, keys]: each token's cell in its grid, or a negative number.
    `query_grid` is None if the queries have no places, as a DETR's have not.
    """

    weights: Array
    query_grid: Grid | None
    key_grid: Grid
    query_cells: Array
    key_cells: Array

    @classmethod
    def of(cls, weights: Array, query_grid: Grid | None, key_grid: Grid, items: int) -> "Gaze | None":
        """Matrices that have the same queries and keys are the heads of a window. None if their counts differ."""
        *leading, queries, keys = weights.shape
        asking = np.broadcast_to(query_grid.cells if query_grid else OTHER, (*leading, queries, 1)).reshape(-1, queries)
        seen = np.broadcast_to(key_grid.cells, (*leading, 1, keys)).reshape(-1, keys)
        windows: dict[bytes, list[int]] = {}
        for matrix, cells in enumerate(np.hstack([asking, seen])):
            windows.setdefault(cells.tobytes(), []).append(matrix)
        if len({len(heads) for heads in windows.values()}) > 1:
            return None
        matrices = np.array(list(windows.values())).T
        matrices = matrices[: max(len(matrices) // items, 1)]
        first = matrices[0]
        return cls(weights.reshape(-1, queries, keys)[matrices], query_grid, key_grid, asking[first], seen[first])

    @property
    def other_queries(self) -> Array:
        """The indices of the queries that have no place. Within windows those would be padding, so there are none."""
        return np.flatnonzero((self.query_cells[0] == OTHER) & (len(self.query_cells) == 1))

    def object_queries(self) -> Array:
        """Those of `other_queries` that a detector's boxes can come from: all, or those after the patches (YOLOS)."""
        patches = np.flatnonzero(self.query_cells[0] >= 0)
        return np.asarray(self.other_queries[self.other_queries > patches.max(initial=-1)])

    def on_keys(self, amounts: Array) -> Array:
        """From an amount for each key, [windows, keys], their sums in the keys' rows and columns."""
        grid = self.key_grid
        is_placed = self.key_cells >= 0
        return np.bincount(self.key_cells[is_placed], amounts[is_placed], grid.size).reshape(grid.rows, grid.columns)

    def planes(self, window: int, query: int) -> Array:
        """Where one query looks: [heads, rows, columns]."""
        is_its_own = (np.arange(len(self.key_cells)) == window)[:, None]
        return np.stack([self.on_keys(is_its_own * row) for row in self.weights[:, window, query]])


class AttentionRun:
    """The attention of the graph in `tokens`, which is that of `session` at the sizes of `feeds`.

    Each trace needs a plan of its own, so it takes in the neighbouring layers too, as many as `HELD_BYTES` allows.
    """

    def __init__(self, tokens: TokenMap, session: Session, feeds: Mapping[str, Array]) -> None:
        self.tokens = tokens
        self._session = session
        self._feeds = feeds
        self._held: dict[str, Array] = {}

    def weights(self, layer: int) -> Array:
        """[..., queries, keys] as the graph has them. `layer` is an index of `tokens.attentions`."""
        wanted = self.tokens.attentions[layer].weights
        if not _named_sources(wanted).keys() <= self._held.keys():
            self._held = {}  # first, so that two sets are never held at once
            self._held = self._session.trace(self._feeds, self._neighbours(layer))
        return np.asarray(self._computed(wanted, {}), np.float32)

    def gaze(self, layer: int) -> Gaze | None:
        """None if it is not known where the keys lie."""
        queries, keys = self.tokens.sides(self.tokens.attentions[layer])
        return None if keys is None else Gaze.of(self.weights(layer), queries, keys, self.tokens.items)

    def _neighbours(self, layer: int) -> list[str]:
        attentions = self.tokens.attentions
        nearest = sorted(range(len(attentions)), key=lambda each: abs(each - layer))
        sources = [_named_sources(attentions[each].weights) for each in nearest]
        totals = accumulate(sum(x.type.nbytes for x in each.values()) for each in sources)
        count = max(1, sum(total <= HELD_BYTES for total in totals))
        return list({name: None for each in sources[:count] for name in each})

    def _computed(self, value: Value, done: dict[Value, Array]) -> Array:
        """Only a tensor with a name can be traced. What lies within one of the file's operators is computed here."""
        if (data := value.data) is not None:
            return data
        if value.name or value.producer is None:
            return self._held[value.name]
        if value not in done:
            node = value.producer
            results = node.op.apply([self._computed(x, done) for x in node.inputs], [y.dtype for y in node.outputs])
            done.update(zip(node.outputs, results, strict=True))
        return done[value]


def _named_sources(value: Value) -> dict[str, Value]:
    """The value itself if it has a name, or else the nearest activations before it that have."""
    if value.constant is not None:
        return {}
    if value.name or value.producer is None:
        return {value.name: value}
    return {name: source for x in value.producer.inputs for name, source in _named_sources(x).items()}
