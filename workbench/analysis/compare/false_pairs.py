"""Find tensors that were paired though they mean different things, as where a scale was moved to a later layer.

A layer that really differs leaves its readers blameless, since they are run on the other network's tensors. A false
pair spoils its readers too.
"""

from workbench.analysis.compare.kinds import MOVES, SELECTIONS, kind_of
from workbench.analysis.compare.layers import Layer
from workbench.analysis.compare.replay import Replay
from workbench.analysis.compare.tolerance import FLOOR
from workbench.tensors.types import is_float

# Every integer layer adds some error, and a gate that saturates can hide all that came before. That shows nothing.
_BEYOND_INTEGERS = 0.25


def false_pairs(replay: Replay, may_part_inputs: bool) -> set[Layer]:
    """Those after which the networks agree far better than at them.

    Either a reader does far worse on the other network's tensors than on its own, or none shows any of the difference.
    """
    built_up = {layer: float(tally.built_up) for layer, tally in replay.tallies.items()}
    readers = _readers(replay)
    may_go = {layer for layer in readers if not layer.apart and (may_part_inputs or any(layer.nodes))}
    is_quantized = any(network.is_quantized for network in replay.networks)
    false = set()
    for layer, tally in replay.tallies.items():
        added = float(tally.added)
        if tally.blame and added > max(3 * built_up[layer], _BEYOND_INTEGERS * is_quantized):
            least = max(2 * built_up[layer], min(added, 1) / 4)
            suspects = [x for x in layer.reads if x in may_go and built_up[x] > 2 * built_up[layer]]
            waiting = sorted(suspects, key=built_up.__getitem__)[-1:] + [x for x in suspects if built_up[x] > least]
            while waiting:
                if (suspect := waiting.pop()) not in false:
                    false.add(suspect)
                    waiting += [x for x in suspect.reads if x in may_go and built_up[x] > least]
    for layer in () if is_quantized else may_go:
        before = max((built_up[x] for x in layer.reads if not x.apart), default=0)
        after = max(built_up[x] for x in readers[layer])
        if after <= max(2 * before, FLOOR) and built_up[layer] > 100 * max(after, FLOOR):
            false.add(layer)
    return false


def doubtful_pairs(replay: Replay) -> set[Layer]:
    """Those that differ, as all their readers do, with any between that only move or scale numbers.

    After a large difference, only a run without them can tell.
    """
    if any(network.is_quantized for network in replay.networks):
        return set()
    differing = {layer for layer, tally in replay.tallies.items() if tally.blame}
    readers = _readers(replay)
    spoiling = set()
    for layer in reversed(replay.alignment.layers):
        if layer in readers and all(x in differing or (x in spoiling and _only_moves(x)) for x in readers[layer]):
            spoiling.add(layer)
    doubtful: set[Layer] = set()
    for layer in replay.alignment.layers:
        if layer in spoiling and (layer in differing or (_only_moves(layer) and not doubtful.isdisjoint(layer.reads))):
            doubtful.add(layer)
    return doubtful


def _only_moves(layer: Layer) -> bool:
    nodes = (node for each in layer.nodes for node in each if is_float(node.output.dtype))
    return all(kind_of(node) in MOVES | SELECTIONS | {"mul", "div"} for node in nodes)


def _readers(replay: Replay) -> dict[Layer, list[Layer]]:
    """Of each layer that has any, and is no output."""
    outputs = set(replay.alignment.outputs.values())
    readers: dict[Layer, list[Layer]] = {}
    for layer in replay.alignment.layers:
        for earlier in layer.reads:
            if earlier not in outputs:
                readers.setdefault(earlier, []).append(layer)
    return readers
