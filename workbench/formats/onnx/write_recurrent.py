"""Write a recurrent layer, together with the product that feeds it, as ONNX's LSTM, GRU or RNN."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench import ops
from workbench.errors import UnsupportedError
from workbench.formats.onnx.lowerings.recurrent import ACTIVATIONS
from workbench.formats.onnx.write_emitter import Emitter, form
from workbench.formats.onnx.write_recurrent_loop import as_loops
from workbench.graph.graph import Graph, Node, Op, Value
from workbench.graph.rewriter import Replacement, Rewriter, rewrite, rule
from workbench.passes.patterns import made_by
from workbench.tensors.types import FLOAT32, TensorType

_ONNX_EXTRAS = ("lengths", "hidden", "cell", "peepholes")  # in the order of its inputs


@dataclass(frozen=True)
class WholeLayer(Op):
    """ONNX's x, weights, recurrent weights and biases, and then the layer's extras. It exists only to be written."""

    layer: ops.Recurrent
    types: tuple[TensorType, ...]

    foldable = False

    def infer(self, *inputs: Value) -> tuple[TensorType, ...]:
        return self.types


def join_recurrent_layers(graph: Graph) -> Graph:
    return rewrite(graph, [_join]) if any(isinstance(node.op, ops.Recurrent) for node in graph.nodes) else graph


def _is_standard(op: ops.Recurrent) -> bool:
    """Whether ONNX's operator of the same name can do all that this one does."""
    if isinstance(op, ops.LSTM):
        bounds = (op.cell_clip, *op.hidden_range)
        if op.hidden_step or any(map(math.isfinite, bounds)):
            return False
    has_its_functions = all(function.name in ACTIVATIONS for function in op.activations)
    return has_its_functions and op.rounding == "none" and set(op.extras) <= {*_ONNX_EXTRAS, "reset_bias"}


@rule(ops.Recurrent)
def _join(b: Rewriter, node: Node) -> Replacement:
    op = node.op
    assert isinstance(op, ops.Recurrent)
    if not _is_standard(op):
        return None if isinstance(op, ops.GRU) else as_loops(b, node)
    shares, recurrence, *extras = node.inputs
    ways = op.directions
    rows = op.gates * op.size
    x, matrix, bias = _product_of(b, shares, ways * rows)
    weights = b.add(ops.Reshape(), b.add(ops.Transpose((1, 0)), matrix), [ways, rows, -1])
    last_bias = op.named(extras).get("reset_bias") or b.constant(np.zeros((ways, op.size), shares.dtype))
    no_bias = np.zeros((ways, rows - op.size), shares.dtype)
    biases = b.add(ops.Concat(1), b.add(ops.Reshape(), bias, [ways, rows]), no_bias, last_bias)
    return b.add_many(WholeLayer(op, tuple(y.type for y in node.outputs)), x, weights, recurrence, biases, *extras)


def _product_of(b: Rewriter, shares: Value, count: int) -> tuple[Value, Value, Value]:
    """x, a matrix and a bias such that `shares` is x @ matrix + bias. At worst the matrix is the identity."""
    bias = b.constant(np.zeros(count, shares.dtype))
    if (addition := made_by(shares, ops.Add)) and addition.inputs[1].shape == (count,):
        shares, bias = addition.inputs
    if (product := made_by(shares, ops.MatMul)) and len(product.inputs[1].shape or ()) == 2:
        return product.inputs[0], product.inputs[1], bias
    return shares, b.constant(np.eye(count, dtype=shares.dtype)), bias


@form(WholeLayer)
def whole_layer(e: Emitter, op: WholeLayer, *inputs: Value) -> list[Value]:
    layer = op.layer
    extras = layer.named(inputs[4:])
    attributes: dict[str, Any] = {"hidden_size": layer.size, "direction": layer.direction}
    if layer.activations:
        attributes["activations"] = [function.name for function in layer.activations]
        taken = [function[1 : 1 + len(ACTIVATIONS[function.name])] for function in layer.activations]
        attributes["activation_alpha"] = [float(numbers[0]) for numbers in taken if numbers] or None
        attributes["activation_beta"] = [float(numbers[1]) for numbers in taken if numbers[1:]] or None
    if math.isfinite(layer.clip):
        attributes["clip"] = float(layer.clip)
    if isinstance(layer, ops.GRU):
        attributes["linear_before_reset"] = int(layer.linear_before_reset)
    if isinstance(layer, ops.LSTM):
        attributes["input_forget"] = int(layer.coupled)

    dtype = inputs[0].dtype
    runnable = dtype if dtype == np.float16 else FLOAT32  # ONNX Runtime has no other kernels
    operands = [*inputs[:4], *map(extras.get, _ONNX_EXTRAS)]
    operands = [e.cast(x, runnable) if x is not None and x.dtype == dtype else x for x in operands]
    return [e.cast(y, dtype) for y in e.emit(layer.name, operands, [runnable] * len(op.types), attributes)]


@form(ops.LSTM, ops.GRU, ops.RNN)
def unusual_layer(e: Emitter, op: ops.Recurrent, *inputs: Value) -> Value:
    """One that `join_recurrent_layers` has left. No format has such a layer."""
    raise UnsupportedError(f"ONNX's {op.name} cannot do all that this one does")
