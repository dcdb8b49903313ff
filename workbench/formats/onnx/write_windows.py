"""The ONNX forms of convolution and pooling."""

from typing import Any

import numpy as np

from workbench import ops
from workbench.errors import UnsupportedError
from workbench.formats.onnx.write_emitter import Emitter, form
from workbench.graph.graph import Value
from workbench.ops.pooling import lowest
from workbench.ops.window import Pads, Window


@form(ops.Conv)
def conv(e: Emitter, op: ops.Conv, x: Value, weights: Value, bias: Value | None = None) -> Value:
    steps: dict[str, Any] = {"strides": op.strides, "dilations": op.dilations, "group": op.groups}
    if not isinstance(op.padding, str):
        return e.add("Conv", x, weights, bias, pads=_flat(op.padding), **steps)
    window = op.window(weights.sizes)
    padding = _padding(window, x)
    return e.add("Conv", x if padding else _padded(e, window, x, 0), weights, bias, **padding, **steps)


@form(ops.ConvTranspose)
def conv_transpose(e: Emitter, op: ops.ConvTranspose, x: Value, weights: Value, bias: Value | None = None) -> Value:
    """ONNX's pads only cut, and its `output_padding` is less than a stride. A Pad grows the result by any more."""
    cuts = np.array(op.cuts(weights.sizes if isinstance(op.padding, str) else ()))
    grown = np.maximum(-cuts, 0)
    extra = np.minimum(grown[:, 1], np.array(op.strides) - 1)
    grown[:, 1] -= extra
    attributes = {"pads": np.maximum(cuts, 0).T.ravel().tolist(), "output_padding": extra.tolist()}
    attributes |= {"strides": op.strides, "dilations": op.dilations, "group": op.groups}
    if not grown.any():
        return e.add("ConvTranspose", x, weights, bias, **attributes)
    y = e.add("Pad", e.add("ConvTranspose", x, weights, **attributes), _flat(((0, 0), (0, 0), *grown.tolist())))
    return y if bias is None else e.add("Add", y, e.add("Reshape", bias, [-1] + [1] * len(cuts)))


@form(ops.MaxPool, ops.AveragePool)
def pool(e: Emitter, op: ops.Pool, x: Value) -> Value:
    window, ceil = op.window, op.ceil and not isinstance(op.padding, str)  # SAME leaves no partial window
    attributes: dict[str, Any] = {"kernel_shape": op.kernel, "strides": op.strides, "ceil_mode": ceil}
    attributes["dilations"] = op.dilations if max(op.dilations) > 1 else None
    counted = op.count_padding if isinstance(op, ops.AveragePool) else None
    padding = _padding(window, x)
    afters = padding.get("pads", ())[len(op.kernel) :]
    if ceil and any(after + step > span for after, step, span in zip(afters, op.strides, window.spans, strict=True)):
        e.needs(22)  # the first that drops a last window which would start in the padding
    # ONNX Runtime takes only pads that are smaller than the kernel, and a dilated kernel can need larger ones.
    if padding and all(pad < size for pad, size in zip(padding.get("pads", ()), op.kernel * 2, strict=False)):
        return e.add(op.name, x, **attributes, **padding, count_include_pad=counted)
    if ceil:
        raise UnsupportedError("ceil mode cannot be combined with pads as large as the kernel")
    y = e.add(op.name, _padded(e, window, x, lowest(x.dtype) if counted is None else 0), **attributes)
    if counted is False:
        ones = e.add("Expand", e.constant(1, x.dtype), e.add("Shape", x))
        return e.add("Div", y, e.add(op.name, _padded(e, window, ones, 0), **attributes))
    return y


def _flat(pads: Pads) -> list[int]:
    """In ONNX's order: all the starts, then all the ends."""
    return [pair[end] for end in (0, 1) for pair in pads]


def _padding(window: Window, x: Value) -> dict[str, Any]:
    """The window's padding as an attribute, or nothing if no attribute says it to every runtime."""
    if not isinstance(window.padding, str):
        return {"pads": _flat(window.padding)}
    sizes = (None,) * len(window.kernel) if x.shape is None else x.shape[2:]
    axes = list(zip(sizes, window.strides, window.spans, strict=True))
    if all(size is not None or stride == 1 or span == 1 for size, stride, span in axes):
        return {"pads": _flat(window.pads([size or 1 for size in sizes]))}
    if max(window.dilations) == 1 and all(span >= stride for _, stride, span in axes):
        return {"auto_pad": window.padding.upper()}
    return {}


def _padded(e: Emitter, window: Window, x: Value, fill: float) -> Value:
    """`x` with the window's padding around it. SAME is worked out from the sizes when the model runs."""
    axes = list(range(2, 2 + len(window.kernel)))
    if pads := _padding(window, x).get("pads"):
        return e.add("Pad", x, pads, fill, axes)
    last = e.add("Sub", e.add("Shape", x, start=2), 1)
    beyond_last_start = e.add("Mod", last, np.array(window.strides))
    total = e.add("Max", e.add("Sub", np.array(window.spans) - 1, beyond_last_start), 0)
    half = e.add("Div", total, 2)
    sides = [half, e.add("Sub", total, half)]
    return e.add("Pad", x, e.add("Concat", *sides[:: 1 if window.padding == "same_upper" else -1], axis=0), fill, axes)
