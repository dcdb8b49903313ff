"""Two sessions and the inputs that they are compared on: what is measured by running layers of either."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from workbench.analysis.compare.distance import Distance, distances
from workbench.analysis.compare.layers import A, B, Layer, Side, align
from workbench.analysis.compare.splice import splice
from workbench.analysis.histogram import Histogram
from workbench.analysis.progress import Progress, counted
from workbench.errors import InputError
from workbench.model import Model
from workbench.runtime.feeds import arrays_of
from workbench.runtime.part import Part
from workbench.runtime.session import Session
from workbench.tensors.types import Array

Held = dict[Layer, Array]  # the tensors of one model for one input that later layers still need


@dataclass
class Tally:
    """What is kept of a layer's tensors. `rounding` is the cost of storing the first's result as the second does."""

    added: Distance = field(default_factory=Distance)
    built_up: Distance = field(default_factory=Distance)
    rounding: Distance = field(default_factory=Distance)
    effect: float | None = None
    values: tuple[Histogram, Histogram] = (Histogram(), Histogram())
    clipped: int = 0


class Pairing:
    """`feeds` holds each input as either model takes it, and `expected` the first model's outputs for it."""

    def __init__(self, a: Model | Session, b: Model | Session, x: Any) -> None:
        for each in (a, b):
            if not isinstance(each, Model | Session):
                raise InputError(f"wb.compare needs two models or sessions, not a {type(each).__name__}; see wb.load")
        self.models = [each if isinstance(each, Model) else Model(each.source) for each in (a, b)]
        self.sessions = [each.compile() if isinstance(each, Model) else each for each in (a, b)]
        names = self.sessions[A].graph.output_names, self.sessions[B].graph.output_names
        self.alignment = align(self.models[A], self.models[B], names)
        for layer in (*self.alignment.inputs, *self.alignment.outputs.values()):
            if any(tap.value.dtype.hasobject for tap in layer.taps):
                raise InputError(f"{layer.tensor!r} is not a tensor of numbers, so the models cannot be compared")
        several = isinstance(x, Iterator) or (isinstance(x, list | tuple) and all(map(_is_feed, x)))
        self.feeds = [self._both(arrays_of(each, self.models[A].graph.inputs)) for each in (x if several else [x])]
        if not self.feeds:
            raise InputError("there are no inputs to compare the models on")
        self.expected = [self.real(A, self._run(A, feed)) for feed in self.feeds]

    def output_errors(self) -> dict[str, float]:
        """From whole runs of both sessions."""
        actual = (self.real(B, self._run(B, feed)) for feed in self.feeds)
        return dict(zip(self.alignment.outputs, distances(self.expected, actual), strict=True))

    def named(self, side: Side, feed: Sequence[Held]) -> dict[str, Array]:
        return {layer.taps[side].value.name: array for layer, array in feed[side].items()}

    def real(self, side: Side, outputs: Sequence[Array]) -> list[Array]:
        return [layer.taps[side].real(y) for layer, y in zip(self.alignment.outputs.values(), outputs, strict=True)]

    def walk(self, effects: bool, progress: Progress) -> Iterator[tuple[Layer, Tally]]:
        """Run both models a layer at a time, letting each tensor go when its last reader has run."""
        layers = self.alignment.layers
        outputs = set(self.alignment.outputs.values())
        last_read = {earlier: at for at, layer in enumerate(layers) for earlier in layer.reads}
        held = [(dict(first), dict(second)) for first, second in self.feeds]
        for at, layer in enumerate(counted(layers, "Comparing", progress)):
            tally, alone = self._step(layer, held)
            for tensors in (each for both in held for each in both):
                for old in [old for old in tensors if last_read.get(old, -1) <= at and old not in outputs]:
                    del tensors[old]
            if effects:
                tally.effect = self._effect(at, [first for first, _ in held], alone) if tally.added.noise else 0.0
            yield layer, tally

    def _step(self, layer: Layer, held: Sequence[tuple[Held, Held]]) -> tuple[Tally, list[Array]]:
        """Adds the layer's tensors to `held`. Also gives what the second model's layer makes of the first's tensors."""

        def part(reads: Side, side: Side) -> Part:
            graph = splice(layer.reads, reads, {layer: side}, {layer.tensor: layer}, side, exact=True)
            return Part(self.sessions[side], graph)

        parts = (part(A, A), part(B, B), part(A, B))
        (ours, theirs) = layer.taps
        tally = Tally()
        alone = []
        for first, second in held:
            stored = [
                run([side[x] for x in layer.reads])[0] for run, side in zip(parts, (first, second, first), strict=True)
            ]
            first[layer], second[layer] = stored[:2]
            expected = ours.real(stored[0])
            actual = theirs.real(stored[1])
            local = theirs.real(stored[2])
            rounded = expected if ours.form == theirs.form else theirs.real(theirs.stored(expected))
            tally.built_up.add(expected, actual)
            tally.added.add(rounded if layer.inherits_rounding else expected, local)
            tally.rounding.add(expected, rounded)
            tally.values = tally.values[A] + Histogram.of(expected), tally.values[B] + Histogram.of(actual)
            if theirs.quant and theirs.limits:
                (low, high) = theirs.limits
                slack = max(theirs.quant.scale) / 2
                tally.clipped += int(np.count_nonzero((expected < low - slack) | (expected > high + slack)))
            alone.append(stored[2] if ours.form == theirs.form else ours.stored(local))
        return tally, alone

    def _effect(self, at: int, held: Sequence[Held], alone: Sequence[Array]) -> float:
        """Finish the first model's run twice: from this layer's own result, and from the second model's."""
        layer = self.alignment.layers[at]
        later = self.alignment.layers[at + 1 :]
        if any(layer in first and first[layer].shape != y.shape for first, y in zip(held, alone, strict=True)):
            return np.inf
        finish = Part(self.sessions[A], splice(held[0], A, dict.fromkeys(later, A), self.alignment.outputs, A))
        expected = (self.real(A, finish([*first.values()])) for first in held)
        changed = ({**first, layer: y} if layer in first else first for first, y in zip(held, alone, strict=True))
        return max(distances(expected, (self.real(A, finish([*each.values()])) for each in changed)))

    def _both(self, arrays: Sequence[Array]) -> tuple[Held, Held]:
        first = dict(zip(self.alignment.inputs, arrays, strict=True))
        second = {
            x: array if x.taps[A].form == x.taps[B].form else x.taps[B].stored(x.taps[A].real(array))
            for x, array in first.items()
        }
        return first, second

    def _run(self, side: Side, feed: Sequence[Held]) -> list[Array]:
        """The outputs, in the order of the alignment's."""
        outputs = self.sessions[side].run(self.named(side, feed))
        return [outputs[name] for name in self.alignment.names[side]]


def _is_feed(item: object) -> bool:
    return isinstance(item, np.ndarray | Mapping)
