"""Pair the tensors of two networks by value and by structure, where names are missing or cannot be trusted.

Up to the first difference, a tensor's partner is the one with the same numbers. After it, the numbers are only alike,
or not even that, and what makes and reads a tensor has to decide. Both kinds of evidence add up to one score for a
pair. The pairs are then chosen as a text diff chooses lines.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from workbench import ops
from workbench.analysis.compare import sketch
from workbench.analysis.compare.kinds import AFFINE, CONVERSIONS, PRODUCTS, activations, kind_of
from workbench.analysis.compare.networks import Network
from workbench.analysis.compare.sketch import Sketch
from workbench.analysis.compare.taps import A, B, Tap, Taps, clamped, tap_of
from workbench.authoring.alignment import walk
from workbench.graph.graph import Graph, Node, Value
from workbench.tensors.types import Array, is_float

REACH = 1000  # how many tensors from its own place a partner is looked for; it keeps the time linear
_SAME = 1e-4  # two tensors that are closer than this need no other evidence, whatever their structure
_ALIKE = 0.3  # and closer than this, none if their structure allows it
_LONGEST_TAIL = 6


class Traits(NamedTuple):
    """What two tensors can have in common, besides their numbers.

    Attributes:
        maker: the kind of node that makes it, looking back through scaling and rounding.
        reader: the kinds of the nodes that read it.
        tail: the kinds of the nodes that go on to scale and shift it, and which an exporter may fold into its maker.
    """

    maker: Hashable
    reader: Hashable
    tail: Hashable
    module: Hashable


_WORTH = np.array(Traits(maker=1.0, reader=0.6, tail=0.2, module=0.5))  # where ten times closer numbers are worth 1
_WORTH_OF_NAME = 1.0
_WORTH_OF_WEIGHTS = 2.0
_CLEAR_LEAD = 1.0


@dataclass(frozen=True)
class Candidate:
    """A tensor that may have a partner. `weights` is the norm of its maker's, which no change of layout alters."""

    tap: Tap
    traits: Traits
    weights: float
    plain: Sketch
    turned: Sketch | None


def candidates_of(network: Network, arrays: Sequence[Array], may_turn: bool) -> list[Candidate]:
    """The network's inner tensors for one input, in an order that the wiring alone decides."""
    graph = network.graph
    data = activations(graph)
    named = set(network.tensors.values())
    found = (tap_of(graph, y) for y in _in_wiring_order(graph) if y in data and y in named)
    taps = {tap.value: tap for tap in found if tap and tap.value.producer and network.can_give(tap.value)}
    makers = _makers(graph, data, named)
    candidates = {}
    for value, stored in network.survey(arrays, list(taps)):
        real = taps[value].real(stored)
        maker = makers[value]
        readers = frozenset(_reader_kinds(graph, value, data))
        traits = Traits(kind_of(maker), readers, _tail(graph, value, data), network.module_of(maker).path)
        turned = Sketch.of(real.transpose(ops.TO_CHANNELS_LAST.perm)) if may_turn and real.ndim == 4 else None
        candidates[value] = Candidate(taps[value], traits, weight_norm(maker, data), Sketch.of(real), turned)
    return [candidates[value] for value in taps if value in candidates]


def match(
    graphs: Sequence[Graph], candidates: Sequence[Sequence[Candidate]], namesakes: Iterable[Taps]
) -> Iterator[Taps]:
    """The pairs. The outputs are left out, since they are paired already."""
    first, second = ([x for x in candidates[side] if x.tap.value not in graphs[side].output_set] for side in (A, B))
    if not first or not second:
        return
    scorer = _Scorer(first, second, {taps[A].value: taps[B].value for taps in namesakes})
    pairs = _in_order(scorer)
    for i, j in (pairs | _moved(scorer, pairs)).items():
        _, turns = scorer.distances(i, slice(j, j + 1))
        ours = replace(first[i].tap, turned=bool(turns[0] == 1))
        theirs = replace(second[j].tap, turned=bool(turns[0] == 2))
        yield clamped(graphs, ours, theirs)


def weight_norm(node: Node, data: set[Value]) -> float:
    """Of the node's largest weight, or NaN if it has none."""
    weights = [x for x in node.inputs if x not in data and x.constant is not None and is_float(x.dtype)]
    largest = max(weights, key=lambda x: x.type.size, default=None)
    if largest is None or largest.data is None:
        return np.nan
    return float(np.linalg.norm(largest.data.astype(np.float64)))


class _Scorer:
    """Scores one tensor of the first network against a run of the second's."""

    def __init__(self, first: Sequence[Candidate], second: Sequence[Candidate], names: Mapping[Value, Value]) -> None:
        self.first = first
        self.second = second
        self._codes: dict[Hashable, int] = {}
        places = {candidate.tap.value: j for j, candidate in enumerate(second)}
        self._namesakes = {value: places[other] for value, other in names.items() if other in places}
        self._traits = np.array([[*map(self._code, candidate.traits)] for candidate in second])
        self._weights = np.array([candidate.weights for candidate in second])
        self._is_product = np.array([candidate.traits.maker in PRODUCTS for candidate in second])
        self._plain = self._stacked([candidate.plain for candidate in second])
        self._turned = self._stacked([candidate.turned for candidate in second])
        # The best score of each tensor with one whose numbers are alike.
        self._best_of_first = np.zeros(len(first))
        self._best_of_second = np.zeros(len(second))
        for i in range(len(first)):
            scores, is_alike = self._evidence(i)
            best = self._best_of_second[self.window(i)]
            np.maximum(best, scores * is_alike, out=best)
            self._best_of_first[i] = (scores * is_alike).max()

    def window(self, i: int) -> slice:
        centre = i * len(self.second) // len(self.first)
        return slice(max(centre - REACH, 0), min(centre + REACH, len(self.second)))

    def distances(self, i: int, window: slice) -> tuple[Array, Array]:
        """Infinite where the shapes differ. Also which was turned to channels last: 0 for neither, or 1 or 2."""
        ours = self.first[i]
        ways = [(ours.plain, self._plain), (ours.turned, self._plain), (ours.plain, self._turned)]
        distances = np.full((len(ways), window.stop - window.start), np.inf)
        for row, (own, (shapes, sums, squares)) in zip(distances, ways, strict=True):
            if own is not None and (fits := shapes[window] == self._code(own.shape)).any():
                apart = squares[window] + own.sums @ own.sums - 2 * (sums[window] @ own.sums)
                row[fits] = np.sqrt(apart[fits].clip(0)) / max(own.norm, 1e-30)
        return distances.min(0), distances.argmin(0)

    def scores(self, i: int) -> Array:
        """For each tensor of the window; zero for one that cannot be the partner.

        Structure alone cannot tell parallel branches apart, so it yields to a clearly better partner anywhere.
        """
        scores, is_alike = self._evidence(i)
        rivals = np.maximum(self._best_of_second[self.window(i)], self._best_of_first[i])
        return np.asarray(scores * (is_alike | (scores > rivals - _CLEAR_LEAD)))

    def _evidence(self, i: int) -> tuple[Array, Array]:
        """The score of each pair by itself, and whether its numbers are alike."""
        ours = self.first[i]
        window = self.window(i)
        distances, _ = self.distances(i, window)
        closeness = -np.log10(distances.clip(1e-7, 1))
        shared = self._traits[window] == [*map(self._code, ours.traits)]
        same = Traits(*shared.T)
        is_namesake = np.arange(window.start, window.stop) == self._namesakes.get(ours.tap.value)
        same_weights = np.abs(self._weights[window] - ours.weights) < 1e-5 * ours.weights
        structure = shared @ _WORTH + _WORTH_OF_NAME * is_namesake + _WORTH_OF_WEIGHTS * same_weights
        # A convolution's result before its BatchNorm is not that of one into which the BatchNorm was folded.
        may_be_folded = ~np.asarray(same.tail) & self._is_product[window] & (ours.traits.maker in PRODUCTS)
        has_evidence = is_namesake | same.maker | same.reader | (distances < _ALIKE)
        allowed = np.isfinite(distances) & np.where(may_be_folded, distances < _SAME, has_evidence)
        return allowed * (closeness + structure * ~may_be_folded), distances < _ALIKE

    def _code(self, trait: Hashable) -> int:
        return self._codes.setdefault(trait, len(self._codes))

    def _stacked(self, sketches: Sequence[Sketch | None]) -> tuple[Array, Array, Array]:
        """The codes of their shapes, their sums, and the squared lengths of those."""
        shapes = np.array([self._code(each and each.shape) for each in sketches])
        sums = np.array([each.sums if each else np.zeros(sketch.SIZE) for each in sketches])
        return shapes, sums, np.square(sums).sum(1)


def _in_order(scorer: _Scorer) -> dict[int, int]:
    """The pairs, none crossing another, whose scores add up to most."""
    best = np.zeros(len(scorer.second) + 1)  # of the rows so far, with each prefix of the columns
    choices = []
    for i in range(len(scorer.first)):
        window = scorer.window(i)
        totals = best[window.start : window.stop + 1]
        np.maximum.accumulate(totals, out=totals)  # for the columns that have just come into the window
        with_pair = totals[:-1] + scorer.scores(i)
        here = np.maximum(with_pair, totals[1:])
        takes_pair = with_pair > totals[1:]
        totals[1:] = np.maximum.accumulate(here)
        choices.append((window, takes_pair, totals[1:] > here))
    pairs = {}
    j = len(scorer.second) - 1
    for i, (window, takes_pair, skips_column) in reversed(list(enumerate(choices))):
        j = min(j, window.stop - 1)
        while j >= window.start and skips_column[j - window.start]:
            j -= 1
        if j >= window.start and takes_pair[j - window.start]:
            pairs[i] = j
            j -= 1
    return pairs


def _moved(scorer: _Scorer, pairs: Mapping[int, int]) -> dict[int, int]:
    """Pairs among the rest, for branches that the two networks have in different orders."""
    free = np.ones(len(scorer.second), bool)
    free[list(pairs.values())] = False
    offers = []
    for i in range(len(scorer.first)):
        if i not in pairs:
            window = scorer.window(i)
            distances, _ = scorer.distances(i, window)
            scores = scorer.scores(i) * (free[window] & (distances < _ALIKE))
            if scores.any():
                offers.append((scores.max(), i, window.start + int(scores.argmax())))
    takers = {j: i for _, i, j in sorted(offers)}  # the best offer comes last
    return {i: j for j, i in takers.items()}


def _in_wiring_order(graph: Graph) -> list[Value]:
    """Each piece of a split comes just before its first reader, as it would if a slice of its own made it."""
    values: list[Value] = []
    for node in walk(graph.outputs):
        values += [x for x in node.inputs if x.producer is not None and len(x.producer.outputs) > 1]
        values += node.outputs if len(node.outputs) == 1 else ()
    return list(dict.fromkeys(values))


def _makers(graph: Graph, data: set[Value], named: set[Value]) -> dict[Value, Node]:
    """The node that does the main work for each value: the convolution, for the result of its BatchNorm."""
    makers: dict[Value, Node] = {}
    for node in graph.nodes:
        inputs = [x for x in node.inputs if x in data]
        maker = node
        if len(inputs) == 1:
            is_part_of_source_node = node.op.rearranges and inputs[0] not in named
            if is_part_of_source_node or kind_of(node) in AFFINE | CONVERSIONS:
                maker = makers.get(inputs[0], node)
        makers.update(dict.fromkeys(node.outputs, maker))
    return makers


def _readers(graph: Graph, value: Value, data: set[Value]) -> list[Node]:
    """Those that read its numbers, and not only its shape."""
    return [node for node in graph.readers[value] if node.output in data]


def _reader_kinds(graph: Graph, value: Value, data: set[Value]) -> Iterator[str]:
    for node in _readers(graph, value, data):
        if isinstance(node.op, ops.Quantize | ops.Dequantize):
            yield from _reader_kinds(graph, node.output, data)
        else:
            yield kind_of(node)


def _tail(graph: Graph, value: Value, data: set[Value]) -> tuple[str, ...]:
    kinds: list[str] = []
    while len(kinds) < _LONGEST_TAIL and len(readers := _readers(graph, value, data)) == 1:
        (reader,) = readers
        if value in graph.output_set or kind_of(reader) not in AFFINE or sum(x in data for x in reader.inputs) > 1:
            break
        kinds.append(kind_of(reader))
        value = reader.output
    return tuple(kinds)
