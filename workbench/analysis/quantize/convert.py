"""`wb.quantize`: an int8 model from a float one, with no training."""

import math
import warnings
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any

from workbench.analysis.calibration import MOST_SAMPLES, Calibration, calibrate, model_in
from workbench.analysis.compare.distance import format_error
from workbench.analysis.progress import Progress, counted
from workbench.analysis.quantize.assembly import as_model, serving
from workbench.analysis.quantize.check import Check, Errors, most_harmful, with_raw_outputs
from workbench.analysis.quantize.integer_graph import IntegerGraph, IntegerWeights, check_weights, node_names
from workbench.analysis.quantize.kept import kept_nodes
from workbench.analysis.quantize.ranges import Harm, Method, Range, histogram_of, named_method, ranges_by
from workbench.analysis.quantize.rounding import Rounding, choose_rounding, is_product, prepared
from workbench.analysis.quantize.sensitivity import sensitivity
from workbench.errors import InputError
from workbench.graph.graph import Graph, Node, Value, needed
from workbench.graph.metadata import KEPT_FLOAT_KEY, QUANTIZATION_KEY
from workbench.model import Model
from workbench.progress_bar import say_after_bars
from workbench.runtime.session import Session
from workbench.vision.pipeline import Pipeline, metadata_of
from workbench.wording import brief, plural, some

WRECKED = 0.25  # an error past which the user is warned
# Past each error, layers worth up to this share of the time go back to float, if each is such a bargain.
RETREATS = ((0.04, 0.1, 4), (0.12, 0.25, 2), (WRECKED, 0.5, 0.5), (WRECKED, 0.8, 0))
_WORTH_A_RETREAT = 0.9  # of the error before it


def quantize(
    model: Model | Pipeline,
    inputs: Any,
    *,
    method: str = "auto",
    percentile: float = 99.999,
    per_channel: bool = True,
    weight_bits: int | None = None,
    keep_float: Iterable[str] = (),
    client: Any = None,
    progress: Progress = True,
) -> Model:
    """A model that computes with uint8 activations and int8 weights. Its inputs and outputs stay as they were.

    Printing it gives its measured error, and the layers that stayed in float.

    Args:
        model: a float model of any format, or a `Pipeline` around one.
        inputs: typical inputs, read once and one at a time: an iterable of what `session.run` takes; for a pipeline, of
            pictures, or their folder. A `Calibration` may stand for them.
        method: "auto" goes by the error at the output, checks the result on a few inputs that it holds back, and keeps
            in float what would wreck it. "minmax", "percentile" and "mse" (the least squared error) choose each range
            from that tensor's values alone, and leave no layer in float unasked.
        percentile: with that method, how many values in a hundred lie below the range's top, and above its bottom.
        per_channel: a scale for each filter's weights, not one for all of a layer's.
        weight_bits: by default, as many as no runtime's sums can saturate with. 8 needs VNNI or ARM, or our runtime.
        keep_float: what to leave in float, each with the normalisation and clamp that follow it: names of source nodes,
            paths or classes of modules, patterns such as "head.*", and operator types.
        client: a `distributed.Client`, whose workers then run the model on the inputs.
        progress: whether to show bars and the result, or a function that hears `(done, total)` of the inputs.
    """
    network = model_in(model)
    if weight_bits is not None and weight_bits not in range(2, 9):
        raise InputError(f"weight_bits must be from 2 to 8, not {weight_bits!r}")
    range_of = named_method(method, percentile)
    kept = set(kept_nodes(network, keep_float))
    is_ready = isinstance(inputs, Calibration)
    calibration = inputs if is_ready else calibrate(model, inputs, client=client, progress=progress)
    if not calibration.count:
        raise InputError("there are no inputs to calibrate on; a generator that has been read once is empty")
    with network.compile(threads=model.session.threads if isinstance(model, Pipeline) else None) as session:
        job = _Job(network, session, kept, calibration, bool(progress) and not callable(progress))
        result = job.run(range_of, per_channel, weight_bits)
    statement = job.statement(result)
    if result.errors is not None and result.errors.raw > WRECKED:
        warnings.warn(f"{statement} That is a large error; wb.compare shows where it comes from", stacklevel=2)
    elif job.shows_bars:
        say_after_bars(statement)

    # The ranges hold only for the pipeline's preprocessing, so the result records it.
    metadata = metadata_of(model) if isinstance(model, Pipeline) else network.metadata
    notes = {QUANTIZATION_KEY: statement, KEPT_FLOAT_KEY: "\n".join(job.left_in_float(result))}
    like = replace(serving(network.source, result.serves, job.names), metadata=metadata)
    return as_model(_outputs(result.graph, slice(len(network.outputs))), like, "int8", notes)


@dataclass(frozen=True)
class _Candidate:
    """`graph` has the raw outputs too. It has no `errors` if there was no input to run it on."""

    graph: Graph
    rounding: Rounding
    serves: Mapping[str, Sequence[Node]]
    errors: Errors | None


class _Job:
    def __init__(
        self, network: Model, session: Session, kept: Set[str], calibration: Calibration, shows_bars: bool
    ) -> None:
        self.shows_bars = shows_bars
        self._session = session
        self._calibration = calibration
        self._own = len(network.outputs)
        self._graph = with_raw_outputs(prepared(network))
        self.names = node_names(self._graph, network.graph)
        self._kept = {node for node in self._graph.nodes if not kept.isdisjoint(node.origin)}
        self._held_back = 0
        self._checked = 0

    def run(self, method: Method | None, per_channel: bool, bits: int | None) -> _Candidate:
        graph = self._graph
        rounding = choose_rounding(graph, self._kept)
        check_weights(graph, rounding, self.names)
        for x in rounding.sources:
            histogram_of(x, self._calibration)
        samples = self._calibration.samples
        if method is None:
            self._held_back = min((self._calibration.count + 1) // 4, len(samples) // 2)
        checked = samples[: self._held_back or MOST_SAMPLES // 2]
        self._checked = len(checked)
        check = Check(self._session, graph, self._own, [sample.arrays for sample in checked]) if checked else None
        calibration = self._calibration.without(self._held_back)
        weights = IntegerWeights(calibration, per_channel, bits)
        if method is not None or check is None or not rounding.integer:
            return self._candidate(rounding, ranges_by(method, rounding, calibration), weights, check)

        probes = [sample.arrays for sample in calibration.samples[: MOST_SAMPLES // 2]]
        raw = _outputs(graph, slice(self._own, None))
        shown = counted(probes, "Weighing the layers", self.shows_bars)
        found = sensitivity(self._session, replace(raw, nodes=graph.nodes), rounding, shown, len(probes))
        harm = Harm(graph, rounding, calibration, found, bits)
        weights.layers = found.layers
        best = self._candidate(rounding, harm.ranges, weights, check)
        tried: set[Node] = set()
        for tolerated, share, bargain in RETREATS:
            assert best.errors is not None
            if not best.errors.raw > tolerated:
                break
            nodes = most_harmful(graph, rounding, harm, share, bargain)
            if nodes and nodes != tried:
                tried = nodes
                other = self._candidate(choose_rounding(graph, self._kept | nodes), harm.ranges, weights, check)
                assert other.errors is not None
                best = other if other.errors.raw < _WORTH_A_RETREAT * best.errors.raw else best
        return best

    def left_in_float(self, result: _Candidate) -> list[str]:
        """The nodes that could compute in integers, and do not."""
        possible = choose_rounding(self._graph).integer - result.rounding.integer
        nodes = [node for node in self._graph.nodes if node in possible and not node.op.rearranges]
        return list(dict.fromkeys(self.names[node] for node in nodes))

    def statement(self, result: _Candidate) -> str:
        products = [node for node in self._graph.nodes if is_product(node)]
        floats = [brief(self.names[node]) for node in products if node not in result.rounding.integer]
        layers = f"{len(products) - len(floats)} of {plural(len(products), 'layer')} with weights in int8"
        text = f"{layers}; in float: {some(floats)}." if floats else f"{layers}."
        if result.errors is None:
            return f"{text} The error was not measured: the statistics hold no inputs."
        inputs = f"{plural(self._checked, 'input')} that {'did not calibrate' if self._held_back else 'calibrated'} it"
        output = format_error(result.errors.output)
        raw = format_error(result.errors.raw)
        if math.isinf(result.errors.output):  # as when a detector finds one box more
            return f"{text} The error before decoding is {raw}, on {inputs}."
        worse = (
            f" ({raw} before its softmax or decoding, or in a class token)"
            if result.errors.raw > 2 * result.errors.output
            else ""
        )
        return f"{text} The output's error is {output}{worse}, on {inputs}."

    def _candidate(
        self, rounding: Rounding, ranges: Mapping[Value, Range], weights: IntegerWeights, check: Check | None
    ) -> _Candidate:
        builder = IntegerGraph(self._graph, self.names, rounding, ranges, weights)
        graph = builder.build(counted(self._graph.nodes, "Rounding", self.shows_bars))
        return _Candidate(graph, rounding, builder.serves, check.errors(graph) if check else None)


def _outputs(graph: Graph, which: slice) -> Graph:
    outputs = graph.outputs[which]
    return Graph(needed(graph.nodes, outputs), graph.inputs, outputs, graph.output_names[which])
