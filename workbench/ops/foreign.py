"""A source node that did not lower to our operators."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Op, Value
from workbench.graph.source import SourceNode
from workbench.ops.sequences import SequenceType
from workbench.tensors.types import TensorType

__all__ = ["Foreign"]


@dataclass(frozen=True)
class Foreign(Op):
    """Holds the node's place, so that the model still loads and displays. `reason` says what we lack.

    It has an input and a result for each of the source node's that is not absent. `types` are the results' types as far
    as they are known. `reason` is "" where the only trouble is an input of unknown type. A backend may claim a
    subclass. If the trouble may pass once the inputs' ranks are known, `lower_again` tries the lowering then.
    """

    source: SourceNode
    reason: str
    types: tuple[TensorType, ...]
    lower_again: Callable[[GraphBuilder, Sequence[Value]], Sequence[Value]] | None = field(
        default=None, repr=False, compare=False, kw_only=True
    )

    foldable = False

    @property
    def name(self) -> str:
        return self.source.op_type

    @property
    def attributes(self) -> dict[str, Any]:
        return dict(self.source.attributes)

    def expand(self, b: GraphBuilder, *inputs: Value) -> Sequence[Value] | None:
        if self.lower_again is None or any(map(has_unknown_rank, inputs)):
            return None
        return self.lower_again(b, inputs)

    def infer(self, *inputs: Value) -> tuple[TensorType, ...]:
        return self.types


def has_unknown_rank(x: Value) -> bool:
    return x.shape is None and not isinstance(x.type, SequenceType)
