"""Which neighbouring layers share a step, so that only a few rows exist between them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from workbench.backends.cpu.encodings import BFLOAT16_PAIRS, Strides
from workbench.backends.cpu.isa import L2_BYTES
from workbench.backends.cpu.kernels.strips import MAX_STAGES
from workbench.backends.cpu.tiling.columns import ColumnTiling, choose_columns
from workbench.backends.cpu.tiling.layers import Layer
from workbench.backends.cpu.tiling.strips import Tiling
from workbench.backends.memory import View
from workbench.graph.graph import Node

LONGEST_CHAIN = min(4, MAX_STAGES - 2)  # up to two stages may load the input
WEIGHT_BYTES = L2_BYTES // 3  # of a chain with several mixing layers, which all pass through L2 for every strip


class Link(NamedTuple):
    """A layer, with the nodes that it computes."""

    layer: Layer
    nodes: Sequence[Node]


class Chain(NamedTuple):
    """The layers of one step. `missed` says why they did not join those of the step before."""

    links: Sequence[Link]
    tiling: Tiling | ColumnTiling
    missed: str | None


def cut_into_chains(links: Sequence[Link], source: View, threads: int) -> list[Chain]:
    """Cut a path of layers so that the costs of its chains add up to the least, by dynamic programming.

    `source` is the first layer's input, as [images, height, width, channels].
    """
    # For the first n layers: their least cost, and the start and the tiling of their last chain.
    cycles = {0: 0.0}
    last_chain: dict[int, tuple[int, Tiling | ColumnTiling]] = {}
    for end in range(1, len(links) + 1):
        for start in reversed(range(end)):
            layers = [link.layer for link in links[start:end]]
            if len(layers) > 1 and _obstacle(layers):
                break
            shape = (source.shape[0], *links[start - 1].layer.shape) if start else source.shape
            strides = Strides.dense(shape, links[start].nodes[0].inputs[0].dtype) if start else Strides.of(source)
            tiling = choose_columns(layers, shape, strides, threads)
            if cycles[start] + tiling.cycles < cycles.get(end, math.inf) or end not in cycles:
                cycles[end] = cycles[start] + tiling.cycles
                last_chain[end] = start, tiling

    chains = []
    end = len(links)
    while end:
        start, tiling = last_chain[end]
        missed = None
        if start:
            earlier, _ = last_chain[start]
            together = [link.layer for link in links[earlier:end]]
            missed = _obstacle(together) or "two steps are quicker by the cost model"
        chains.append(Chain(links[start:end], tiling, missed))
        end = start
    return chains[::-1]


def _obstacle(layers: Sequence[Layer]) -> str | None:
    """Why these layers cannot be one step; None if they can."""
    if len(layers) > LONGEST_CHAIN:
        return f"a step has at most {LONGEST_CHAIN} layers"
    if any(layer.groups > 1 for layer in layers):
        return "a grouped convolution runs alone"
    if any(layer.window.strides[0] > layer.window.spans[0] for layer in layers[1:]):
        return "a stride that is longer than its window would skip rows that were computed for it"
    if any(layer.reads == BFLOAT16_PAIRS for layer in layers[1:]):
        return "only the input of a step can be rounded to bfloat16"
    mixing = sum(not layer.is_channelwise for layer in layers)
    weight_bytes = sum(layer.weight_bytes for layer in layers)
    if mixing > 1 and weight_bytes > WEIGHT_BYTES:
        return f"together their weights take {weight_bytes >> 10:,} KB, and one step may have {WEIGHT_BYTES >> 10} KB"
    return None
