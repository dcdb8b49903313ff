"""Which nodes the cpu backend takes, and who makes the steps for each."""

from collections.abc import Callable, Sequence
from itertools import groupby

from workbench import ops
from workbench.backends import instructions, movement
from workbench.backends.base import Backend, LoopEnds, Options, Repeater, Segment, Step
from workbench.backends.cpu import custom, rewrites
from workbench.backends.cpu.executor.launch import Launch
from workbench.backends.cpu.executor.native_loop import NativeLoop, can_repeat
from workbench.backends.cpu.executor.segment import Joined, NativeSegment
from workbench.backends.cpu.executor.thread_pool import ThreadPool
from workbench.backends.cpu.fusion.patterns import EPILOGUE, LAYER_CHAIN, fusions
from workbench.backends.cpu.operators import (
    attention,
    axes,
    bookkeeping,
    conv_transpose,
    convolution,
    elementwise,
    gathers,
    integers,
    matmul,
    recurrent,
    sampling,
    scans,
    scatters,
    selections,
    typed,
)
from workbench.backends.cpu.operators.builder import CpuStepBuilder
from workbench.backends.fusion import Fusion
from workbench.backends.memory import Memory, View, is_placeable
from workbench.backends.reference import PythonSegment
from workbench.graph.graph import Graph, Node, Op, Value
from workbench.ops.fused import Attention
from workbench.ops.integer import IntegerPair
from workbench.tensors.types import FLOAT32

# Each is given the nodes of a group that are still to do, emits steps for the first few, and says how many those were.
_Emit = Callable[[CpuStepBuilder, Sequence[Node]], int]


def _emit_elementwise(builder: CpuStepBuilder, nodes: Sequence[Node]) -> int:
    return convolution.emit_with_prologue(builder, nodes) or elementwise.emit_elementwise(builder, nodes)


_ARITHMETIC: dict[type[Op], _Emit] = {
    ops.Conv: convolution.emit_layers,
    ops.Pool: convolution.emit_layers,
    ops.ConvTranspose: conv_transpose.emit_conv_transpose,
    ops.MatMul: matmul.emit_matmul,
    Attention: attention.emit_attention,
    **dict.fromkeys(instructions.ELEMENTWISE, _emit_elementwise),
    **axes.EMITTERS,
}
_INDEXING = gathers.EMITTERS | scatters.EMITTERS | sampling.EMITTERS
_EMITTERS = _ARITHMETIC | _INDEXING | movement.EMITTERS | integers.EMITTERS | recurrent.EMITTERS


class Cpu(Backend):
    name = "cpu"

    def __init__(self, threads: int) -> None:
        super().__init__(threads)
        self._pool: ThreadPool | None = None
        self._custom = dict(custom.KERNELS)

    def prepare(self, graph: Graph) -> Graph:
        """A node for which a user has registered a kernel must stay as it is, so then nothing is rewritten."""
        return graph if any(map(self._is_custom, graph.nodes)) else rewrites.for_cpu(graph)

    def decline(self, node: Node) -> str | None:
        op = node.op
        values = (*node.inputs, *node.outputs)
        if isinstance(op, ops.Foreign):
            return op.reason
        if self._is_custom(node) or selections.takes(node) or bookkeeping.takes(node):
            return None
        if _emitter(node) is None:
            return f"there is no kernel for {op.name}"
        if not all(map(is_placeable, values)) or any(x.constant is None for x in _settings(node)):
            return "its sizes depend on the data, or it is not numeric"
        if isinstance(op, tuple(_ARITHMETIC)) and not (integers.only_chooses(node) or _is_typed(node)):
            data = (x for at, x in enumerate(node.inputs) if at not in op.shape_operands)
            if odd := {x.dtype.name for x in data if x.dtype != FLOAT32}:
                return f"{op.name} has kernels for float32, not {min(odd)}"
        only_moves = isinstance(op, tuple(movement.EMITTERS)) and not isinstance(op, ops.Gather)
        if not only_moves and node.output.type.size and not node.inputs[0].type.size:
            return "an input is empty"
        if (product := integers.product_before(node)) is not None:
            return self.decline(product)
        parts = (integers, convolution, instructions, movement, gathers, scatters, sampling, recurrent)
        reasons = (part.decline(node) for part in parts)
        return next(filter(None, reasons), None)

    def claim(self, graph: Graph, free: Sequence[Node]) -> list[list[Node]]:
        """An integer product with the node that requantizes its sums, which are never stored."""
        pairs = [[product, node] for node in free if (product := integers.product_before(node)) is not None]
        available = set(free)
        return [pair for pair in pairs if pair[0] in available and not any(map(self.decline, pair))]

    def fusions(self) -> Sequence[Fusion]:
        return fusions(apart=lambda node: self._is_custom(node) or _is_typed(node))

    def emit(self, group: Sequence[Node], memory: Memory, options: Options) -> list[Step]:
        builder = CpuStepBuilder(memory, self.threads, options)
        if self._is_custom(group[0]):
            self._custom[type(group[0].op)].emit(builder, group[0])
            return builder.steps
        if bookkeeping.takes(group[0]):
            return [bookkeeping.bookkeeping_step(group[0], memory)]
        if selections.takes(group[0]):
            return [selections.selection_step(group[0], memory)]
        while group:
            first = group[0]
            if first.output.type.size == 0:
                for y in first.outputs:
                    memory.place(y)
                used = 1
            else:
                emit = _emitter(first)
                assert emit is not None
                used = emit(builder, group)
            if used < len(group):
                fusion = EPILOGUE if isinstance(group[used].op, ops.Elementwise | IntegerPair) else LAYER_CHAIN
                builder.explain_miss(fusion, group[used - 1], group[used], "there is no kernel that computes both")
            group = group[used:]
        return builder.steps

    def deliver(self, value: Value, memory: Memory) -> tuple[View, list[Step]]:
        builder = CpuStepBuilder(memory, self.threads, Options())
        return movement.in_order(builder, memory[value], None, []), builder.steps

    def link(self, steps: Sequence[Step]) -> Segment:
        runs = groupby(steps, lambda step: isinstance(step.work, Launch))
        segments: list[Segment] = [
            NativeSegment(list(some), self._get_pool) if native else PythonSegment(list(some)) for native, some in runs
        ]
        return segments[0] if len(segments) == 1 else Joined(segments, self.threads)

    def link_loop(self, steps: Sequence[Step], ends: LoopEnds) -> Repeater | None:
        return NativeLoop(steps, ends, self._get_pool) if can_repeat(steps, ends) else None

    def thread_ids(self) -> list[int]:
        return [] if self._pool is None else self._pool.thread_ids()

    def close(self) -> None:
        if self._pool is not None:
            self._pool.close()

    def _is_custom(self, node: Node) -> bool:
        return type(node.op) in self._custom and self._custom[type(node.op)].takes(node)

    def _get_pool(self) -> ThreadPool:
        self._pool = self._pool or ThreadPool(self.threads)
        return self._pool


def _is_typed(node: Node) -> bool:
    """Whether it has one of the kernels that serve other types than float32 too."""
    return typed.takes(node) or scans.takes(node)


def _emitter(node: Node) -> _Emit | None:
    if scans.takes(node):
        return scans.emit_scan
    if typed.takes(node):
        return typed.emit_typed
    return next((_EMITTERS[kind] for kind in type(node.op).__mro__ if kind in _EMITTERS), None)


def _settings(node: Node) -> list[Value]:
    return [x for at, x in enumerate(node.inputs) if at in node.op.shape_operands]
