"""The graph as it is executed: a box for each step of a plan, with the source nodes that were fused into it."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import as_strided

from workbench import ops
from workbench.backends.base import OPEN_SIZES, Step
from workbench.backends.memory import Buffer, View, is_placeable
from workbench.graph.graph import Node, Value
from workbench.graph.source import Body, is_pytorch_stack
from workbench.runtime.plan import Plan
from workbench.tensors.types import Array
from workbench.views.graph.diagram import Box, Frame
from workbench.views.graph.written import Written, entrance
from workbench.views.inner_steps import inner_plans
from workbench.views.text import format_shape
from workbench.wording import plural

_ANCHOR = np.zeros(1, np.uint8)


def executed(written: Written, plan: Plan) -> list[Box]:
    """The steps, wired by the memory that they read and write."""
    inputs = [written.end(name) for name in written.model.source.inputs]
    wiring = _Wiring(written, plan, [[box] for box in inputs], None)
    outputs = [
        written.end(name, sources) for name, sources in zip(plan.graph.output_names, wiring.results, strict=True)
    ]
    return [*inputs, *wiring.boxes, *outputs]


class _Wiring:
    """The `boxes` of one plan, and of the plans inside it. `given` feed its inputs, and `results` its outputs."""

    def __init__(self, written: Written, plan: Plan, given: Sequence[list[Box]], within: Frame | None) -> None:
        graph = plan.graph
        self.boxes: list[Box] = []
        self._written = written
        self._plan = plan
        self._writers: dict[Buffer, list[tuple[View, Box]]] = defaultdict(list)
        for boxes, view in zip(given, plan.inputs, strict=True):
            if view is not None:
                self._writers[view.buffer] += [(view, box) for box in boxes]
        # A value whose size depends on the data is in no buffer, so its way is found from the graph.
        self._unplaced: dict[Value, list[Box]] = dict(zip(graph.inputs, given, strict=True))
        nodes: dict[tuple[frozenset[str], tuple[str, ...]], list[Node]] = defaultdict(list)
        for node in graph.nodes:
            nodes[frozenset(node.origin), (node.op.name,)].append(node)

        bodies = inner_plans(plan)
        for step in plan.steps:
            box = _box(written, step)
            box.within = within
            found = [each for view in step.reads for each in self._sources(view)]
            if alike := nodes[frozenset(step.origin), step.ops]:
                node = alike.pop(0)
                found += [each for x in node.inputs if not is_placeable(x) for each in self._unplaced.get(x, ())]
                if step in bodies:
                    found = self._add_bodies(box, node, bodies[step], found)
                self._unplaced.update((y, [box]) for y in node.outputs)
            box.sources = list(dict.fromkeys(found))
            self.boxes.append(box)
            for view in step.writes:
                kept = [(part, each) for part, each in self._writers[view.buffer] if not _same_place(part, view)]
                self._writers[view.buffer] = [*kept, (view, box)]
        self.results = [self._makers(y, view) for y, view in zip(graph.outputs, plan.outputs, strict=True)]

    def _add_bodies(self, holder: Box, node: Node, bodies: Sequence[tuple[Body, Plan]], read: list[Box]) -> list[Box]:
        """Return the holder's sources: its bodies' results, and what it alone reads."""
        formals = node.op.bodies[0].inputs  # these are handed the last of the node's inputs
        operands = {x.name: y for x, y in zip(reversed(formals), reversed(node.inputs), strict=False)}
        changing = 1 + node.op.carried if isinstance(node.op, ops.Loop) else 0
        start = len(self.boxes)
        results = []
        for body, plan in bodies:
            holder.frames.append(frame := Frame.of(body, holder))
            given = []
            for at, x in enumerate(plan.graph.inputs):
                operand = None if changing and at == 0 else operands.get(x.name)
                sources = self._makers(operand, self._plan.views.get(operand)) if operand else []
                if at < changing and (at or plan.graph.readers[x]):
                    self.boxes.append(entrance(x.name, "carried" if at else "counter", sources, frame))
                    self.boxes[-1].shape = format_shape(x.shape)
                    sources = self.boxes[-1:]
                given.append(sources)
            inner = _Wiring(self._written, plan, given, frame)
            self.boxes += inner.boxes
            results += [box for boxes in inner.results for box in boxes]
        handed = {source for box in self.boxes[start:] for source in box.sources}
        return [*(box for box in read if box not in handed), *results]

    def _makers(self, value: Value, view: View | None) -> list[Box]:
        return self._sources(view) if view else self._unplaced.get(value, [])

    def _sources(self, view: View) -> list[Box]:
        found = self._writers[view.buffer]
        return [box for part, box in found if len(found) == 1 or _overlap(part, view)]


def _box(written: Written, step: Step) -> Box:
    box = Box("step", step.name, step.kernel, "shape", step=step)
    box.shape = format_shape(step.writes[0].shape) if step.writes else ""
    box.lines = [f"{step.backend} · {step.precision} · {step.layout}"]
    if not step.origin:
        return box
    name = step.name
    box.scope = written.nodes[name].modules
    box.label = written.nodes[name].module if is_pytorch_stack(box.scope) else ""
    box.nodes = list(step.origin)
    if step.kernel == OPEN_SIZES:
        box.title, box.family = "Sizes from the data", "other"
        box.lines[:0] = [f"{plural(len(box.nodes), 'node')}, planned during the run"]
    elif step.ops:  # otherwise it only moves data about for its node
        box.title, box.family = written.nodes[name].op_type, written.family(name)
        box.lines[:0] = [step.kernel] * (step.kernel != box.title)
        fused = [(written.nodes[other].op_type, written.family(other)) for other in box.nodes[1:]]
        box.tags = [tag for tag in fused if tag[1] != "quantization"]
    return box


def _same_place(a: View, b: View) -> bool:
    return (a.offset, a.shape, a.strides) == (b.offset, b.shape, b.strides)


def _overlap(a: View, b: View) -> bool:
    """Whether two views of a buffer share an element, as the parts of a concatenation do not."""
    return bool(np.shares_memory(_phantom(a), _phantom(b)))


def _phantom(view: View) -> Array:
    """An array with the view's addresses, for comparing them. Nothing may read it."""
    start = as_strided(_ANCHOR, (view.offset + 1,), (1,), writeable=False)[view.offset :]
    return as_strided(start, view.shape, view.strides, writeable=False)
