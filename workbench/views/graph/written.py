"""The graph as its author wrote it, with constants, sizes and quantize/dequantize pairs folded into their nodes."""

from collections.abc import Collection, Iterable, Sequence
from itertools import groupby, zip_longest

from workbench import ops
from workbench.graph.graph import Value
from workbench.graph.source import Body, SourceNode, is_pytorch_stack
from workbench.model import Model
from workbench.tensors.types import is_float
from workbench.views.graph.diagram import Box, Frame, dearest_run
from workbench.views.graph.facts import SourceFacts
from workbench.views.graph.families import family_of
from workbench.views.graph.passing import Change
from workbench.views.text import TIMES, format_shape

LISTED_VALUES = 6  # a list of integers this short, such as a shape, shows as its values
_CARRIED = "other"  # the family whose colour marks both ends of what goes round a loop
_ENTRANCES = {
    "carried": ("from the turn before", _CARRIED),
    "slice": ("one slice each turn", "shape"),
    "counter": ("the turn's number", "shape"),
}


class Written(SourceFacts):
    """`boxes` is the diagram of a model's source nodes. Those of a body come just before the box of its node."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.boxes: list[Box] = []
        self._made_by: dict[str, Box] = {}
        self._waiting = set[str]()  # nodes that make constants or sizes, until the first reader takes them in
        self._add_model()
        self._places = {name: place for place, box in enumerate(self.boxes) for name in box.nodes}
        _label_leaves(self.boxes)

    def total_macs(self, names: Collection[str]) -> int:
        """Of these source nodes together, with one turn of each loop and the larger side of each branch."""
        places = sorted({self._places[name] for name in names if name in self._places})
        boxes = [self.boxes[place] for place in places]
        macs = {box: sum(self.macs(name) for name in box.nodes if name in names) for box in boxes}
        return round(dearest_run(boxes, macs))

    def frames(self, name: str) -> list[Frame]:
        """Those of a source node's bodies."""
        return self.boxes[self._places[name]].frames if self.nodes[name].bodies else []

    def end(self, name: str, sources: list[Box] | None = None) -> Box:
        """The box of an input; given its `sources`, of an output."""
        signature = self.model.source.signature
        if sources is None:
            return Box("input", name, signature.input_alias(name) or name, shape=self.shape([name]))
        return Box("output", name, signature.output_alias(name) or name, sources=sources)

    def _reads_only_sizes(self, node: SourceNode) -> bool:
        """Whether it works out a shape, or a table for one, which is the same for every picture."""
        is_known = not any(isinstance(each.op, ops.Foreign) for each in self.lowered[node.name])
        return is_known and self.modules.activations.isdisjoint(node.outputs)

    def _add_model(self) -> None:
        source = self.model.source
        self.boxes += [self.end(name) for name in source.inputs]
        self._made_by.update(zip(source.inputs, self.boxes, strict=True))
        self._add_nodes(source.nodes, None)
        self.boxes += [self.end(name, self._sources([name])) for name in source.outputs]

    def _add_nodes(self, nodes: Sequence[SourceNode], within: Frame | None) -> None:
        for node in nodes:
            outputs = [name for name in node.outputs if name]
            if not node.bodies and self._can_wait(node, outputs):
                self._waiting.add(node.name)
                continue
            sources = self._sources(node.inputs)
            follows_one = len(sources) == 1 and sources[0].kind == "node" and sources[0].within is within
            if follows_one and self._joins_its_source(node):
                box = sources[0]
                box.nodes.append(node.name)
                first = self.lowered[node.name][0]
                box.tags += [(first.output.dtype.name, "quantization")] * isinstance(first.op, ops.Quantize)
            else:
                box = self._holder_box(node, within) if node.bodies else self._box(node, sources)
                box.within = within
                self.boxes.append(box)
            self._made_by.update(dict.fromkeys(outputs, box))
            self._take_in(box, [*node.inputs, *(name for body in node.bodies for name in body.graph.outputs)])

    def _can_wait(self, node: SourceNode, outputs: Sequence[str]) -> bool:
        """Whether a node needs no box of its own, since whatever reads it can stand for it."""
        if not self.passing.handed_on.isdisjoint(outputs) and self.readers.keys().isdisjoint(outputs):
            return True
        is_read = any(name in self.readers for name in outputs) and self.results.isdisjoint(outputs)
        return is_read and (outputs[0] in self.constants or self._reads_only_sizes(node))

    def _take_in(self, box: Box, tensors: list[str]) -> None:
        """Fold into a box the waiting nodes that these tensors come from."""
        while tensors:
            maker = self.makers.get(self.passing.outermost(tensors.pop()))
            if maker and maker.name in self._waiting:
                self._waiting.remove(maker.name)
                box.nodes.append(maker.name)
                tensors += maker.inputs

    def _sources(self, tensors: Iterable[str]) -> list[Box]:
        return list(dict.fromkeys(filter(None, (self._made_by.get(self.passing.outermost(name)) for name in tensors))))

    def _holder_box(self, node: SourceNode, within: Frame | None) -> Box:
        """The box where the results of a node's bodies leave it. Their own boxes are added first."""
        fed = {at for body in node.bodies for at in body.feeds}
        deciding = self._sources(name for at, name in enumerate(node.inputs) if at not in fed)
        box = Box("node", node.name, node.op_type, "other", [node.name], deciding, self.shape(node.outputs))
        box.scope = node.modules
        box.problem = self.problem(node.name)
        if node.bodies[0].repeats:
            box.lines = ["after the last turn"]
        elif len(node.bodies) > 1:
            box.lines = ["takes one branch's results"]
        for body in node.bodies:
            box.frames.append(frame := Frame.of(body, box))
            frame.is_ruled_out = (within is not None and within.is_ruled_out) or self._is_ruled_out(node, body)
            self._add_entrances(node, body, frame)
            self._add_nodes(body.graph.nodes, frame)
            results = self._add_exits(node, body, frame)
            box.sources = list(dict.fromkeys([*box.sources, *results]))
        return box

    def _is_ruled_out(self, holder: SourceNode, body: Body) -> bool:
        """A branch whose condition is constant is lowered as its chosen side, with no node of its own."""
        is_settled = len(holder.bodies) > 1 and not body.repeats and not self.lowered[holder.name]
        return is_settled and bool(body.graph.nodes) and self.values.keys().isdisjoint(body.own_tensors)

    def _add_entrances(self, holder: SourceNode, body: Body, frame: Frame) -> None:
        """A box for each input of a body that changes from turn to turn. Any other needs only a wire."""
        for name, feed in zip(body.own_inputs, body.feeds, strict=False):
            change = self.passing.changing.get(name)
            given = [] if feed is None else [holder.inputs[feed]]
            if change is None or not (self.is_used(name) or (body.carries and self._sources(given))):
                continue
            box = entrance(name, change, self._sources(given), frame)
            box.shape = self.shape([name])
            first = [self.values[each] for each in given if each in self.constants and each in self.values]
            box.lines = [f"at first {_brief(value)}" for value in first]
            self._made_by[name] = box
            self.boxes.append(box)

    def _add_exits(self, holder: SourceNode, body: Body, frame: Frame) -> list[Box]:
        """The boxes that a body's results come from. In a loop, each result has one that says where it goes."""
        is_empty = not self.boxes or self.boxes[-1].within is not frame
        found = []
        results = list(zip_longest(body.graph.outputs, body.gives, body.carries))
        targets = {name: body.graph.inputs[carried] for name, _, carried in results if carried is not None}
        for at, (name, given, carried) in enumerate(results):
            if name in self.passing.handed_on:
                if given is not None and self.is_used(holder.outputs[given]):
                    found += self._sources([targets[name]])
                continue
            if carried is None and name in targets:  # the box of the carried value serves
                continue
            box = Box("output", name, name, sources=self._sources([name]), shape=self.shape([name]), within=frame)
            if not body.repeats:
                box.tags = [("passed on as it is", "shape")]
            elif given is None and (carried is None or at == 0):
                box.tags = [("whether to go on", "shape")]
            elif carried is not None:
                box.title = f"next {body.graph.inputs[carried]}"
                box.tags = [("to the next turn", _CARRIED)]
            else:
                box.tags = [("a result of each turn", "shape")]
            is_drawn = body.repeats or is_empty
            self.boxes += [box] * is_drawn
            found += [box] if is_drawn else box.sources
        return found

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
        if kinds[:1] != [ops.Quantize] or len(self.readers[tensor]) > 1 or tensor in self.results:
            return False
        return kinds == [ops.Quantize, ops.Dequantize] or (kinds == [ops.Quantize] and self._is_paired(node))

    def _is_paired(self, quantize: SourceNode) -> bool:
        result = quantize.outputs[0]
        readers = self.readers.get(result, ())
        return result not in self.results and all(self._kinds(r) == [ops.Dequantize] for r in readers)

    def _kinds(self, node: SourceNode) -> list[type]:
        return [type(each.op) for each in self.lowered[node.name]]


def entrance(name: str, change: Change, sources: list[Box], frame: Frame) -> Box:
    """The box of a body's input that changes from turn to turn."""
    return Box("input", name, name or "turn", sources=sources, tags=[_ENTRANCES[change]], within=frame)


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
            is_short_integer = value.dtype.kind in "iu" and abs(data.item()) < 1e7
            return str(data.item()) if is_short_integer else f"{data.item():.4g}"
        if not is_float(value.dtype):
            return f"[{', '.join(f'{size:.5g}' for size in data.ravel().tolist())}]"
    return f"({format_shape(value.shape)})"
