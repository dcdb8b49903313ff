"""Pictures as cameras and editors save them, brought to one form: upright H x W x 3 uint8 RGB."""

import io
import os
from contextlib import nullcontext
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from workbench.errors import InputError, ModelError
from workbench.formats.impostors import explain_download
from workbench.limits import reports_memory, require_memory
from workbench.tensors.types import Array, describe

ImageSource: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | Image.Image | Array

_BYTES_A_PIXEL = 16  # Pillow stores four, and a picture is copied as it is turned and converted


@reports_memory
def read_image(source: ImageSource) -> Array:
    """A new, upright H x W x 3 uint8 RGB array, from a path, a file's bytes, an open file, a PIL image or an array.

    EXIF orientation is applied, 16-bit samples are scaled, and transparent pixels are laid over white. An array is
    H x W or H x W x (1, 2, 3 or 4), and holds 0..255, or uint16, or floats of 0..1.
    """
    if isinstance(source, np.ndarray):
        is_ready = source.dtype == np.uint8 and source.shape[2:] == (3,) and source.size
        return np.array(source, order="C") if is_ready else _to_rgb(_from_array(source))
    if isinstance(source, bytes | bytearray | memoryview):
        source = io.BytesIO(source)
    if isinstance(source, str | os.PathLike):
        what, source = f"image {os.fspath(source)!r}", os.path.expanduser(source)  # noqa: PTH111 (keeps the spelling)
    elif isinstance(source, Image.Image) or hasattr(source, "read"):
        what = "the image"
    else:
        raise InputError(f"an image is a path, bytes, a PIL image or an array, not {type(source).__name__}")
    try:
        if isinstance(source, Image.Image):
            return _to_rgb(ImageOps.exif_transpose(source))
        with Image.open(source) as image:
            if image.format == "EPS":  # Pillow would hand it to Ghostscript, which runs it as a program
                raise InputError(f"{what} is PostScript; save it as PNG")
            require_memory(_BYTES_A_PIXEL * image.width * image.height, f"its {image.width} x {image.height} size")
            return _to_rgb(ImageOps.exif_transpose(image))
    except UnidentifiedImageError as problem:
        if cause := _impostor(source):
            raise InputError(f"cannot read {what}: {cause}") from problem
        raise InputError(
            f"{what} is empty, damaged or not a picture of a known kind; save it as JPEG, PNG, WebP, TIFF, BMP or PPM"
        ) from problem
    except (Image.DecompressionBombError, ModelError) as problem:
        raise InputError(f"{what} has too many pixels; make it smaller. {problem}") from problem
    except (OSError, ValueError, SyntaxError, EOFError) as problem:
        cause = getattr(problem, "strerror", None) or f"it is damaged or cut short ({problem})"
        raise InputError(f"cannot read {what}: {cause}") from problem


def luma(pixels: Array) -> Array:
    """The H x W uint8 brightness of an RGB picture, by the weights of ITU-R 601."""
    return np.array(Image.fromarray(pixels).convert("L"))


def to_bytes(pixels: Array) -> Array:
    """Real pixel values, rounded and clipped to uint8. NaN is black."""
    return np.clip(np.rint(np.nan_to_num(pixels)), 0, 255).astype(np.uint8)  # type: ignore[no-any-return]


def _impostor(source: Any) -> str | None:
    """What a file that Pillow does not know really is. `source` is a path or an open file."""
    try:
        with Path(source).open("rb") if isinstance(source, str) else nullcontext(source) as file:
            file.seek(0)
            head = file.read(4096)
    except (OSError, AttributeError):
        return None
    if head[4:12] in (b"ftypheic", b"ftypheix", b"ftypmif1"):
        return "it is a HEIC photo; export it as JPEG"
    return explain_download(head)


def _to_rgb(image: Image.Image) -> Array:
    # Pillow's own conversion clips deep samples at 255, and uncovers the colour under transparent pixels.
    if image.mode.startswith("I"):
        samples = np.asarray(image)
        image = _from_array(samples.astype(np.uint16) if 0 <= samples.min() <= samples.max() < 2**16 else samples)
    elif image.mode == "F":
        image = _from_array(np.asarray(image))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def _from_array(array: Array) -> Image.Image:
    what = f"an image array of {describe(array.dtype, array.shape)}"
    if array.ndim == 3 and array.shape[0] in (1, 3) and array.shape[2] > 4:
        raise InputError(f"{what} seems to have its channels first; try image.transpose(1, 2, 0)")
    if array.ndim not in (2, 3) or array.size == 0 or array.shape[2:] > (4,) or array.dtype.kind not in "buif":
        raise InputError(f"{what} is not one picture: that is H x W, or H x W x 3 or 4, of numbers")
    low, high = array.min(), array.max()
    if array.dtype.kind == "u" and array.itemsize == 2:
        array = to_bytes(array / np.float32(257))
    elif array.dtype.kind in "bf" and 0 <= low <= high <= 1:
        array = to_bytes(array * np.float32(255))
    elif not 0 <= low <= high <= 255 or (array.dtype.kind == "f" and high < 2):  # the latter is 0..1 with overshoot
        raise InputError(f"{what} runs from {low:.4g} to {high:.4g}; clip or scale it to 0..1 or 0..255")
    elif array.dtype != np.uint8:
        array = to_bytes(array)
    return Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)
