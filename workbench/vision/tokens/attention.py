"""A graph's tokens and its layers of attention."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from workbench import ops
from workbench.graph.graph import Graph, Node, Value
from workbench.vision.tokens.grid import Grid
from workbench.vision.tokens.places import ELEMENTWISE, RECODING, Places, follow_places, plain_op


@dataclass(frozen=True, eq=False)
class Attention:
    """A softmax over products of queries and keys, whose result then weighs values.

    `weights` is [..., queries, keys]. It has no name if the file has one operator for all of attention. `node` is the
    name of its source node, and `block_input` what the keys are made from.
    """

    weights: Value
    node: str
    block_input: Value


class TokenMap:
    """Of a graph whose sizes are known. `pictures` has the layout, such as "NHWC", of each input that is a picture."""

    def __init__(self, graph: Graph, pictures: Mapping[str, str]) -> None:
        self._graph = graph
        self._pictures = pictures
        batches = (
            x.dims[pictures[x.name].index("N")] for x in graph.inputs if x.shape and "N" in pictures.get(x.name, "")
        )
        self.items = next(batches, None) or 1

    def grid(self, value: Value) -> Grid | None:
        """How the tensor lies on the picture. None if that is not known, or if its elements have two places each."""
        found = self._places.get(value, [])
        return Grid.of(found[0], self.items) if len(found) == 1 else None

    def sides(self, attention: Attention) -> tuple[Grid | None, Grid | None]:
        """How its queries lie on the picture, and how its keys do."""
        found = self._places.get(attention.weights, [])
        queries = [each for each in found if each.shape[-2] > 1 and each.shape[-1] == 1]
        keys = [each for each in found if each.shape[-2] == 1 and each.shape[-1] > 1]
        return Grid.of(queries[0]) if queries else None, Grid.of(keys[0]) if keys else None

    @cached_property
    def attentions(self) -> list[Attention]:
        """In the order in which they run."""
        activations = set(self._graph.inputs)
        scores: dict[Value, Node] = {}  # each with the product that made it
        weights: dict[Value, Attention] = {}
        found: dict[Attention, None] = {}
        for node in self._graph.nodes:
            if activations.isdisjoint(node.inputs):
                continue
            activations.update(node.outputs)
            op = plain_op(node)
            y = node.output
            if isinstance(op, ops.MatMul):
                found |= dict.fromkeys(weights[x] for x in node.inputs if x in weights)
                if node.inputs[1] in activations:
                    scores[y] = node
            elif isinstance(op, ops.Softmax) and node.inputs[0] in scores:
                if y.type.is_static and y.rank > 1 and op.axis % y.rank == y.rank - 1:
                    keys = scores[node.inputs[0]].inputs[1]
                    weights[y] = Attention(y, node.origin[0], _before_projection(keys, activations))
            elif op.rearranges or isinstance(op, (*ELEMENTWISE, *RECODING)):
                for x in node.inputs:
                    if x in scores:
                        scores[y] = scores[x]
                    if x in weights:
                        weights[y] = weights[x]
        return list(found)

    @cached_property
    def _places(self) -> dict[Value, list[Places]]:
        return follow_places(self._graph, self._pictures)


def _before_projection(value: Value, activations: set[Value]) -> Value:
    """What the nearest matrix product or convolution before `value` reads."""
    while node := value.producer:
        value = next(x for x in node.inputs if x in activations)
        if isinstance(plain_op(node), ops.Product):
            break
    return value
