"""How much an error in each tensor, and in each layer's weights, changes the model's output.

One gradient tells it for all of them. Its seed is random signs over the size of the output, so the gradient's square
is, on average, the squared relative error of the output that a unit of error there would cause: its *harm*.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from workbench import ops
from workbench.analysis.quantize.rounding import Rounding, is_product
from workbench.analysis.quantize.weights import Filters, in_blocks
from workbench.errors import UnsupportedError
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Graph, Node, Value, needed
from workbench.passes.gradients import differentiate
from workbench.passes.specialise import specialise
from workbench.runtime.part import Part
from workbench.runtime.session import Session
from workbench.tensors.types import Array

MOST_PLACES = 1024  # of one input, at which a layer's patches are looked at
_TINY = 1e-30


@dataclass
class TensorSensitivity:
    """Means over the inputs. Zeros are left out, because rounding keeps them exact."""

    harm: Array | float = 0.0  # of an error of size one in every element, for each channel
    elements: float = 0
    size: float = 0  # with the zeros
    clipping_harm: float = 0  # of a squared error of one that comes from clipping the largest values

    @property
    def total(self) -> float:
        return float(np.sum(self.harm))


@dataclass
class LayerSensitivity:
    """Means over the inputs. Places of the result count by how much they matter."""

    harm: Array | float = 0.0  # of an error of size one in every result, for each filter
    moments: Array | float = 0.0  # as `compensated` takes them
    places: int = 0  # over all the inputs
    macs: float = 0


@dataclass
class Sensitivity:
    tensors: dict[Value, TensorSensitivity] = field(default_factory=dict)
    layers: dict[Node, LayerSensitivity] = field(default_factory=dict)


def sensitivity(
    session: Session, graph: Graph, rounding: Rounding, inputs: Iterable[Sequence[Array]], count: int
) -> Sensitivity:
    """Of the graph's outputs, on `count` inputs, to what `rounding` rounds."""
    products = [node for node in graph.nodes if node in rounding.integer and is_product(node)]
    tensors = list(rounding.ranges)
    found = Sensitivity({x: TensorSensitivity() for x in tensors}, {node: LayerSensitivity() for node in products})
    probe = _Probe(session, graph, rounding, [*tensors, *(node.output for node in products)], len(tensors))
    rng = np.random.default_rng(0)

    def note(values: Sequence[Array], gradients: Sequence[Array]) -> None:
        seen = dict(zip(tensors, values, strict=True))
        with np.errstate(all="ignore"):
            for x, gradient in zip(tensors, gradients, strict=False):
                _note_tensor(found.tensors[x], seen[x], gradient, rounding.channel_axes.get(x), 1 / count)
            for node, gradient in zip(products, gradients[len(tensors) :], strict=True):
                _note_layer(found.layers[node], Filters(node), seen[node.inputs[0]], gradient, 1 / count, rng)

    for arrays in inputs:
        note(*probe.run(arrays, rng))  # one input's tensors are let go before the next one's are made
    return found


class _Probe:
    """Gives the gradient at each asked tensor, and the values of the first few."""

    def __init__(self, session: Session, graph: Graph, rounding: Rounding, asked: Sequence[Value], few: int) -> None:
        self._session = session
        self._scores = len(graph.outputs)
        self._few = few
        self._graph = _tapped(graph, rounding, asked)
        self._forward = Part(session, graph)
        self._shapes: list[tuple[int, ...]] = []
        self._backward: Part | None = None

    def run(self, arrays: Sequence[Array], rng: np.random.Generator) -> tuple[list[Array], list[Array]]:
        if (shapes := [x.shape for x in arrays]) != self._shapes:
            self._shapes = shapes
            self._backward = self._differentiated()
        if self._backward is not None:
            results = self._backward([*arrays, *(_seed(y, rng) for y in self._forward(arrays))])
            values = results[: self._few]
            gradients = results[self._few :]
            if all(np.isfinite(gradient.sum()) for gradient in gradients):
                return values, gradients
        # With no gradient, each tensor's relative error counts as the output's.
        values = Part(self._session, self._graph)(arrays)[self._scores :]
        return values[: self._few], [_seed(x, rng) for x in values]

    def _differentiated(self) -> Part | None:
        sized = specialise(self._graph, self._shapes)
        if not all(y.type.is_static for y in sized.outputs):
            return None
        try:
            both = differentiate(sized, self._scores)
        except UnsupportedError:
            return None
        outputs = (*sized.outputs[self._scores :][: self._few], *both.outputs[self._scores :])
        nodes = needed([*dict.fromkeys([*sized.nodes, *both.nodes])], outputs)
        return Part(self._session, Graph(nodes, both.inputs, outputs, _numbered(outputs)))


def _tapped(graph: Graph, rounding: Rounding, asked: Sequence[Value]) -> Graph:
    """With the asked tensors as further outputs. Where float nodes read a tensor unrounded, the others read a copy."""
    b = GraphBuilder()
    copies: dict[Value, Value] = {}
    taps: dict[Value, Value] = {}
    for node in graph.nodes:
        b.origin = node.origin
        inputs = [copies.get(x, x) for x in node.inputs]
        for at, x in enumerate(node.inputs):
            if node in rounding.integer and x in rounding.ranges and x not in rounding.inside:
                taps[x] = inputs[at] = taps.get(x) or b.add(ops.Identity(), inputs[at])
        copies.update(zip(node.outputs, b.add_many(node.op, *inputs), strict=True))
    outputs = (*(copies.get(y, y) for y in graph.outputs), *(taps.get(x) or copies.get(x, x) for x in asked))
    return Graph(needed(b.nodes, outputs), graph.inputs, outputs, _numbered(outputs))


def _numbered(outputs: Sequence[Value]) -> tuple[str, ...]:
    return tuple(f"output {at}" for at in range(len(outputs)))


def _seed(y: Array, rng: np.random.Generator) -> Array:
    size = np.linalg.norm(y[np.isfinite(y)].astype(np.float64))
    signs = rng.choice(np.array([-1, 1], np.float32), y.shape)
    return np.asarray(signs * np.float32(1 / size if size > _TINY else 0))


def _note_tensor(found: TensorSensitivity, x: Array, gradient: Array, axis: int | None, share: float) -> None:
    if not x.size:
        return
    channels = (axis if axis is not None else 1 if x.ndim > 3 else -1) % max(x.ndim, 1)
    others = tuple(other for other in range(x.ndim) if other != channels)
    inexact = x != 0
    harm = (gradient * gradient * inexact).sum(others)
    found.harm = found.harm + share * (harm if axis is not None else harm.sum())
    found.elements += share * np.count_nonzero(inexact)
    found.size += share * x.size
    # Clipping errs to one side, so within a channel its effects add up, where those of rounding would cancel.
    excess = x - x.clip(x.min() / 2, x.max() / 2)
    effects = (gradient * excess).sum(others)
    found.clipping_harm += share * float(np.vdot(effects, effects) / max(np.vdot(excess, excess), _TINY))


def _note_layer(
    found: LayerSensitivity, filters: Filters, x: Array, gradient: Array, share: float, rng: np.random.Generator
) -> None:
    if not gradient.size or not x.size:
        return
    if gradient.ndim == 1:
        x = x[None]
        gradient = gradient[None]
    squares = np.moveaxis(gradient * gradient, -1 if filters.axis else 1, -1)
    found.harm = found.harm + share * squares.sum(tuple(range(squares.ndim - 1)))
    found.macs += share * gradient.size * filters.channels.shape[1]
    importance = squares.sum(-1)
    chosen = rng.permutation(importance.size)[:MOST_PLACES]
    places = np.unravel_index(chosen, importance.shape)
    weights = importance[places] + max(importance.mean(), _TINY)  # one gradient is too noisy to rule a place out
    patches = filters.patches(x, places) * np.sqrt(weights / weights.sum())[:, None]
    blocks = np.ascontiguousarray(in_blocks(patches, 2).swapaxes(1, 2))
    found.moments = found.moments + share * (blocks.swapaxes(2, 3) @ blocks)
    found.places += len(chosen)
