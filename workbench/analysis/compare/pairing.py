"""Decide which tensors of two networks stand for each other, and measure the layers between them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from workbench.analysis.compare.distance import Distance
from workbench.analysis.compare.false_pairs import doubtful_pairs, false_pairs
from workbench.analysis.compare.inputs import Setup
from workbench.analysis.compare.layers import Alignment, Layer, align
from workbench.analysis.compare.matching import candidates_of, match
from workbench.analysis.compare.names import follows_structure, namesakes
from workbench.analysis.compare.networks import Compiled, Network
from workbench.analysis.compare.replay import Feed, Replay
from workbench.analysis.compare.taps import A, B, Side, Taps
from workbench.analysis.progress import Progress, counted
from workbench.graph.graph import Value
from workbench.tensors.types import Array

_CORRECTIONS = 3
Pairs = Sequence[tuple[str, Taps]]


class Pairing:
    """`replay` has the layers and their tallies. `expected` has the first network's outputs for each of `feeds`.

    `shown` is the side whose nodes name the layers: the first, unless that is a live module.
    """

    def __init__(self, setup: Setup, progress: Progress) -> None:
        self.networks = setup.networks
        self.feeds = setup.feeds
        self.shown: Side = A if isinstance(self.networks[A], Compiled) else B
        self._shapes: dict[Value, tuple[int, ...]] = {}
        inputs = [replace(layer, apart=self._has_two_sizes(layer)) for layer in setup.inputs]
        self._resized = {layer.tensor for layer in inputs if layer.apart}
        self._progress = progress
        self.replay = self._settled(inputs, self._inner_pairs(inputs), may_part_inputs=bool(setup.pipelines))
        self.alignment = self.replay.alignment
        for feed in counted(self.feeds[1:], "Comparing more inputs", progress if self.feeds[1:] else False):
            self.replay.measure(feed)
        self.expected = [self.outputs(A, feed) for feed in self.feeds]

    def output_errors(self) -> dict[str, float]:
        """From whole runs of both networks."""
        totals = [sum(each, Distance()) for each in zip(*self._distances, strict=True)]
        return dict(zip(self.alignment.names[self.shown], map(float, totals), strict=True))

    def noises(self) -> list[float]:
        """For each input, how much it adds to the square of the worst output's error, in any common unit."""
        worst = max(zip(*self._distances, strict=True), key=lambda each: float(sum(each, Distance())))
        return [distance.noise for distance in worst]

    @cached_property
    def _distances(self) -> list[list[Distance]]:
        """For each input, of each output."""
        return [
            [Distance.between(x, y) for x, y in zip(expected, self.outputs(B, feed), strict=True)]
            for expected, feed in zip(self.expected, self.feeds, strict=True)
        ]

    def compiled(self, side: Side) -> Compiled:
        network = self.networks[side]
        assert isinstance(network, Compiled)
        return network

    def real(self, side: Side, outputs: Sequence[Array]) -> list[Array]:
        return _real(self.alignment, side, outputs)

    def outputs(self, side: Side, feed: Feed) -> list[Array]:
        """The real numbers from a whole run."""
        return self.real(side, _outputs(self.networks, self.alignment, side, feed))

    def in_order(self, side: Side, feed: Feed) -> list[Array]:
        """One side's input arrays, in the order of the alignment's."""
        given = dict(zip(self.networks[side].graph.inputs, feed[side], strict=True))
        return [given[layer.taps[side].value] for layer in self.alignment.inputs]

    def is_made_up_for(self, layer: Layer) -> bool:
        """Whether the networks themselves undo the difference between their inputs."""
        return layer.apart and layer.tensor not in self._resized

    def _settled(self, inputs: Sequence[Layer], inner: Pairs, may_part_inputs: bool) -> Replay:
        """Measure the first input, and again without any pairs that this shows to be false."""
        replay = self._tried(inputs, inner)
        for _ in range(_CORRECTIONS):
            if not (false := false_pairs(replay, may_part_inputs)):
                break
            inner = _without(inner, false)
            inputs = [replace(layer, apart=True) if layer in false else layer for layer in inputs]
            replay = self._tried(inputs, inner)
        if not (doubtful := doubtful_pairs(replay)):
            return replay
        merged = self._tried(inputs, _without(inner, doubtful))
        differing = {node for layer, tally in merged.tallies.items() if tally.blame for node in layer.nodes[A]}
        false = {layer for layer in doubtful if layer.taps[A].value.producer not in differing}
        if false == doubtful:
            return merged
        return self._tried(inputs, _without(inner, false)) if false else replay

    def _tried(self, inputs: Sequence[Layer], inner: Pairs) -> Replay:
        replay = Replay(self.networks, align(self.networks, inputs, inner), self._shapes)
        replay.measure(self.feeds[0], self._progress)
        return replay

    def _has_two_sizes(self, layer: Layer) -> bool:
        """Two pipelines may bring a picture to different sizes."""

        def shape(side: Side, feed: Feed) -> tuple[int, ...]:
            tap = layer.taps[side]
            return tap.real(feed[side][self.networks[side].graph.inputs.index(tap.value)]).shape

        return any(shape(A, feed) != shape(B, feed) for feed in self.feeds)

    def _inner_pairs(self, inputs: Sequence[Layer]) -> Pairs:
        """Names settle it for one model in two sessions, and for a quantized form whose structure bears them out."""
        networks = self.networks
        sources = [network.model.source for network in networks if isinstance(network, Compiled)]
        named = list(namesakes(networks)) if len(sources) == 2 else []
        if named and not self._resized:
            is_quantized = any(network.is_quantized for network in networks)
            if sources[A] is sources[B] or (is_quantized and follows_structure(align(networks, inputs, named))):
                return named
        may_turn = any(info.layout == "NHWC" for network in networks for info in network.inputs)
        candidates = [candidates_of(networks[side], self.feeds[0][side], may_turn) for side in (A, B)]
        self._shapes = {each.tap.value: each.plain.shape for side in (A, B) for each in candidates[side]}
        names = {value: name for name, value in reversed(list(networks[self.shown].tensors.items()))}
        names |= {taps[self.shown].value: name for name, taps in named}
        pairs = match([network.graph for network in networks], candidates, (taps for _, taps in named))
        return [(names.get(taps[self.shown].value, ""), taps) for taps in pairs]


def output_distances(setup: Setup) -> Iterator[list[Distance]]:
    """For each input, of each output. No layer is looked at."""
    alignment = align(setup.networks, setup.inputs, ())
    for feed in setup.feeds:
        first, second = (_real(alignment, side, _outputs(setup.networks, alignment, side, feed)) for side in (A, B))
        yield [Distance.between(x, y) for x, y in zip(first, second, strict=True)]


def _outputs(networks: Sequence[Network], alignment: Alignment, side: Side, feed: Feed) -> list[Array]:
    outputs = networks[side].run(feed[side])
    return [outputs[name] for name in alignment.names[side]]


def _real(alignment: Alignment, side: Side, outputs: Sequence[Array]) -> list[Array]:
    return [layer.taps[side].real(y) for layer, y in zip(alignment.outputs.values(), outputs, strict=True)]


def _without(pairs: Pairs, layers: Collection[Layer]) -> Pairs:
    dropped = {layer.taps[A].value for layer in layers}
    return [(name, taps) for name, taps in pairs if taps[A].value not in dropped]
