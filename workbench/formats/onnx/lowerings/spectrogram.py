"""The short-time Fourier transform, as a convolution with sines and cosines."""

import numpy as np

from workbench import ops
from workbench.errors import UnsupportedError, require
from workbench.formats.attributes import Attributes
from workbench.formats.decompositions.operands import number
from workbench.formats.onnx.dialect import lowers
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.tensors.types import Array

_LONGEST_FRAME = 4096  # the filters grow with its square


@lowers("STFT")
def stft(
    b: GraphBuilder, attrs: Attributes, x: Value, step: Value, window: Value | None = None, length: Value | None = None
) -> Value:
    """A signal is [batch, samples, 1 or 2], by whether it is complex. PyTorch writes a real one without that axis."""
    x = b.add(ops.Unsqueeze(), x, [2]) if x.rank == 2 else x
    require(x.rank == 3, f"{x.type} is not a batch of signals")
    frame = number(length, "the frame's length") if length else window.dims[0] if window else x.dims[1]
    parts = x.dims[2]
    if frame is None or frame > _LONGEST_FRAME or parts not in (1, 2):
        raise UnsupportedError(f"it needs frames of a fixed length up to {_LONGEST_FRAME}, and a fixed last axis")
    stride = number(step, "the frame's step")
    require(frame > 0 and stride > 0, f"there are no frames of length {frame} and step {stride}")
    bins = frame // 2 + 1 if attrs.get("onesided", 1) else frame
    filters = b.constant(_filters(bins, frame)[:, :parts], x.dtype)
    if window is not None:
        filters = b.add(ops.Mul(), filters, window)
    conv = ops.Conv(strides=(stride,), dilations=(1,), padding=((0, 0),))
    spectra = b.add(conv, b.add(ops.Transpose((0, 2, 1)), x), filters)
    return b.add(ops.Reshape(), b.add(ops.Transpose((0, 2, 1)), spectra), [0, 0, bins, 2])


def _filters(bins: int, frame: int) -> Array:
    """[2 * bins, 2, frame]: each bin's real and imaginary part, from the signal's real and imaginary part."""
    angles = np.outer(np.arange(bins), np.arange(frame)) % frame * (2 * np.pi / frame)
    cos, sin = (wave(angles).round(15) for wave in (np.cos, np.sin))  # so that sin(pi) is 0
    return np.stack([cos, sin, -sin, cos], 1).reshape(2 * bins, 2, frame)
