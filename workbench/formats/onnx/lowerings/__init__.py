"""ONNX's operators in terms of ours. Importing a module here enters its lowerings in the dialect."""

from workbench.formats.onnx.dialect import DIALECT
from workbench.formats.onnx.lowerings import (  # noqa: F401
    by_function,
    control,
    einsum,
    elementwise,
    experimental,
    layers,
    masks,
    microsoft,
    microsoft_attention,
    microsoft_blocks,
    microsoft_decoders,
    microsoft_norms,
    microsoft_quantized,
    normalization,
    pieces,
    quantized,
    recurrent,
    reductions,
    resize,
    sampling,
    sequences,
    shapes,
    spectrogram,
)

__all__ = ["DIALECT"]
