"""Pair the tensors of two models by their names."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from workbench.analysis.compare.kinds import PRODUCTS, is_weight, kind_of
from workbench.analysis.compare.layers import Alignment
from workbench.analysis.compare.networks import Network
from workbench.analysis.compare.taps import A, B, Taps, clamped, fit, tap_of
from workbench.analysis.quantize.assembly import CHANNELS_FIRST


def namesakes(networks: Sequence[Network]) -> Iterator[tuple[str, Taps]]:
    """The activations that have the same name in both models."""
    graphs = [network.graph for network in networks]
    live = [{y for node in graph.nodes if not is_weight(node) for y in node.outputs} for graph in graphs]
    ours, theirs = ({name: x for name, x in networks[side].tensors.items() if x in live[side]} for side in (A, B))
    for name, value in ours.items():
        plain = name.removesuffix(CHANNELS_FIRST)
        other = name + CHANNELS_FIRST if name + CHANNELS_FIRST in theirs else name if name in theirs else plain
        if other not in theirs or (other == name and name + CHANNELS_FIRST in ours):
            continue
        first = tap_of(graphs[A], value)
        second = tap_of(graphs[B], theirs[other])
        if first is None or second is None:
            continue
        first, second = clamped(graphs, first, second)
        taps = replace(first, turned=len(name) > len(other)), replace(second, turned=len(other) > len(name))
        usable = all(taps[side].value in live[side] and networks[side].can_give(taps[side].value) for side in (A, B))
        if usable and fit(taps):
            yield name, taps


def follows_structure(alignment: Alignment) -> bool:
    """Whether each layer has the same one convolution or matrix product in both models, or none in either."""
    for layer in alignment.layers:
        first, second = ({node.origin for node in nodes if kind_of(node) in PRODUCTS} for nodes in layer.nodes)
        if len(first) != len(second) or len(first) > 1:
            return False
    return True
