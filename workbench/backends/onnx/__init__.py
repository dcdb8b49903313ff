"""The `onnx` backend: ONNX's long tail of operators, handed node by node to the onnx package's Python evaluator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from workbench.backends.base import Options, Step
from workbench.backends.memory import Memory
from workbench.backends.reference import Reference
from workbench.errors import ModelError, UnsupportedError
from workbench.graph.graph import Node, Op
from workbench.ops import Foreign, OnnxNode

SLOW = "slow: runs in the onnx package's Python evaluator"


class Onnx(Reference):
    """Most models never need it, so the evaluator is imported only for a node that does."""

    name = "onnx"

    def decline(self, node: Node) -> str | None:
        if not isinstance(node.op, OnnxNode):
            return node.op.reason if isinstance(node.op, Foreign) else "it takes only ONNX nodes that are not lowered"
        from workbench.backends.onnx.evaluator import obstacle

        return obstacle(node.op, node.inputs)

    def emit(self, group: Sequence[Node], memory: Memory, options: Options) -> list[Step]:
        from workbench.backends.onnx.evaluator import evaluator_for

        (node,) = group
        assert isinstance(node.op, OnnxNode)
        op = _Evaluated(node.op.name, evaluator_for(node.op, node.inputs))
        return super().emit([replace(node, op=op, notes=(SLOW, *node.notes))], memory, options)


@dataclass(frozen=True)
class _Evaluated(Op):
    op_type: str
    evaluator: Any

    @property
    def name(self) -> str:
        return self.op_type

    def evaluate(self, *inputs: Any, **_: Any) -> tuple[Any, ...]:
        # Some of the evaluator's operators write into their inputs.
        copies = [np.array(x) if isinstance(x, np.ndarray | np.generic) else x for x in inputs]
        try:
            return tuple(self.evaluator.run(None, dict(zip(self.evaluator.input_names, copies, strict=True))))
        except (NotImplementedError, ImportError) as problem:
            raise UnsupportedError(f"the onnx backend cannot run this {self.op_type}: {problem}") from problem
        except (ArithmeticError, AssertionError, AttributeError, LookupError, RuntimeError, TypeError) as problem:
            raise ModelError(str(problem.__cause__ or problem)) from problem
