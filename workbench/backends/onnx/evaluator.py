"""onnx.reference, with our own operators in place of those that it gets wrong."""

import math
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from workbench import ops
from workbench.backends.onnx.loops import Loop, Scan
from workbench.backends.onnx.recurrent import ACTIVATIONS, GRU, LSTM, RNN
from workbench.ops.onnx_node import all_nodes
from workbench.tensors.types import Array


class Softmax(OpRun):
    """Before opset 13 it works on `axis` and all later axes together. It comes here from inside a subgraph."""

    def apply(self, x: Array, axis: int) -> Any:
        return ops.Softmax(axis).evaluate(x)

    def _run(self, x: Array, **_: Any) -> tuple[Array]:
        old = self.run_params["opsets"][""] < 13
        axis = next((item.i for item in self.onnx_node.attribute if item.name == "axis"), 1 if old else -1)
        rows = x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:])) if old else x
        return (self.apply(rows, 1 if old else axis).reshape(x.shape).astype(x.dtype),)


class LogSoftmax(Softmax):
    def apply(self, x: Array, axis: int) -> Any:
        return ops.LogSoftmax(axis).evaluate(x)


class Hardmax(Softmax):
    def apply(self, x: Array, axis: int) -> Any:
        return np.indices(x.shape, sparse=True)[axis] == x.argmax(axis, keepdims=True)


def evaluator_for(model: onnx.ModelProto) -> ReferenceEvaluator:
    return ReferenceEvaluator(model, new_ops=[GRU, Hardmax, LSTM, LogSoftmax, Loop, RNN, Scan, Softmax])


def obstacle(model: onnx.ModelProto) -> str | None:
    """Why the model cannot be evaluated, if it cannot."""
    opsets = {opset.domain: opset.version for opset in model.opset_import}
    for node in all_nodes(model.graph.node):
        if not onnx.defs.has(node.op_type, opsets.get(node.domain, 0), node.domain):
            return f"the {node.op_type} inside it is not implemented"
        schema = onnx.defs.get_schema(node.op_type, opsets[node.domain], node.domain)
        for item in node.attribute:
            if item.name not in schema.attributes:
                return f"attribute {item.name!r} is not supported"
            if item.name == "activations" and any(name.decode().lower() not in ACTIVATIONS for name in item.strings):
                return "one of its activations is not implemented"
    try:
        evaluator_for(model)
    except (RuntimeError, TypeError, ValueError) as problem:  # the evaluator has no other way to be asked
        return f"onnx.reference cannot run it: {str(problem).splitlines()[0][:200]}"
    return None
