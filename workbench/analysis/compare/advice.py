"""Which nodes of a quantized model to keep in float: found by trying, and proved by a run of the finished model."""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from numbers import Real
from statistics import median
from time import perf_counter_ns

from workbench.analysis.compare.distance import distances, format_error
from workbench.analysis.compare.layers import Layer
from workbench.analysis.compare.pairing import Pairing
from workbench.analysis.compare.splice import splice
from workbench.analysis.compare.taps import A, B, Side
from workbench.analysis.progress import Progress, counted
from workbench.analysis.quantize.assembly import as_model
from workbench.errors import InputError
from workbench.graph.graph import Graph
from workbench.model import Model
from workbench.runtime.part import Part
from workbench.runtime.session import Session
from workbench.tensors.types import Array
from workbench.wording import brief, plural, quantity, some

TIMED_RUNS = 7
_TURN_NS = 2_000_000


@dataclass(frozen=True, repr=False)
class Advice:
    """`model` is the quantized model with `nodes` in float. Its `error` and every time were measured by running it.

    After a search, `culprit` is the layer whose return to float at least halves the error, or None if the worst one's
    does not, and `trials` counts the candidates that were run.
    """

    nodes: tuple[str, ...]
    model: Model
    error: float
    error_before: float
    run_ns: float
    quantized_ns: float
    float_ns: float
    budget: float | None = None
    culprit: str | None = None
    trials: int = 0

    @property
    def met(self) -> bool:
        """Whether the error is within the budget, if there was one."""
        return self.budget is None or self.error <= self.budget

    def lines(self) -> list[str]:
        before, after, budget = (format_error(x or 0) for x in (self.error_before, self.error, self.budget))
        if not self.nodes:
            return [
                f"The error of {after} is within the budget of {budget}." if self.budget else "No node is in float."
            ]
        lines = [f"With {some(map(brief, self.nodes))} in float, the output's error goes from {before} to {after}."]
        if not self.met:
            lines.insert(0, f"The budget of {budget} cannot be met by keeping nodes in float.")
        elif self.budget is not None:
            spread = f"No single culprit: it takes {plural(len(self.nodes), 'node')} to get within {budget}."
            lines.insert(0, spread if self.culprit is None else f"The culprit is {brief(self.culprit)!r}.")
        now, quantized, full = (quantity(ns, "ns") for ns in (self.run_ns, self.quantized_ns, self.float_ns))
        slower = " That is no faster than the float model." * (self.run_ns >= self.float_ns)
        return [*lines, f"A run takes {now}, against {quantized} before and {full} all in float.{slower}"]

    def __repr__(self) -> str:
        return "\n".join(self.lines())


class Adviser:
    """Tries the second model of a pairing with some of its layers taken from the first."""

    def __init__(self, pairing: Pairing, error: float, can_advise: bool) -> None:
        if not can_advise:
            raise InputError(
                "advice needs a float model and its quantized form: wb.compare(float_model, int8_model, x)"
            )
        self._pairing = pairing
        self._errors = {frozenset[str](): error}
        self._latest: Part | None = None

    def search(self, suspects: Sequence[Sequence[str]], budget: float, progress: Progress) -> Advice:
        """`suspects` has each layer with its readers, the most harmful first.

        Keep more and more of them until the budget is met, then give back each node that turns out not to be needed.
        """
        if not isinstance(budget, Real) or not budget > 0:
            raise InputError(f"the budget is an error as a fraction, such as 0.05 for 5%, and cannot be {budget!r}")
        order = list(dict.fromkeys(name for names in suspects for name in names))
        ticks: Iterator[int] = counted(count(), "Trying nodes in float", progress)

        def meets(names: Collection[str]) -> bool:
            next(ticks)
            return self._error(names) <= budget

        enough = 0
        while not meets(order[:enough]) and enough < len(order):
            enough = min(2 * enough or 1, len(order))
        kept = order[: bisect_left(range(enough), True, enough // 2, key=lambda size: meets(order[:size]))]
        spared = meets(kept)
        while spared:  # errors can cancel, so sparing one node may let another go
            spared = False
            for name in kept[::-1]:
                if meets(fewer := [other for other in kept if other != name]):
                    kept = fewer
                    spared = True
        halves = bool(kept) and self._error(suspects[0]) <= self._error(()) / 2
        return self.prove(kept, budget, suspects[0][0] if halves else None)

    def prove(self, names: Collection[str], budget: float | None = None, culprit: str | None = None) -> Advice:
        pairing = self._pairing
        exact = pairing.compiled(A)
        rounded = pairing.compiled(B)
        model = as_model(self._graph(names), rounded.model.source, "mixed")
        feeds = [rounded.named(feed[B]) for feed in pairing.feeds]
        with model.compile(**rounded.session.options) as session:
            error = max(distances(pairing.expected, (pairing.real(B, list(session.run(feed))) for feed in feeds)))
            times = _times(
                [(session, feeds[0]), (rounded.session, feeds[0]), (exact.session, exact.named(pairing.feeds[0][A]))]
            )
        in_order = dict.fromkeys(layer.origin()[0] for layer in pairing.alignment.layers if _is_among(layer, names))
        return Advice(tuple(in_order), model, error, self._error(()), *times, budget, culprit, len(self._errors) - 1)

    def _graph(self, names: Collection[str]) -> Graph:
        alignment = self._pairing.alignment
        sides: dict[Layer, Side] = {layer: A if _is_among(layer, names) else B for layer in alignment.layers}
        graph = splice(alignment.inputs, B, sides, alignment.outputs, B)
        return replace(graph, output_names=alignment.names[B])

    def _error(self, names: Collection[str]) -> float:
        pairing = self._pairing
        key = frozenset(names)
        if key not in self._errors:
            run = Part(pairing.compiled(B).session, self._graph(key))
            actual = (pairing.real(B, run(pairing.in_order(B, feed))) for feed in pairing.feeds)
            self._errors[key] = max(distances(pairing.expected, actual))
            self._latest = run  # its packed weights live on, for the next trial to share
        return self._errors[key]


def _is_among(layer: Layer, names: Collection[str]) -> bool:
    return any(name in names for name in layer.origin()[:1])


def _times(runs: Sequence[tuple[Session, Mapping[str, Array]]]) -> tuple[float, float, float]:
    """The median time of each of three sessions. They take turns, so that a busy moment slows all alike."""
    times: list[list[int]] = [[] for _ in runs]
    for _ in range(TIMED_RUNS):
        for (session, feed), taken in zip(runs, times, strict=True):
            taken.append(_time_of_turn(session, feed))
    first, second, third = (median(taken) for taken in times)
    return first, second, third


def _time_of_turn(session: Session, feed: Mapping[str, Array]) -> int:
    """A short run is repeated, since the threads of the session before it hold their cores a little longer."""
    end = perf_counter_ns() + _TURN_NS
    times: list[int] = []
    while not times or perf_counter_ns() < end:
        started = perf_counter_ns()
        session.run(feed)
        times.append(perf_counter_ns() - started)
    return min(times)
