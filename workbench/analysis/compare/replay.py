"""Run two networks a layer at a time, and measure each layer's errors."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from workbench.analysis.compare.blame import Blame, blame
from workbench.analysis.compare.distance import Distance
from workbench.analysis.compare.layers import Alignment, Layer
from workbench.analysis.compare.networks import Compiled, Network
from workbench.analysis.compare.splice import splice
from workbench.analysis.compare.taps import A, B, Side, other_than
from workbench.analysis.compare.tolerance import Tolerance
from workbench.analysis.histogram import Histogram
from workbench.analysis.progress import Progress, counted
from workbench.graph.graph import Value
from workbench.runtime.part import Part
from workbench.tensors.types import Array

Held = dict[Layer, Array]  # tensors of one network for one input, as that network stores them
Feed = Sequence[Sequence[Array]]  # one input, as each network takes it


@dataclass
class Tally:
    """What is kept of a layer's tensors. `rounding` is the cost of storing the first's result as the second does.

    A layer has `blame` if it differs by more than floating-point rounding, on any input.
    """

    added: Distance = field(default_factory=Distance)
    built_up: Distance = field(default_factory=Distance)
    rounding: Distance = field(default_factory=Distance)
    values: tuple[Histogram, Histogram] = (Histogram(), Histogram())
    clipped: int = 0
    blame: Blame | None = None

    def add_results(self, layer: Layer, expected: Array, actual: Array) -> None:
        """The layer's tensor in each network's own run."""
        self.built_up.add(expected, actual)
        self.values = self.values[A] + Histogram.of(expected), self.values[B] + Histogram.of(actual)
        theirs = layer.taps[B]
        if theirs.quant and theirs.limits:
            (low, high) = theirs.limits
            slack = max(theirs.quant.scale) / 2
            self.clipped += int(np.count_nonzero((expected < low - slack) | (expected > high + slack)))


class Replay:
    """To see a layer's own error, the `follower`'s layer is run on the `leader`'s tensors.

    The first network leads, unless only the second's tensors can be had from whole runs alone. If that is so of both,
    this package's own runtime stands in for the first as the follower. `shapes` has those of the first input's tensors.
    """

    def __init__(
        self, networks: Sequence[Network], alignment: Alignment, shapes: Mapping[Value, tuple[int, ...]]
    ) -> None:
        self.networks = networks
        self.alignment = alignment
        self.leader: Side = A if networks[B].is_replayable else B
        self.follower = other_than(self.leader)
        if not isinstance(networks[self.follower], Compiled):
            self.leader, self.follower = self.follower, self.leader
        self.tolerance = Tolerance(networks)
        self.tallies = {layer: Tally() for layer in (*alignment.inputs, *alignment.layers)}
        self._shapes = shapes
        self._parts: dict[tuple[Layer, Side, Side], Part] = {}
        self._outputs = set(alignment.outputs.values())
        self._last_read = {x: at for at, layer in enumerate(alignment.layers) for x in layer.reads}

    def measure(self, feed: Feed, progress: Progress = False) -> None:
        """Add one input to the tallies."""
        held = self.start(feed)
        for layer in self.alignment.inputs:
            expected, actual = (layer.taps[side].real(held[side][layer]) for side in (A, B))
            self.tallies[layer].add_results(layer, expected, actual)
        for at, layer in enumerate(counted(self.alignment.layers, "Comparing", progress)):
            for side in (A, B):
                self.advance(layer, side, held)
            self._tally(layer, held)
            for tensors in held:
                self.drop_spent(at, tensors)

    def start(self, feed: Feed) -> list[Held]:
        """Each network's inputs, and all the tensors of one that is recorded."""
        held = []
        for side in (A, B):
            network = self.networks[side]
            found = dict(zip(network.graph.inputs, feed[side], strict=True))
            if not network.is_replayable:
                found |= network.record(feed[side], {x.taps[side].value for x in self.alignment.layers} - {*found})
            held.append({x: found[x.taps[side].value] for x in self.tallies if x.taps[side].value in found})
        return held

    def advance(self, layer: Layer, side: Side, held: Sequence[Held]) -> None:
        """Add the layer's tensor to one side's. A module that took another path for this input may have none of it."""
        if self.networks[side].is_replayable:
            held[side][layer] = self.run(layer, side, side, held)
        elif layer not in held[side]:
            result = layer.taps[self.follower].real(self.run(layer, self.follower, side, held))
            held[side][layer] = layer.taps[side].stored(result)

    def drop_spent(self, at: int, tensors: Held) -> None:
        """Let go of what no layer after this one reads."""
        layer = self.alignment.layers[at]
        for old in (layer, *layer.reads):
            if self._last_read.get(old, -1) <= at and old not in self._outputs:
                tensors.pop(old, None)

    def run(self, layer: Layer, side: Side, given: Side, held: Sequence[Held]) -> Array:
        """One side's layer, on the tensors of the `given` side."""
        return self._runner(layer, side, given)(self._inputs(layer, side, given, held))

    def session_part(
        self, side: Side, given: Sequence[Layer], layers: Sequence[Layer], results: Sequence[Layer]
    ) -> Part:
        """Several of one side's layers, to be run together."""
        named = {str(at): layer for at, layer in enumerate(results)}
        return Part(self._compiled(side).own_session, splice(given, side, dict.fromkeys(layers, side), named, side))

    def on_same_inputs(self, layer: Layer, held: Sequence[Held]) -> tuple[Array, Array]:
        """The real numbers that each network's layer makes of the leader's tensors."""
        follower = self.follower
        tap = layer.taps[follower]
        led = layer.taps[self.leader].real(held[self.leader][layer])
        followed = tap.real(self.run(layer, follower, self.leader, held))
        if not self.networks[follower].is_replayable:  # allow for how far the stand-in is from what it stands in for
            own = tap.real(held[follower][layer])
            replayed = tap.real(self.run(layer, follower, follower, held))
            if own.shape == replayed.shape == followed.shape and own.dtype.kind == "f":
                followed = followed + np.nan_to_num(own - replayed, posinf=0, neginf=0)
        return (led, followed) if self.leader == A else (followed, led)

    def forget_plans(self) -> None:
        self._parts.clear()

    def _tally(self, layer: Layer, held: Sequence[Held]) -> None:
        tally = self.tallies[layer]
        ours, theirs = layer.taps
        tally.add_results(layer, ours.real(held[A][layer]), theirs.real(held[B][layer]))
        expected, actual = self.on_same_inputs(layer, held)
        rounded = expected if ours.form == theirs.form else theirs.real(theirs.stored(expected))
        tally.rounding.add(expected, rounded)
        here = Distance.between(rounded if layer.inherits_rounding and self.leader == A else expected, actual)
        tally.added = tally.added + here
        if tally.blame is None and self._differs(layer, float(here), held):
            tally.blame = blame(self.networks, layer, expected, actual, self._shapes)

    def _differs(self, layer: Layer, error: float, held: Sequence[Held]) -> bool:
        is_float = not self.networks[self.follower].is_quantized
        run = self._runner(layer, self.follower, self.leader) if is_float else None
        return self.tolerance.is_exceeded(layer, error, run, self._inputs(layer, self.follower, self.leader, held))

    def _inputs(self, layer: Layer, side: Side, given: Side, held: Sequence[Held]) -> list[Array]:
        return [held[side if x.apart else given][x] for x in layer.reads]

    def _runner(self, layer: Layer, side: Side, given: Side) -> Callable[[Sequence[Array]], Array]:
        if all(x.taps[A].form == x.taps[B].form for x in layer.reads):
            given = side  # so that one plan serves for both
        if (key := (layer, side, given)) not in self._parts:
            graph = splice(layer.reads, given, {layer: side}, {layer.tensor: layer}, side, exact=True)
            self._parts[key] = Part(self._compiled(side).own_session, graph)
        return lambda arrays: self._parts[key](arrays)[0]

    def _compiled(self, side: Side) -> Compiled:
        network = self.networks[side]
        assert isinstance(network, Compiled)
        return network
