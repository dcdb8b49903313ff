"""What is known of each node and tensor of a source graph, at any depth, once the model has been lowered."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from workbench import ops
from workbench.backends import backend_named
from workbench.graph.graph import Node, Op, Value
from workbench.graph.modules import Modules
from workbench.graph.source import SourceGraph, SourceNode
from workbench.model import Model
from workbench.tensors.types import BOOL, INT64, TensorType
from workbench.views.graph.families import family_of
from workbench.views.graph.passing import Passing
from workbench.views.text import format_shape


class SourceFacts:
    """Looks up a model's source nodes and tensors by name. `values` lacks those of a branch that is ruled out."""

    def __init__(self, model: Model) -> None:
        self.model = model
        source = model.source
        self.values = model.graph.all_tensors
        self.nodes = {node.name: node for node in source.all_nodes}
        self.passing = Passing(source, self.values)
        flat = self.passing.flattened()
        self.modules = Modules(flat)
        self.makers = {name: node for node in source.all_nodes for name in node.outputs if name}
        self.lowered: dict[str, list[Node]] = {name: [] for name in self.nodes}
        for each in model.graph.all_nodes:
            self.lowered[each.origin[0]].append(each)
        bodies = [body for node in source.all_nodes for body in node.bodies]
        self.results = {*source.outputs, *(name for body in bodies for name in body.graph.outputs)}
        self.readers: dict[str, list[SourceNode]] = defaultdict(list)
        self.constants = {name for name, tensor in source.all_tensors.items() if tensor.data is not None}
        self.constants -= set(source.inputs)
        for node in (self.nodes[each.name] for each in flat.nodes):
            for name in filter(None, node.inputs):
                self.readers[name].append(node)
                if self.passing.outermost(name) in self.constants:
                    self.constants.add(name)
            if self._is_constant(node):
                self.constants.update(filter(None, node.outputs))
        self.stored = _stored_weights(source)

    def node_of(self, name: str | None) -> SourceNode | None:
        """The node of this name; or for a module's path, the one that makes its result."""
        if name in self.modules and name not in self.nodes:
            return self.modules.last_node(str(name))
        return self.nodes.get(name or "")

    def family(self, name: str) -> str:
        return "other" if self.nodes[name].bodies else family_of(node.op for node in self.lowered[name])

    def shape(self, tensors: Sequence[str]) -> str:
        """The label of the wire that carries these tensors."""
        used = [name for name in tensors if self.is_used(name)] or tensors
        if len(used) == 1:
            return format_shape(self.values[used[0]].shape) if used[0] in self.values else ""
        shapes = [format_shape(self.values[name].shape) for name in used if name in self.values]
        return f"{len(shapes)} tensors" if len(set(shapes)) > 1 else "".join(shapes[:1])

    def problem(self, name: str) -> str:
        """Why no backend can run a source node; "" if one can, or if it only waits for one that none can."""
        for node in self.lowered[name]:
            if isinstance(node.op, ops.Foreign) and backend_named("onnx", 1).decline(node) is not None:
                return node.op.reason
        return ""

    def macs(self, name: str) -> int:
        """A source node's multiply-accumulates, if its sizes are known."""
        products = (node for node in self.lowered[name] if type(node.op).macs is not Op.macs)
        return sum(n.op.macs(n) for n in products if all(x.type.is_static for x in (*n.inputs, *n.outputs)))

    def has_open_macs(self) -> bool:
        """Whether some layer's sizes are found only in a run, so that `macs` cannot count it."""
        products = (node for node in self.model.graph.all_nodes if type(node.op).macs is not Op.macs)
        return any(not x.type.is_static for node in products for x in (*node.inputs, *node.outputs))

    def weights(self, node: SourceNode) -> list[Value]:
        return [self.values[name] for name in node.inputs if name in self.constants and name in self.values]

    def parameters(self, nodes: Iterable[SourceNode]) -> list[TensorType]:
        """The types of the stored weights that these nodes read."""
        read = dict.fromkeys(self.passing.outermost(name) for node in nodes for name in node.inputs)
        return [self.stored[name] for name in read if name in self.stored]

    def is_used(self, tensor: str) -> bool:
        return tensor in self.readers or tensor in self.results

    def _is_constant(self, node: SourceNode) -> bool:
        known = not node.bodies and all(name in self.constants for name in node.inputs if name)
        return known and not any(isinstance(each.op, ops.Foreign) for each in self.lowered[node.name])


def _stored_weights(source: SourceGraph) -> dict[str, TensorType]:
    """Some exporters keep weights in Constant nodes, among single numbers and shapes, which do not count."""
    arrays = {name: tensor.data for name, tensor in source.all_tensors.items() if tensor.data is not None}
    for node in source.all_nodes:
        data = node.attributes.get("value") if node.op_type == "Constant" else None
        if isinstance(data, np.ndarray) and data.size > 1 and data.dtype not in (INT64, BOOL):
            arrays[node.outputs[0]] = data
    return {name: TensorType(data.dtype, data.shape) for name, data in arrays.items()}
