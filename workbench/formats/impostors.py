"""Files that people take for models, and what to tell them."""

import re

_IMAGE = "it is an image, not a model; give the model first and the image second"
_TORCH = (
    "it is a PyTorch checkpoint or another pickle, which would run code if opened; build its module and pass that "
    "to wb.load(module, example=x), or export it with torch.onnx.export"
)
_PROLOGUE = rb"(?is)(\xef\xbb\xbf)?\s*(?><!--.*?-->\s*|<\?xml.*?>\s*)*+"
# What a download may leave in place of any file.
_DOWNLOADS = {
    rb"(\xef\xbb\xbf)?version https://git-lfs": (
        "it is a Git LFS pointer, not the file itself; run `git lfs pull` or download it"
    ),
    _PROLOGUE + rb"<(!doctype html|html)": (
        "it is a saved web page; download the file itself, through the page's 'raw' or 'download' link"
    ),
    _PROLOGUE + rb'(<error>|\{"error":|(404:? |entry |repository )not found|invalid username or password)': (
        "it is a web server's error message; check the address and your access to it, and download it again"
    ),
}
_LONG_SIGNATURES = {**_DOWNLOADS, rb"\x89PNG\r\n": _IMAGE, rb"(?s)PK\x03\x04.{26,300}data\.pkl": _TORCH}
_SIGNATURES = {
    rb"\Z": "it is empty; the download or copy probably failed, so fetch it again",
    **_LONG_SIGNATURES,
    rb"(?s)\xff\xd8\xff|GIF8[79]a|BM.{4}\0\0\0\0|RIFF.{4}WEBP|II\*\0|MM\0\*|P[56]\s": _IMAGE,
    rb"\x80[\x02-\x05][\x8a\x95}c]": _TORCH,
    rb"(?s)PK\x03\x04|\x1f\x8b\x08|.{257}ustar": "it is an archive; unpack it, and load the model inside",
    rb"\x89HDF\r\n": "it is a Keras HDF5 file; convert it to TFLite or ONNX",
    rb"\x93NUMPY": "it is a NumPy array, not a model",
    rb"GGUF": "it is a GGUF file, which is not supported",
    rb"(?s).{4}ORTM": "it is in ONNX Runtime's own .ort format; load the ONNX file that it was made from",
}


def explain(data: bytes) -> str | None:
    """What the file really is, if it is a known kind of non-model."""
    return _first(_SIGNATURES, data)


def explain_weights(data: bytes) -> str | None:
    """The same for a file of bare numbers, which may begin with any few bytes."""
    return _first(_LONG_SIGNATURES, data)


def explain_download(data: bytes) -> str | None:
    """The same for a file of any other kind, such as labels or a picture."""
    return _first(_DOWNLOADS, data)


def _first(signatures: dict[bytes, str], data: bytes) -> str | None:
    return next((cause for pattern, cause in signatures.items() if re.match(pattern, data[:4096])), None)
