"""The graph as it is executed: a box for each step of a plan, with the source nodes that were fused into it."""

from collections import defaultdict

import numpy as np
from numpy.lib.stride_tricks import as_strided

from workbench.backends.base import Step
from workbench.backends.memory import Buffer, View, is_placeable
from workbench.graph.graph import Node, Value
from workbench.graph.source import is_pytorch_stack
from workbench.runtime.plan import Plan
from workbench.tensors.types import Array
from workbench.views.graph.diagram import Box
from workbench.views.graph.written import Written
from workbench.views.text import format_shape

_ANCHOR = np.zeros(1, np.uint8)


def executed(written: Written, plan: Plan) -> list[Box]:
    """The steps, wired by the memory that they read and write."""
    source = written.model.source
    graph = plan.graph
    boxes = [written.end(name) for name in source.inputs]
    writers: dict[Buffer, list[tuple[View, Box]]] = defaultdict(list)
    for box, view in zip(boxes, plan.inputs, strict=True):
        if view is not None:
            writers[view.buffer].append((view, box))
    # A value whose size depends on the data is in no buffer, so its way is found from the graph.
    unplaced: dict[Value, Box] = dict(zip(graph.inputs, boxes, strict=True))
    nodes: dict[tuple[frozenset[str], tuple[str, ...]], list[Node]] = defaultdict(list)
    for node in graph.nodes:
        nodes[frozenset(node.origin), (node.op.name,)].append(node)

    def sources(view: View) -> list[Box]:
        found = writers[view.buffer]
        return [box for part, box in found if len(found) == 1 or _overlap(part, view)]

    for step in plan.steps:
        boxes.append(box := _box(written, step))
        found = [each for view in step.reads for each in sources(view)]
        if alike := nodes[frozenset(step.origin), step.ops]:
            node = alike.pop(0)
            found += [unplaced[x] for x in node.inputs if x in unplaced and not is_placeable(x)]
            unplaced.update(dict.fromkeys(node.outputs, box))
        box.sources = list(dict.fromkeys(found))
        for view in step.writes:
            kept = [(part, each) for part, each in writers[view.buffer] if not _same_place(part, view)]
            writers[view.buffer] = [*kept, (view, box)]
    for name, value, view in zip(graph.output_names, graph.outputs, plan.outputs, strict=True):
        boxes.append(written.end(name, sources(view) if view else [unplaced[value]] if value in unplaced else []))
    return boxes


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
    if step.ops:  # otherwise it only moves data about for its node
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
