"""Which of the source nodes that were fused into a step gives the step its name."""

from collections.abc import Iterable

from workbench import ops
from workbench.backends.base import Step
from workbench.graph.graph import Graph, Op

_PRODUCT, _ARITHMETIC, _HELPER = range(3)


class StepNamer:
    """A step goes by the node that does its main work: a convolution, and not the DequantizeLinear in front of it."""

    def __init__(self, lowered: Graph) -> None:
        self._ranks: dict[str, int] = {}
        for node in lowered.all_nodes:
            for name in node.origin:
                self._ranks[name] = min(self._rank_of(name), _rank(node.op))

    def put_main_node_first(self, steps: Iterable[Step]) -> None:
        for step in steps:
            if len(step.origin) > 1:
                step.origin = self._main_first(step.origin)
                step.layers = tuple((self._main_first(origin), macs) for origin, macs in step.layers)

    def _main_first(self, origin: tuple[str, ...]) -> tuple[str, ...]:
        main = min(origin, key=self._rank_of)
        return (main, *(name for name in origin if name != main))

    def _rank_of(self, name: str) -> int:
        return self._ranks.get(name, _HELPER)


def _rank(op: Op) -> int:
    if isinstance(op, ops.Convolution | ops.MatMul):
        return _PRODUCT
    return _HELPER if op.rearranges or isinstance(op, ops.Quantize | ops.Dequantize | ops.Pad) else _ARITHMETIC
