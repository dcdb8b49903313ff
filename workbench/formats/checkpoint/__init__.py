"""Checkpoints of transformers and timm: weights in safetensors and a `config.json`, but no graph.

The graph is built here, in ONNX's operators, for the architectures that we know.
"""

from workbench.formats.checkpoint.reader import read, recognises

__all__ = ["read", "recognises"]
