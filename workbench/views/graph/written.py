"""The graph as its author wrote it, with constants, sizes and quantize/dequantize pairs folded into their nodes."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby

from workbench import ops
from workbench.backends import backend_named
from workbench.graph.graph import Node, Op, Value
from workbench.graph.modules import Modules
from workbench.graph.source import SourceNode, is_pytorch_stack
from workbench.model import Model
from workbench.tensors.types import is_float
from workbench.views.graph.diagram import Box
from workbench.views.graph.families import family_of
from workbench.views.text import TIMES, format_shape

LISTED_VALUES = 6  # a list of integers this short, such as a shape, shows as its values


class Written:
    """A model's source nodes, with what lowering learnt of them. `boxes` is their diagram."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.values = model.graph.tensors
        self.nodes = {node.name: node for node in model.source.nodes}
        self.modules = Modules(model.source)
        self.makers = {name: node for node in model.source.nodes for name in node.outputs if name}
        self.lowered: dict[str, list[Node]] = {name: [] for name in self.nodes}
        for each in model.graph.nodes:
            self.lowered[each.origin[0]].append(each)
        self.readers: dict[str, list[SourceNode]] = defaultdict(list)
        self.constants = {name for name, tensor in model.source.tensors.items() if tensor.data is not None}
        self.constants -= set(model.source.inputs)
        for node in model.source.nodes:
            for name in filter(None, node.inputs):
                self.readers[name].append(node)
            if self._is_constant(node):
                self.constants.update(filter(None, node.outputs))
        self.boxes = self._boxes()
        _label_leaves(self.boxes)

    def node_of(self, name: str | None) -> SourceNode | None:
        """The node of this name; or for a module's path, the one that makes its result."""
        if name in self.modules and name not in self.nodes:
            return self.modules.last_node(str(name))
        return self.nodes.get(name or "")

    def family(self, name: str) -> str:
        return family_of(node.op for node in self.lowered[name])

    def shape(self, tensors: Sequence[str]) -> str:
        """The label of the wire that carries these tensors."""
        used = [name for name in tensors if name in self.readers or name in self.model.source.outputs] or tensors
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

    def end(self, name: str, sources: list[Box] | None = None) -> Box:
        """The box of an input; given its `sources`, of an output."""
        if sources is None:
            return Box("input", name, name, shape=self.shape([name]))
        return Box("output", name, name, sources=sources)

    def weights(self, node: SourceNode) -> list[Value]:
        return [self.values[name] for name in node.inputs if name in self.constants]

    def _is_constant(self, node: SourceNode) -> bool:
        known = all(name in self.constants for name in node.inputs if name)
        return known and not any(isinstance(each.op, ops.Foreign) for each in self.lowered[node.name])

    def _reads_only_sizes(self, node: SourceNode) -> bool:
        """Whether it works out a shape, or a table for one, which is the same for every picture."""
        is_known = not any(isinstance(each.op, ops.Foreign) for each in self.lowered[node.name])
        return is_known and self.modules.activations.isdisjoint(node.outputs)

    def _boxes(self) -> list[Box]:
        source = self.model.source
        boxes = [self.end(name) for name in source.inputs]
        made_by = dict(zip(source.inputs, boxes, strict=True))
        waiting: dict[str, SourceNode] = {}  # nodes that make constants or sizes, until the first reader takes them in
        for node in source.nodes:
            outputs = [name for name in node.outputs if name]
            is_read = any(name in self.readers for name in outputs) and set(outputs).isdisjoint(source.outputs)
            if is_read and (outputs[0] in self.constants or self._reads_only_sizes(node)):
                waiting[node.name] = node
                continue
            sources = list(dict.fromkeys(made_by[name] for name in node.inputs if name in made_by))
            if len(sources) == 1 and sources[0].kind == "node" and self._joins_its_source(node):
                box = sources[0]
                box.nodes.append(node.name)
                first = self.lowered[node.name][0]
                box.tags += [(first.output.dtype.name, "quantization")] * isinstance(first.op, ops.Quantize)
            else:
                boxes.append(box := self._box(node, sources))
            made_by.update(dict.fromkeys(outputs, box))
            pending = list(node.inputs)
            while pending:
                if (name := pending.pop()) in self.makers and (maker := waiting.pop(self.makers[name].name, None)):
                    box.nodes.append(maker.name)
                    pending += maker.inputs
        return boxes + [self.end(name, [made_by[name]] if name in made_by else []) for name in source.outputs]

    def _box(self, node: SourceNode, sources: list[Box]) -> Box:
        family = self.family(node.name)
        box = Box("node", node.name, node.op_type, family, [node.name], sources, self.shape(node.outputs))
        box.scope = node.modules
        box.problem = self.problem(node.name)
        weights = self.weights(node)
        box.lines = constant_lines(weights, family) if weights else []
        named = [value for key, value in node.attributes.items() if "activation" in key and isinstance(value, str)]
        if named and family != "activation":  # some formats make it an attribute
            activates = any(family_of([each.op]) == "activation" for each in self.lowered[node.name])
            box.tags = [(named[0], "activation")] if activates else []
        if node.folded is not None:
            box.tags.append((node.folded.type, "normalisation"))
        return box

    def _joins_its_source(self, node: SourceNode) -> bool:
        """Whether this is a quantize/dequantize pair, or half of one, through which all of a result goes."""
        kinds = self._kinds(node)
        tensor = "".join(node.inputs[:1])
        if kinds == [ops.Dequantize]:
            maker = self.makers.get(tensor)
            return maker is not None and self._kinds(maker) == [ops.Quantize] and self._is_paired(maker)
        if kinds[:1] != [ops.Quantize] or len(self.readers[tensor]) > 1 or tensor in self.model.source.outputs:
            return False
        return kinds == [ops.Quantize, ops.Dequantize] or (kinds == [ops.Quantize] and self._is_paired(node))

    def _is_paired(self, quantize: SourceNode) -> bool:
        result = quantize.outputs[0]
        readers = self.readers.get(result, ())
        return result not in self.model.source.outputs and all(self._kinds(r) == [ops.Dequantize] for r in readers)

    def _kinds(self, node: SourceNode) -> list[type]:
        return [type(each.op) for each in self.lowered[node.name]]


def _label_leaves(boxes: Sequence[Box]) -> None:
    """A PyTorch module that is one box gets no block, so the box shows its path."""
    parents = {module.path for box in boxes for module in box.scope[:-1]}
    shared = set[Box]()
    for box in boxes:
        for source in box.sources:
            if source.scope == box.scope:
                shared.update((box, source))
    for box in boxes:
        if is_pytorch_stack(box.scope) and box not in shared and box.scope[-1].path not in parents:
            box.label = box.scope[-1].path


def constant_lines(constants: Sequence[Value], family: str) -> list[str]:
    """A line or two on a node's weights."""
    if family == "layer":
        shapes = (format_shape(value.shape) for value in constants if value.shape)
        return list(filter(None, ["   ".join(f"{role} {shape}" for role, shape in zip("WB", shapes, strict=False))]))
    words = [(word, len(list(same))) for word, same in groupby(map(_brief, constants))]
    parts = [f"{count} {TIMES} {word}" if count > 2 else ", ".join([word] * count) for word, count in words]
    return [", ".join(parts)] if parts else []


def _brief(value: Value) -> str:
    kind = value.type
    if kind.is_static and kind.size <= LISTED_VALUES and value.dtype.kind in "iuf" and (data := value.data) is not None:
        if kind.size == 1:
            return f"{data.item():.4g}"
        if not is_float(value.dtype):
            return f"[{', '.join(f'{size:.5g}' for size in data.ravel().tolist())}]"
    return f"({format_shape(value.shape)})"
