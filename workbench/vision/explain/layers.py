"""The layer at which Grad-CAM is taken. It is chosen from the graph alone, so that no format or naming is favoured."""

import math
from collections.abc import Container, Iterable, Mapping

from workbench import ops
from workbench.errors import InputError, UnsupportedError
from workbench.graph.graph import Graph, Value, needed
from workbench.graph.modules import Modules
from workbench.graph.source import SourceGraph
from workbench.passes.specialise import specialise
from workbench.tensors.types import Array
from workbench.vision.tokens import Grid, TokenMap

# In pixels of the input. Coarser cells blur an object's shape, and finer ones show only its edges.
_BOX_STRIDE = 8


class Layers:
    """A model's tensors for one size of its inputs, and how they lie on the picture that goes into input `picture`."""

    def __init__(
        self, source: SourceGraph, lowered: Graph, feeds: Mapping[str, Array], picture: str, axes: str
    ) -> None:
        self.graph = specialise(lowered.cut(source.outputs), [feeds[x.name].shape for x in lowered.inputs])
        self._source = source
        self._modules = Modules(source)
        self._lowered = lowered
        self._tokens = TokenMap(self.graph, {picture: axes})
        self._values = {value.name: value for value in self.graph.readers if value.name}
        self._picture = self._values[picture]
        self._paths = Paths(self.graph, self._picture)
        self._grids: dict[Value, Grid | None] = {}

    @property
    def has_attention(self) -> bool:
        return any(self._tokens.sides(each)[1] for each in self._tokens.attentions)

    @property
    def from_picture(self) -> Container[Value]:
        """The values that are computed from the picture."""
        return self._paths.dominators

    def grid(self, value: Value) -> Grid | None:
        if value not in self._grids:
            self._grids[value] = self._tokens.grid(value)
        return self._grids[value]

    def named(self, name: str) -> Value:
        """The result of a node or of a module, or a tensor. It must have a place for each of its elements."""
        tensors = self._lowered.tensors
        node = next((node for node in self._source.nodes if node.name == name and name not in tensors), None)
        [tensor] = self._modules.tensors([node.outputs[0] if node else name], tensors)
        value = self._values.get(tensors[tensor].name)
        if value is None or self.grid(value) is None:
            raise InputError(f"Grad-CAM cannot be taken at {name!r}, whose values are not places in the picture")
        return value

    def title(self, value: Value) -> str:
        """The path of the outermost module whose result this is, or else the tensor's name."""
        origin = value.producer.origin if value.producer else ()
        paths = (module.path for node in self._source.nodes if node.name in origin for module in node.modules)
        taken = {"", *self._lowered.tensors, *(node.name for node in self._source.nodes)}  # `named` reads these first
        fitting = (path for path in paths if path not in taken and self._modules.results(path) == [value.name])
        return next(fitting, value.name)

    def follows_a_layer(self, value: Value) -> bool:
        """Whether it holds features, and not just the picture again."""
        return any(isinstance(node.op, ops.Product) for node in needed(self.graph.nodes, [value]))

    def for_class(self, scores: Iterable[str]) -> Value:
        """The last features that still have places.

        A head that reads only a class token gives those no gradient. Then it is what the last attention reads.
        """
        last = self._last(self._trunk(scores))
        grid = self.grid(last)
        readers = self.graph.readers[last]
        picks = all(isinstance(node.op, ops.Gather | ops.Slice) and not self.grid(node.output) for node in readers)
        attentions = [each for each in self._tokens.attentions if self.grid(each.block_input)]
        if grid and grid.others and picks and attentions:
            return self._last(self._paths.shared([attentions[-1].block_input]))
        return last

    def for_segment(self, scores: Iterable[str]) -> Value:
        """The features that the last layer turns into maps of the classes."""
        trunk = self._trunk(scores)
        products = [node for node in needed(self.graph.nodes, trunk[-1:]) if isinstance(node.op, ops.Product)]
        time = self._paths.time
        return self._last([x for x in trunk if not products or time[x] < time[products[-1].output]])

    def for_box(self, scores: Iterable[str]) -> Value:
        """The end of a stage of the backbone. A later layer has a gradient only at the few cells that hold the box."""
        placed = {y: grid for node in self.graph.nodes for y in node.outputs if y.name and (grid := self.grid(y))}
        coarsest = min(reversed(placed), key=lambda y: placed[y].size, default=self._picture)
        time = self._paths.time
        backbone = [x for x in self._trunk(scores) if x in placed and time[x] <= time[coarsest]]
        if not backbone:
            return self._last([self._picture])
        cells = self._cells(self._picture) / _BOX_STRIDE**2
        size = min((placed[x].size for x in backbone), key=lambda size: abs(math.log(size / cells)))
        stage = [x for x in backbone if placed[x].size == size]
        return stage[len(stage) // 2] if size == placed[coarsest].size else stage[-1]  # a plain ViT has one stage

    def _cells(self, value: Value) -> int:
        grid = self.grid(value)
        return grid.size if grid else 1

    def _last(self, values: list[Value]) -> Value:
        found = next((x for x in reversed(values) if x.name and self.grid(x)), None)
        if found is None:
            raise UnsupportedError("no tensor of this model is known to lie on the picture; try pipeline.occlusion")
        return found

    def _trunk(self, scores: Iterable[str]) -> list[Value]:
        """The values through which every path from the picture to these tensors goes, in order."""
        return self._paths.shared(self._values.get(self._lowered.tensors[name].name) for name in scores)


class Paths:
    """The ways from one input of a graph to its other values. `time` is a value's place in the order of running."""

    def __init__(self, graph: Graph, start: Value) -> None:
        self.time = {y: at for at, node in enumerate(graph.nodes) for y in node.outputs} | {start: -1}
        self._start = start
        self.dominators = {start: start}  # for each value, the last before it that lies on every path to it
        for node in graph.nodes:
            if sources := {x for x in node.inputs if x in self.dominators}:
                self.dominators |= dict.fromkeys(node.outputs, self._fork(sources))

    def shared(self, ends: Iterable[Value | None]) -> list[Value]:
        """The values that lie on every path to all of `ends`, in order."""
        values = [self._fork({end for end in ends if end is not None and end in self.dominators} or {self._start})]
        while values[-1] is not self._start:
            values.append(self.dominators[values[-1]])
        return values[::-1]

    def _fork(self, ends: set[Value]) -> Value:
        """Where the paths to these values part."""
        while len(ends) > 1:
            latest = max(ends, key=self.time.__getitem__)
            ends = ends - {latest} | {self.dominators[latest]}
        return next(iter(ends))
