"""Hold a model to limits against a baseline, and name the layer that is to blame for each one that it breaks."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from workbench.analysis.benchmark.race import race
from workbench.analysis.compare.comparison import Comparison, compare
from workbench.analysis.compare.distance import Distance, format_error
from workbench.analysis.compare.findings import LayerError
from workbench.analysis.compare.inputs import set_up
from workbench.analysis.compare.pairing import output_distances
from workbench.analysis.compare.verdict import described
from workbench.analysis.evaluation import evaluate
from workbench.analysis.evaluation.data import Place
from workbench.analysis.evaluation.report import TITLES
from workbench.analysis.progress import counted
from workbench.errors import InputError
from workbench.graph.source import SourceGraph
from workbench.runtime.session import Session
from workbench.vision.pipeline import Pipeline
from workbench.wording import Unit, quantity

MAIN_FIGURES = ("top1", "map", "mean_iou", "psnr", "exact")  # one for each task
_AT_A_TIME = 64  # inputs that are held in memory
_WORST_INPUTS = 4  # on which the layers are compared
_RACES = 3  # a model is too slow only if it is so each time, since a busy machine can spoil one


@dataclass(frozen=True)
class Result:
    """One limit. `value` and `limit` are in the same unit, and `words` tell them to people.

    Where the limit is broken, `layer` is the module or node of the baseline that is most to blame, and `why` says more.
    """

    check: str
    passed: bool
    value: float
    limit: float | None
    words: str
    layer: str | None = None
    why: str = ""


class Checker:
    """Two pipelines with some pictures, or two sessions with some inputs of the baseline."""

    def __init__(self, baseline: Pipeline | Session, model: Pipeline | Session, inputs: Sequence[Any]) -> None:
        self._pair = baseline, model
        self._sessions = [each.session if isinstance(each, Pipeline) else each for each in self._pair]
        self._inputs = inputs

    def sameness(self) -> Result:
        """That no layer differs by more than rounding."""
        comparison = self._comparison
        words = f"off by {format_error(self._error)}"
        if comparison.is_only_rounding:
            return Result("outputs", True, self._error, None, f"{words}; no layer differs by more than rounding")
        return Result("outputs", False, self._error, None, f"{words}, which is more than rounding", *self._culprit())

    def outputs(self, limit: float) -> Result:
        """`limit` is for the error of the worst output, as a fraction."""
        words = f"off by {format_error(self._error)}; the limit is {format_error(limit)}"
        passed = self._error <= limit
        return Result("outputs", passed, self._error, limit, words, *(() if passed else self._culprit()))

    def accuracy(self, limit: float, data: Place, truth: Place | None, **settled: Any) -> Result:
        """`limit` is for the fall of the task's main figure, in percentage points or in dB."""
        pipelines = [each for each in self._pair if isinstance(each, Pipeline)]
        evaluation = evaluate(pipelines, data, truth, **settled)
        if evaluation.problems.rows:  # which may be just those that the model fails on
            row = evaluation.problems.rows[0]
            first = f"{row['image']!r}: {row['problem']}"
            raise InputError(f"accuracy needs every image scored, and there are {evaluation.extent}. {first}")
        before, after = (findings.figures for findings in evaluation.findings[:2])
        figure = next((name for name in MAIN_FIGURES if name in before and name in after), None)
        if figure is None:
            raise InputError("accuracy needs the truth, and the data has none; name it after the data")
        scale, unit = (1, "dB") if figure == "psnr" else (100, "point" if limit == 1 else "points")
        drop = 0.0 if before[figure] == after[figure] else round(scale * (before[figure] - after[figure]), 9)
        words = (
            f"{TITLES[figure][0]} goes from {scale * before[figure]:.2f} to {scale * after[figure]:.2f};"
            f" it may fall by {limit:g} {unit}"
        )
        return Result("accuracy", drop <= limit, drop, limit, words, *(() if drop <= limit else self._culprit()))

    def size(self, limit: float) -> Result:
        """`limit` is for the bytes of the weights, as a multiple of the baseline's."""
        by_node = [_weight_bytes(session.source) for session in self._sessions]
        before, after = (sum(each.values()) for each in by_node)
        return self._ratio("size", before, after, limit, "bytes", lambda: by_node)

    def time(self, limit: float) -> Result:
        """`limit` is for the shortest time of a run on the first input, as a multiple of the baseline's."""
        setup = set_up(*self._pair, list(self._inputs[:1]))
        feeds = [
            {info.name: array for info, array in zip(network.inputs, arrays, strict=True)}
            for network, arrays in zip(setup.networks, setup.feeds[0], strict=True)
        ]
        runs = list(zip(self._sessions, feeds, strict=True))
        best = np.full(2, np.inf)
        for _ in range(_RACES):
            times = race({str(at): partial(session.run, feed) for at, (session, feed) in enumerate(runs)}).best_ns
            best = np.minimum(best, list(times.values()))
            if best[1] <= limit * best[0]:
                break
        before, after = map(float, best)
        return self._ratio("time", before, after, limit, "ns", lambda: [_step_times(*run) for run in runs])

    def _ratio(
        self,
        check: str,
        before: float,
        after: float,
        limit: float,
        unit: Unit,
        by_node: Callable[[], Sequence[Mapping[str, float]]],
    ) -> Result:
        ratio = after / before if before else np.inf if after else 1.0
        words = f"{quantity(after, unit)} against {quantity(before, unit)}: {ratio:.3g} times; the limit is {limit:g}"
        if ratio <= limit:
            return Result(check, True, ratio, limit, words)
        left = [dict(amounts) for amounts in by_node()]  # a node that serves several layers counts for the first
        costs = [
            (layer, sum(left[0].pop(x, 0) for x in layer.nodes), sum(left[1].pop(x, 0) for x in layer.other_nodes))
            for layer in self._layers
        ]
        layer, old, new = max(costs, key=lambda cost: cost[2] - limit * cost[1])
        why = f"Furthest over its share is {described(layer)}: {quantity(new, unit)} against {quantity(old, unit)}."
        return Result(check, False, ratio, limit, words, layer.label, why)

    def _culprit(self) -> tuple[str | None, str]:
        suspect = self._comparison.suspect
        return suspect.label if suspect and suspect.differs else None, self._comparison.verdict()

    @cached_property
    def _distances(self) -> list[list[Distance]]:
        """For each input, of each output."""
        starts = counted(range(0, len(self._inputs), _AT_A_TIME), "Running both", len(self._inputs) > _AT_A_TIME)
        pieces = (list(self._inputs[start : start + _AT_A_TIME]) for start in starts)
        return [each for piece in pieces for each in output_distances(set_up(*self._pair, piece))]

    @cached_property
    def _error(self) -> float:
        return max(float(sum(output, Distance())) for output in zip(*self._distances, strict=True))

    @cached_property
    def _comparison(self) -> Comparison:
        order = sorted(range(len(self._inputs)), key=lambda at: -max(map(float, self._distances[at])))
        return compare(*self._pair, [self._inputs[at] for at in order[:_WORST_INPUTS]])

    @cached_property
    def _layers(self) -> Sequence[LayerError]:
        return compare(*self._pair, list(self._inputs[:1]), effects=False).layers


def _weight_bytes(source: SourceGraph) -> dict[str, float]:
    """By the first node that applies each weight to an activation, perhaps after others have decoded it."""
    weights = {"": 0} | {
        name: tensor.data.nbytes for name, tensor in source.all_tensors.items() if tensor.data is not None
    }
    totals: dict[str, float] = {}
    for node in source.all_nodes:
        read = [name for name in node.inputs if name in weights]
        held = sum(value.nbytes for value in node.attributes.values() if isinstance(value, np.ndarray))
        total = held + sum(weights[name] for name in set(read))
        weights |= dict.fromkeys(read, 0)
        if len(read) == len(node.inputs) and node.outputs:
            weights |= dict.fromkeys(node.outputs, 0) | {node.outputs[0]: total}
        else:
            totals[node.name] = total
    return totals | {"": sum(weights.values())}


def _step_times(session: Session, feed: Mapping[str, Any]) -> dict[str, float]:
    """By the node that gives each step its name."""
    totals: dict[str, float] = defaultdict(float)
    for step, duration_ns in session.profile(feed).step_medians.items():
        totals[step.origin[0] if step.origin else ""] += duration_ns
    return totals
