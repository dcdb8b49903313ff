"""Checkpoints of transformers and timm: weights in safetensors and a `config.json`, but no graph.

A few classifiers' graphs are built here, in ONNX's operators. PyTorch exports the rest.
"""

from workbench.formats.checkpoint.reader import read, recognises

__all__ = ["read", "recognises"]
