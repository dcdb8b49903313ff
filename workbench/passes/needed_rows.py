"""Compute only the tokens that are read. A transformer that classifies keeps one token of its last block's result."""

from collections import Counter

import numpy as np

from workbench import ops
from workbench.graph.graph import Graph, Node, Op, Value
from workbench.graph.rewriter import Replacement, Rewriter, rewrite, rule
from workbench.ops.axes import known
from workbench.tensors.types import FLOAT32

_NOTE = "only the rows that are read later are computed"
_LONGEST = 64  # nodes before the one that picks the rows


def keep_needed_rows(graph: Graph) -> Graph:
    """Move a choice of rows up the graph, past the nodes that treat each row by itself and serve nothing else."""
    for at in reversed(range(len(graph.nodes))):
        picker = graph.nodes[at]
        rows = _rows_picked(picker)
        if rows is not None:
            narrowed = _narrowed(graph, picker, graph.nodes[max(at - _LONGEST, 0) : at])
            if any(isinstance(node.op, ops.MatMul) for node in narrowed):
                return _rewritten(graph, picker, rows, narrowed)
    return graph


def _rows_picked(node: Node) -> range | None:
    """The rows that the node takes from the second axis from the end, if it does only that and they are few."""
    if not isinstance(node.op, ops.Gather | ops.Slice):
        return None
    x, *settings = node.inputs
    if x.dtype != FLOAT32 or not x.type.is_static or x.rank < 2 or any(each.constant is None for each in settings):
        return None
    every = range(x.sizes[-2])
    row_axis = x.rank - 2
    if isinstance(node.op, ops.Gather):
        (index,) = settings
        if node.op.axis % x.rank != row_axis or index.type.size != 1:
            return None
        (row,) = known(index) or [len(every)]
        rows = every[row:][:1] if row >= -len(every) else every
    else:
        slices = node.op.slices(x.rank, *(known(each) or [] for each in settings))
        kept = [range(size)[part] for size, part in zip(x.sizes, slices, strict=True)]
        rows = kept.pop(row_axis)
        if kept != [range(size) for axis, size in enumerate(x.sizes) if axis != row_axis]:
            return None
    return rows if 0 < len(rows) <= len(every) // 2 and rows.step == 1 else None


def _inputs_by_row(node: Node) -> list[int] | None:
    """The positions of the inputs of which each row of the result needs only its own. None if the node mixes rows."""
    if not all(x.type.is_static for x in (*node.inputs, *node.outputs)):
        return None
    if isinstance(node.op, ops.Elementwise):
        return [at for at, x in enumerate(node.inputs) if x.rank >= 2 and x.sizes[-2] > 1]
    if isinstance(node.op, ops.MatMul):
        return [0] if all(x.rank >= 2 for x in node.inputs) else None
    is_along_rows = isinstance(node.op, ops.Normalize) and node.op.axis % node.output.rank == node.output.rank - 1
    return [0] if is_along_rows else None


def _narrowed(graph: Graph, picker: Node, before: tuple[Node, ...]) -> list[Node]:
    """The nodes of whose results nothing reads the other rows."""
    narrow_reads = Counter([picker.inputs[0]])
    narrowed = []
    for node in reversed(before):
        y = node.output
        if not 0 < narrow_reads[y] == len(graph.readers[y]) or y in graph.output_set:
            continue
        if (places := _inputs_by_row(node)) is not None:
            narrowed.append(node)
            narrow_reads.update(node.inputs[at] for at in places)
    return narrowed


def _rewritten(graph: Graph, picker: Node, rows: range, narrowed: list[Node]) -> Graph:
    # A rule sees a copy of each node, whose outputs are still the old graph's.
    by_result = {node.output: node for node in narrowed}

    def only_rows(b: Rewriter, x: Value) -> Value:
        return x if x.sizes[-2] == len(rows) else b.add(ops.Slice(), x, [rows.start], [rows.stop], [-2], [1])

    @rule(Op)
    def narrow(b: Rewriter, node: Node) -> Replacement:
        if node.output is picker.output:
            return b.add(ops.Reshape(), node.inputs[0], np.array(picker.output.sizes))
        if node.output not in by_result:
            return None
        places = _inputs_by_row(by_result[node.output]) or []
        y = b.add(node.op, *(only_rows(b, x) if at in places else x for at, x in enumerate(node.inputs)))
        y.name = f"part of {node.output.name}"  # it is no longer the file's tensor
        if y.producer is not None and isinstance(node.op, ops.MatMul):
            y.producer.notes = (*node.notes, _NOTE)
        return y

    return rewrite(graph, [narrow], retype=True)
