"""Small models written straight in our operators, for testing what lies below the formats."""

import numpy as np

from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Graph, Value
from workbench.graph.source import SourceGraph, SourceNode
from workbench.runtime.session import Session
from workbench.tensors.types import TensorType


class Sketch(GraphBuilder):
    """Each `add` is a source node of its own, named as its result is: n0, n1, ..."""

    def __init__(self, seed=0):
        super().__init__()
        self.rng, self.feed, self.tensors, self.sources = np.random.default_rng(seed), {}, {}, []

    def random(self, *shape, scale=1.0):
        return np.asarray(self.rng.standard_normal(shape) * scale, np.float32)

    def given(self, array):
        """An input, which the feed sets to `array`."""
        name = f"x{len(self.feed)}"
        self.feed[name], self.tensors[name] = array, Value(TensorType(array.dtype, array.shape), name=name)
        return self.tensors[name]

    def input(self, *shape):
        return self.given(self.random(*shape))

    def add_many(self, op, *inputs):
        name = f"n{len(self.sources)}"
        self.origin = (name,)
        results = super().add_many(op, *inputs)
        names = [name + "'" * index for index in range(len(results))]
        for value, each in zip(results, names, strict=True):
            value.name, self.tensors[each] = each, value
        read = tuple(x.name for x in inputs if isinstance(x, Value))
        self.sources.append(SourceNode(name, op.name, read, tuple(names)))
        return results

    def graph(self, *outputs):
        inputs, names = tuple(self.tensors[name] for name in self.feed), tuple(y.name for y in outputs)
        return Graph(tuple(self.nodes), inputs, outputs, names, self.tensors, frozenset(self.folded))

    def session(self, *outputs, backends=("cpu",), threads=1, **options):
        graph = self.graph(*outputs)
        source = SourceGraph("sketch", "test", tuple(self.sources), {}, tuple(self.feed), graph.output_names)
        return Session(
            source, graph, shapes={}, backends=backends, threads=threads, outputs=graph.output_names, **options
        )


def meaning(graph, feed):
    """The outputs by the operators' definitions alone, with no pass and no planning."""
    arrays = {x: feed[x.name] for x in graph.inputs}
    for node in graph.nodes:
        inputs = [arrays[x] if x.constant is None else x.data for x in node.inputs]
        arrays.update(zip(node.outputs, node.op.apply(inputs, [y.dtype for y in node.outputs]), strict=True))
    return [arrays[y] if y.constant is None else y.data for y in graph.outputs]


# As a share of the largest expected value.
TOLERANCES = {
    "float32": 1e-5,  # sums of some hundred products, added in another order
    "winograd": 1e-4,  # its transforms scale values by up to 100 before the differences that cancel them
}


def assert_close(got, want, tolerance=TOLERANCES["float32"], least_scale=0.0):
    """`least_scale` is for results that are small only because larger terms cancel: it is the size of those terms."""
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    if want.dtype.kind != "f":
        np.testing.assert_array_equal(got, want)
    else:
        largest = np.abs(want[np.isfinite(want)]).max(initial=least_scale)
        np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * largest)
