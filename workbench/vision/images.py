"""Pictures as cameras and editors save them, brought to one form: upright H x W x 3 uint8 RGB."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from workbench.errors import InputError, ModelError
from workbench.formats.impostors import explain_download
from workbench.limits import reports_memory, require_memory
from workbench.tensors.types import Array, describe
from workbench.vision import bit_depth
from workbench.vision.pages import DAMAGE, pictures_of, starts_like_video

ImageFile: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | Image.Image
ImageSource: TypeAlias = ImageFile | Array

_BYTES_A_PIXEL = 16  # Pillow stores four, and a picture is copied as it is turned and converted
# What brings the stored pixels upright, for each EXIF orientation but 1.
_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_NOT_PICTURES = {"BUFR", "EPS", "GRIB", "HDF5", "MPEG", "PALM", "PDF", "WMF"}  # Pillow names these but has no decoder
_ENDINGS_THAT_NEED_A_PLUGIN = {".avif", ".heic", ".heif", ".jxl"}
_EXIF_TAG_COUNT = re.compile(rb"(II\*\0\x08\0\0\0|MM\0\*\0\0\0\x08)..", re.DOTALL)  # it follows the header
_USE_STREAM = "pipeline.stream(file) runs each frame, and wb.show of that steps through them"


@reports_memory
def read_image(source: ImageSource) -> Array:
    """A new, upright H x W x 3 uint8 RGB array, from a path, a file's bytes, an open file, a PIL image or an array.

    EXIF orientation is applied, samples of 10 to 16 bits are scaled, and transparent pixels are laid over white. An
    array is H x W or H x W x (1, 2, 3 or 4), and holds 0..255, or uint16, or floats of 0..1.
    A file of several frames is refused; a PIL image stands for the frame that it is at.
    """
    if isinstance(source, np.ndarray):
        is_ready = source.dtype == np.uint8 and source.shape[2:] == (3,) and source.size
        return _copy_of(source) if is_ready else _to_rgb(_from_array(source))
    with open_image(source) as image:
        return _to_rgb(_with_8_bit_samples(image))


@contextmanager
def open_image(source: ImageFile) -> Iterator[Image.Image]:
    """As `open_frames`, for a file that must hold one picture."""
    with open_frames(source) as image:
        if image is not source:
            pictures = pictures_of(image)
            if len(pictures) > 1:
                kind = "pages" if image.format == "TIFF" else "frames"
                raise InputError(f"{_name_of(source)} has {len(pictures):,} {kind}, not one picture; {_USE_STREAM}")
            go_to(image, pictures[0])
        yield image


@contextmanager
def open_frames(source: ImageFile) -> Iterator[Image.Image]:
    """The file as Pillow opens it, not yet decoded. Whatever is wrong with it, now or within, is an `InputError`."""
    what = _name_of(source)
    if isinstance(source, bytes | bytearray | memoryview):
        source = io.BytesIO(source)
    if isinstance(source, str | os.PathLike):
        source = os.path.expanduser(source)  # noqa: PTH111 (keeps the spelling)
    elif not isinstance(source, Image.Image) and not hasattr(source, "read"):
        raise InputError(f"an image is a path, bytes, a PIL image or an array, not {type(source).__name__}")
    try:
        if isinstance(source, Image.Image):
            yield source
            return
        with _open(source) as image:
            if image.format == "EPS":  # Pillow would hand it to Ghostscript, which runs it as a program
                raise InputError(f"{what} is PostScript; save it as PNG")
            if image.format == "MPEG":  # Pillow knows its header, and no more
                raise InputError(f"cannot read {what}: it is a video; {_USE_STREAM}")
            go_to(image, image.tell())
            yield image
    except UnidentifiedImageError as problem:
        if cause := _impostor(source):
            raise InputError(f"cannot read {what}: {cause}") from problem
        raise InputError(
            f"{what} is empty, damaged or not a picture of a known kind; save it as JPEG, PNG, WebP, TIFF, BMP or PPM"
        ) from problem
    except (Image.DecompressionBombError, ModelError) as problem:
        raise InputError(f"{what} has too many pixels; make it smaller. {problem}") from problem
    except DAMAGE as problem:
        if isinstance(source, str) and os.path.isdir(source):  # noqa: PTH112 (does not raise for a name that is too long)
            raise InputError(
                f"cannot read {what}: it is a folder; pipeline.stream(folder) runs each picture"
            ) from problem
        cause = getattr(problem, "strerror", None) or f"it is damaged or cut short ({problem})"
        raise InputError(f"cannot read {what}: {cause}") from problem


def go_to(image: Image.Image, frame: int) -> None:
    """Make one of an open file's frames ready to be decoded."""
    if frame != image.tell():
        image.seek(frame)
    require_room(image.width, image.height)
    if image.format == "TIFF":
        _drop_side_metadata(image)


def require_room(width: int, height: int) -> None:
    """Raise `ModelError` unless there is memory to read a picture of this size."""
    require_memory(_BYTES_A_PIXEL * width * height, f"its {width} x {height} size")


def upright(image: Image.Image) -> Image.Image:
    """The picture turned as its EXIF orientation says, with its samples as they are. It may be the same object."""
    image.load()  # Pillow turns a TIFF as it loads it, and removes the tag
    # Not ImageOps.exif_transpose: that writes the other tags back, and fails on any that has an odd type.
    turn = _TO_UPRIGHT.get(exif_orientation(image))
    return image if turn is None else image.transpose(turn)


def exif_orientation(image: Image.Image) -> int:
    """1 to 8, where 5 to 8 exchange width and height. It is 1 if the tag is missing or makes no sense."""
    try:
        orientation = image.getexif().get(ExifTags.Base.Orientation)
    except (*DAMAGE, Warning):
        image.load()  # a PNG is decoded in search of its EXIF, and damage to the pixels must not be hidden
        return 1
    return int(orientation or 1) if orientation in list(_TO_UPRIGHT) else 1


@cache
def picture_endings() -> frozenset[str]:
    """The endings of pictures' file names, in lower case with the dot. A few, such as ".heic", need a plug-in."""
    known = {ending for ending, kind in Image.registered_extensions().items() if kind not in _NOT_PICTURES}
    return frozenset(known | _ENDINGS_THAT_NEED_A_PLUGIN)


def luma(pixels: Array) -> Array:
    """The H x W uint8 brightness of an RGB picture, by the weights of ITU-R 601."""
    return np.array(Image.fromarray(pixels).convert("L"))


def to_bytes(pixels: Array) -> Array:
    """Real pixel values, rounded and clipped to uint8. NaN is black."""
    return np.clip(np.rint(np.nan_to_num(pixels)), 0, 255).astype(np.uint8)  # type: ignore[no-any-return]


def _copy_of(pixels: Array) -> Array:
    """In C order. A view that is turned, or has its channels reversed, is copied much faster a channel at a time."""
    if pixels.strides[1:] == (3, 1):
        return np.array(pixels, order="C")
    copy = np.empty(pixels.shape, np.uint8)
    for channel in range(3):
        copy[..., channel] = pixels[..., channel]
    return copy


def _name_of(source: object) -> str:
    return f"image {os.fspath(source)!r}" if isinstance(source, str | os.PathLike) else "the image"


def _open(source: str | IO[bytes]) -> Image.Image:
    try:
        return Image.open(source)
    except (*DAMAGE, AttributeError):
        # Pillow rewrites an AVIF file's EXIF as it opens it, and fails on an odd tag. The rotation is stored elsewhere
        # too, so the picture is opened again with no tags in its EXIF directory.
        if _first_bytes(source, 12)[4:] not in (b"ftypavif", b"ftypavis"):
            raise
        return Image.open(io.BytesIO(_EXIF_TAG_COUNT.sub(b"\\1\0\0", _first_bytes(source, -1), count=1)))


def _first_bytes(source: Any, count: int) -> bytes:
    """Of a path or an open file; or none, if it cannot be read again."""
    try:
        with Path(source).open("rb") if isinstance(source, str) else nullcontext(source) as file:
            file.seek(0)
            return bytes(file.read(count))
    except (OSError, ValueError, TypeError, AttributeError):
        return b""


def _impostor(source: Any) -> str | None:
    """What a file that Pillow does not know really is."""
    head = _first_bytes(source, 4096)
    if head[4:12] in (b"ftypheic", b"ftypheix", b"ftypmif1"):
        return "it is a HEIC photo; export it as JPEG"
    if starts_like_video(head):
        return f"it is a video; {_USE_STREAM}"
    return explain_download(head)


def _drop_side_metadata(tiff: Image.Image) -> None:
    """Pillow parses a TIFF's camera settings, GPS data and XMP as it loads the pixels, and fails if they are odd."""
    if not isinstance(tiff.info.get("xmp"), bytes):
        tiff.info.pop("xmp", None)
    exif = tiff.getexif()
    for pointer in (ExifTags.IFD.Exif, ExifTags.IFD.GPSInfo, ExifTags.IFD.Interop):
        if pointer in exif:
            del exif[pointer]


def _with_8_bit_samples(image: Image.Image) -> Image.Image:
    """The upright picture. Pillow's own conversion would clip deep samples at 255."""
    is_deep_colour = bit_depth.is_deep_colour(image)
    if not is_deep_colour and not image.mode.startswith(("I", "F")):
        return upright(image)
    white = bit_depth.stated_white(image)
    if is_deep_colour:
        return _from_deep_colour(image, white)
    samples = np.asarray(upright(image))
    if image.mode != "F" and 0 <= samples.min() <= samples.max() <= bit_depth.FULL_SCALE:
        samples = samples.astype(np.uint16)
    return _from_array(samples, white)


def _from_deep_colour(image: Any, stated_white: int | None) -> Image.Image:
    """Pillow has no mode for 16-bit colour, so the file is decoded once for each byte of a sample."""

    def decoded(low_bytes: bool) -> Array:
        with open_frames(image.fp) as again:
            go_to(again, image.tell())
            if low_bytes:
                bit_depth.select_low_bytes(again)
            return np.array(upright(again))

    pixels = decoded(low_bytes=False)
    high_bytes = pixels[..., :3]
    if high_bytes.max() < 2**6 and stated_white != bit_depth.FULL_SCALE:  # 14 bits at the most
        samples = high_bytes.astype(np.uint16) << 8 | decoded(low_bytes=True)[..., :3]
        pixels[..., :3] = _narrowed(samples, stated_white)
    return Image.fromarray(pixels)


def _narrowed(samples: Array, stated_white: int | None) -> Array:
    """uint16 samples as uint8."""
    return to_bytes(samples * np.float32(255 / bit_depth.white_level(samples, stated_white)))


def _to_rgb(image: Image.Image) -> Array:
    # Pillow's own conversion uncovers the colour under transparent pixels.
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def _from_array(array: Array, stated_white: int | None = None) -> Image.Image:
    what = f"an image array of {describe(array.dtype, array.shape)}"
    if array.ndim == 3 and array.shape[0] in (1, 3) and array.shape[2] > 4:
        raise InputError(f"{what} seems to have its channels first; try image.transpose(1, 2, 0)")
    if array.ndim not in (2, 3) or array.size == 0 or array.shape[2:] > (4,) or array.dtype.kind not in "buif":
        raise InputError(f"{what} is not one picture: that is H x W, or H x W x 3 or 4, of numbers")
    low = array.min()
    high = array.max()
    if array.dtype.kind == "u" and array.itemsize == 2:
        array = _narrowed(array, stated_white)
    elif array.dtype.kind in "bf" and 0 <= low <= high <= 1:
        array = to_bytes(array * np.float32(255))
    elif not 0 <= low <= high <= 255 or (array.dtype.kind == "f" and high < 2):  # the latter is 0..1 with overshoot
        raise InputError(f"{what} runs from {low:.4g} to {high:.4g}; clip or scale it to 0..1 or 0..255")
    elif array.dtype != np.uint8:
        array = to_bytes(array)
    return Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)
