"""Files that people take for models, and what to tell them."""

import re

_IMAGE = "it is an image, not a model; give the model first and the image second"
_TORCH = (
    "it is a PyTorch checkpoint or another pickle, which would run code if opened; export it with torch.onnx.export"
)
_SIGNATURES = {
    rb"\Z": "it is empty; the download or copy probably failed, so fetch it again",
    rb"version https://git-lfs": "it is a Git LFS pointer, not the file itself; run `git lfs pull` or download it",
    rb"(?is)(\xef\xbb\xbf)?\s*(<!--.*?-->\s*)*<(!doctype html|html)": (
        "it is a saved web page; download the file itself, through the page's 'raw' or 'download' link"
    ),
    rb"(?s)\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|BM.{4}\0\0\0\0|RIFF.{4}WEBP|II\*\0|MM\0\*|P[56]\s": _IMAGE,
    rb"(?s)PK\x03\x04.{26,300}data\.pkl|\x80[\x02-\x05][\x8a\x95}c]": _TORCH,
    rb"PK\x03\x04|\x1f\x8b\x08": "it is an archive; unpack it, and load the model inside",
    rb"\x89HDF\r\n": "it is a Keras HDF5 file; convert it to TFLite or ONNX",
    rb"\x93NUMPY": "it is a NumPy array, not a model",
    rb"GGUF": "it is a GGUF file, which is not supported",
}


def explain(data: bytes) -> str | None:
    """What the file really is, if it is a known kind of non-model."""
    return next((cause for pattern, cause in _SIGNATURES.items() if re.match(pattern, data[:4096])), None)
