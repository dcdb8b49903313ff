"""How far each layer alone moves the outputs.

A *trial* finishes a run with some layers exchanged for the other network's. One for each layer would take time that
grows with the square of the depth, so their number is bounded. In a deep model, groups of layers are tried first, and
then the layers that look worst, singly. The others get a share of what is left of their group's effect.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from workbench.analysis.compare.distance import Distance
from workbench.analysis.compare.layers import Layer
from workbench.analysis.compare.replay import Feed, Held, Replay
from workbench.analysis.compare.taps import A, B
from workbench.analysis.compare.tolerance import FLOOR
from workbench.analysis.progress import Progress, counted
from workbench.runtime.part import Part
from workbench.tensors.types import Array

MOST_TRIALS = 64  # of the layers that add more than float32's rounding
MOST_INPUTS = 8
_GROUPS = 16
_ROUNDS = 2  # what the first finds changes the estimates that the second goes by
_FAINT_TRIALS = 4  # of the layers that add only rounding
_SEGMENTS = 16  # the rest of a run is done in pieces that are planned once, and in which layers may fuse

Group = tuple[Layer, ...]


class Effect(NamedTuple):
    size: float
    is_estimate: bool = False


def measure_effects(
    replay: Replay, feeds: Sequence[Feed], noises: Sequence[float], progress: Progress
) -> dict[Layer, Effect]:
    """`noises` says how much of the output's error comes from each of `feeds`.

    There are no effects where only a quantized run could be finished, since its own rounding would swamp them.
    """
    if not replay.networks[replay.leader].is_replayable and replay.networks[replay.follower].is_quantized:
        return {}
    layers = replay.alignment.layers
    added = {layer: float(replay.tallies[layer].added) for layer in layers}
    strong = [layer for layer in layers if added[layer] > FLOOR or replay.tallies[layer].blame]
    faint = [layer for layer in layers if 0 < added[layer] <= FLOOR and not replay.tallies[layer].blame]
    is_deep = len(strong) > MOST_TRIALS
    groups = [*_split(strong, _GROUPS if is_deep else MOST_TRIALS), *_split(faint, _FAINT_TRIALS)]
    sample = [(feeds[index], weight) for index, weight in _sample(noises).items()]
    total = (len(groups) + (MOST_TRIALS - _GROUPS) * is_deep) * len(sample)
    ticks = counted(range(total), "Measuring effects", progress)
    next(ticks, None)
    trials = _Trials(replay, sample, lambda: next(ticks, None))
    measured = trials.run(groups)
    for _ in range(_ROUNDS if is_deep else 0):
        known = _shared_out(groups, measured, added)
        untried = sorted((x for x in strong if known[x].is_estimate), key=lambda x: -known[x].size)
        measured |= trials.run([(layer,) for layer in untried[: (MOST_TRIALS - _GROUPS) // _ROUNDS]])
    return dict.fromkeys(layers, Effect(0.0)) | _shared_out(groups, measured, added)


def _sample(noises: Sequence[float]) -> dict[int, float]:
    """The indices of the inputs to try, each with the number of inputs that it stands for.

    After a softmax, nearly all the error comes from the few inputs on which the model is in doubt, and an even sample
    would miss those. So the worst inputs are half of the sample. The other half stands for all the rest.
    """
    if len(noises) <= MOST_INPUTS:
        return dict.fromkeys(range(len(noises)), 1.0)
    half = MOST_INPUTS // 2
    order = sorted(range(len(noises)), key=lambda index: -noises[index])
    sample = dict.fromkeys(order[:half], 1.0)
    for part in np.array_split(order[half:], half):
        sample[int(part[len(part) // 2])] = float(len(part))
    return sample


def _split(layers: Sequence[Layer], most: int) -> list[Group]:
    """Runs of neighbours, as even as can be."""
    count = min(most, len(layers))
    return [tuple(layers[len(layers) * at // count : len(layers) * (at + 1) // count]) for at in range(count)]


def _shared_out(
    groups: Sequence[Group], measured: Mapping[Group, float], added: Mapping[Layer, float]
) -> dict[Layer, Effect]:
    """Independent errors add up by their squares."""
    found: dict[Layer, Effect] = {}
    for group in groups:
        tried = {layer: measured[layer,] for layer in group if (layer,) in measured}
        found |= {layer: Effect(size) for layer, size in tried.items()}
        weights = {layer: min(added[layer], 1e6) for layer in group if layer not in tried}
        explained = math.hypot(*tried.values())
        left = math.sqrt(measured[group] ** 2 - explained**2) if measured[group] > explained else 0.0
        gain = left / (math.hypot(*weights.values()) or 1)
        # Errors of neighbours also add up or cancel, which can leave far more than the rest could have caused.
        if gains := [size / added[layer] for layer, size in tried.items() if math.isfinite(size / added[layer])]:
            gain = min(gain, max(gains))
        found |= {layer: Effect(gain * weight, is_estimate=True) for layer, weight in weights.items()}
    return found


class _Trials:
    """The run that is finished is the first network's, or the follower's if the leader's layers cannot run singly."""

    def __init__(self, replay: Replay, sample: Sequence[tuple[Feed, float]], tick: Callable[[], object]) -> None:
        self._replay = replay
        self._sample = sample
        self._tick = tick
        self._layers = layers = replay.alignment.layers
        self._outputs = list(replay.alignment.outputs.values())
        self._places = {layer: at for at, layer in enumerate(layers)}
        self._is_recorded = not replay.networks[replay.leader].is_replayable
        self._side = replay.follower if self._is_recorded else A
        self._length = max(math.ceil(len(layers) / _SEGMENTS), 4)
        self._last_read = {x: at for at, layer in enumerate(layers) for x in layer.reads}
        self._last_read |= dict.fromkeys(self._outputs, len(layers))
        self._segments: dict[int, tuple[list[Layer], Part, list[Layer]]] = {}

    def run(self, groups: Collection[Group]) -> dict[Group, float]:
        """For each group, the error of the worst output."""
        if not groups:
            return {}
        side = self._side
        starting = {self._places[group[0]]: group for group in groups}
        totals = {group: [Distance() for _ in self._outputs] for group in groups}
        for feed, weight in self._sample:
            whole = self._replay.start(feed)
            held = list(whole)
            held[side] = {x: whole[side][x] for x in self._replay.alignment.inputs}
            expected = self._finish(0, held, (), whole)
            for at, layer in enumerate(self._layers[: max(starting) + 1]):
                if group := starting.get(at):
                    actual = self._finish(at, held, group, whole)
                    for index, total in enumerate(totals[group]):
                        if not actual:
                            total.noise = math.inf
                        elif side == A:
                            totals[group][index] = total + Distance.between(expected[index], actual[index]) * weight
                        else:  # it is the trial that has the first network's layers
                            totals[group][index] = total + Distance.between(actual[index], expected[index]) * weight
                    self._tick()
                held[side][layer] = self._replay.run(layer, side, side, held)
                self._replay.drop_spent(at, held[side])
        return {group: max(map(float, each)) for group, each in totals.items()}

    def _finish(self, start: int, given: Sequence[Held], group: Group, whole: Sequence[Held]) -> list[Array]:
        """The outputs; or none, if a layer of the group gives a tensor of another size."""
        side = self._side
        held = [dict(tensors) if at == side else tensors for at, tensors in enumerate(given)]
        exchanged = set(group)
        last = self._places[group[-1]] if group else -1
        at = start
        while at < len(self._layers):
            if at > last and at % self._length == 0:
                reads, part, results = self._segment(at)
                held[side] |= dict(zip(results, part([held[side][x] for x in reads]), strict=True))
                at = min(at + self._length, len(self._layers))
                held[side] = {x: y for x, y in held[side].items() if self._last_read.get(x, -1) >= at}
                continue
            layer = self._layers[at]
            result = self._replay.run(layer, side, side, held)
            if layer in exchanged:
                changed = self._exchanged(layer, result, held, whole)
                if changed is None:
                    return []
                result = changed
            held[side][layer] = result
            self._replay.drop_spent(at, held[side])
            at += 1
        return [layer.taps[side].real(held[side][layer]) for layer in self._outputs]

    def _exchanged(self, layer: Layer, own: Array, held: Sequence[Held], whole: Sequence[Held]) -> Array | None:
        """The other network's result. A recorded one is known for one input only, so its difference there is added."""
        tap = layer.taps[self._side]
        real = tap.real(own)
        if not self._is_recorded:
            theirs = layer.taps[B].real(self._replay.run(layer, B, A, held))
            return tap.stored(theirs) if theirs.shape == real.shape else None
        if not all(x in whole[self._replay.leader] for x in (layer, *layer.reads)):
            return own
        results = self._replay.on_same_inputs(layer, whole)
        if not results[A].shape == results[B].shape == real.shape:
            return None
        led = results[self._replay.leader]
        with np.errstate(invalid="ignore"):
            moved = np.where(led == results[self._side], real, led + (real.astype(np.float64) - results[self._side]))
        return tap.stored(moved)

    def _segment(self, start: int) -> tuple[list[Layer], Part, list[Layer]]:
        """What it reads, the part that runs it, and what later layers need of it."""
        if start not in self._segments:
            end = min(start + self._length, len(self._layers))
            layers = self._layers[start:end]
            reads = list(dict.fromkeys(x for layer in layers for x in layer.reads if self._places.get(x, -1) < start))
            results = [layer for layer in layers if self._last_read.get(layer, -1) >= end]
            self._segments[start] = reads, self._replay.session_part(self._side, reads, layers, results), results
        return self._segments[start]
