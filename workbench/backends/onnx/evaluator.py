"""onnx.reference, with our own operators in place of those that it gets wrong."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from workbench.errors import require
from workbench.graph.graph import Value
from workbench.ops import OnnxNode
from workbench.ops.pooling import lowest
from workbench.ops.window import Window, paired
from workbench.tensors.types import Array


class MaxPool(OpRun):
    """With the indices, which onnx.reference counts from the start of each channel for some strides."""

    def _run(self, x: Array, *, kernel_shape: list[int], auto_pad: str, **options: Any) -> tuple[Array, ...]:
        axes = len(kernel_shape)
        strides, dilations = (tuple(options.get(name) or [1] * axes) for name in ("strides", "dilations"))
        padding: Any = auto_pad.lower() if "SAME" in auto_pad else paired(options.get("pads") or [0, 0] * axes)
        window = Window(tuple(kernel_shape), strides, dilations, padding, bool(options.get("ceil_mode")))
        area = math.prod(x.shape[2:])
        pixels = np.arange(area).reshape(x.shape[2:], order="F" if options.get("storage_order") else "C")
        places = np.arange(math.prod(x.shape[:2])).reshape(*x.shape[:2], *[1] * axes) * area + pixels
        values = np.stack([*window.taps(x, lowest(x.dtype))])
        indices = np.stack([*window.taps(places, -1)])
        best = values.max(0)
        first = ((indices >= 0) & ((values == best) | (values != values))).argmax(0, keepdims=True)
        return (best, np.take_along_axis(indices, first, 0)[0])[: len(self.onnx_node.output)]


class ZipMap(OpRun):
    """A dict by class for each row of scores. onnx.reference has none."""

    op_domain = "ai.onnx.ml"

    def run(self, scores: Array, **_: Any) -> tuple[list[dict[Any, float]]]:  # type: ignore[override]
        keys = getattr(self, "classlabels_strings", None) or getattr(self, "classlabels_int64s", None) or []
        fits = scores.ndim in (1, 2) and scores.shape[-1] == len(keys)
        require(fits, f"{len(keys)} classes do not fit scores of shape {list(scores.shape)}")
        return ([dict(zip(keys, row, strict=True)) for row in np.atleast_2d(scores).tolist()],)

    _run = run


class Optional(OpRun):
    """The value itself, or None. onnx.reference wraps it in a list, which its other operators take for a value."""

    def run(self, x: Any = None, **_: Any) -> tuple[Any]:  # type: ignore[override]
        return (x,)

    _run = run


def evaluator_for(op: OnnxNode, inputs: Sequence[Value]) -> ReferenceEvaluator:
    return ReferenceEvaluator(op.typed_model(inputs), new_ops=[MaxPool, Optional, ZipMap])


def obstacle(op: OnnxNode, inputs: Sequence[Value]) -> str | None:
    """Why the node cannot be evaluated, if it cannot."""
    domain, _, op_type = op.name.rpartition(".")
    known = onnx.defs.get_schema(op_type, op.source.version, domain).attributes
    if unknown := [name for name in op.attributes if name not in known]:
        return f"attribute {unknown[0]!r} is not supported"
    if op.name in ("GRU", "LSTM", "RNN"):  # those of onnx.reference ignore lengths, clipping and activations
        return op.reason
    if op.name == "ConvTranspose" and "output_shape" in op.attributes:
        return "output_shape needs an input of fixed sizes"
    try:
        evaluator_for(op, inputs)
    except (LookupError, RuntimeError, TypeError, ValueError) as problem:  # it has no other way to be asked
        return f"onnx.reference cannot run it: {str(problem).splitlines()[0][:200]}"
    return None
