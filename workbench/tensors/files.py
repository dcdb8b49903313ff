"""Reading and writing one tensor: NPY, PPM, PGM, ONNX `.pb` or raw data."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from workbench.errors import InputError
from workbench.tensors import encodings
from workbench.tensors.requests import as_dtype, as_shape, native
from workbench.tensors.types import FLOAT32, Array, DType, Shape, describe, fits
from workbench.writing import FilePath, write_file

PICTURE_ENDINGS = (".ppm", ".pgm")
RAW_ENDINGS = (".bin", ".raw")
ENDINGS = (".npy", ".pb", *RAW_ENDINGS, *PICTURE_ENDINGS)


def read_tensor(
    path: FilePath,
    shape: Iterable[int | None] | None = None,
    dtype: DTypeLike | None = None,
    *,
    layout: str | None = None,
    file_layout: str | None = None,
    out: Array | None = None,
) -> Array:
    """A new array, in C order and this machine's byte order. A pickle is never loaded.

    Args:
        path: `.npy`, `.ppm`, `.pgm` or ONNX `.pb`. Any other is raw data, which needs `shape` and `dtype`.
        shape: what the result must be, where None is any size. Leading 1s are dropped or added to make it fit.
        dtype: what the result must be. Only two things convert: float32 to a 16-bit float, and pixels to floats.
        layout: "NCHW" or "NHWC", of the result. The last three axes are moved if the file has the other.
        file_layout: by default the same as `layout`, except that pictures are "NHWC".
        out: an array to fill and return, in place of `shape` and `dtype`. It may be padded or strided.
    """
    if out is not None:
        if not isinstance(out, np.ndarray) or not out.flags.writeable or shape is not None or dtype is not None:
            raise InputError("out must be a writable NumPy array, and takes the place of shape and dtype")
        shape = out.shape
        dtype = out.dtype
    file = Path(path).expanduser()
    wanted = None if shape is None else as_shape(shape)
    kind = None if dtype is None else as_dtype(dtype)
    picture = file.suffix.lower() in PICTURE_ENDINGS
    stored = _stored_layout(layout, file_layout, picture)
    try:
        array = _decoded(file, wanted and _moved_shape(wanted, layout, stored), kind)
        found = describe(array.dtype, array.shape)
        if picture and layout and array.ndim == 2 and (wanted is None or len(wanted) > 2):
            array = array[..., None]
        array = _with_rank(array, array.ndim if wanted is None else len(wanted))
        array = array.transpose(_axes(array.ndim, stored, layout))
        kind = native(array.dtype if kind is None else kind)
        array = _unmasked(array, kind)
        if not fits(array.shape, wanted) or not _converts(native(array.dtype), kind, picture):
            moved = f" (in {layout}, {list(array.shape)})" if layout and stored != layout else ""
            needed = describe(kind, array.shape if wanted is None else wanted)
            raise ValueError(f"it holds {found}{moved}, but {needed} is needed{_hint(array.shape, wanted)}")
    except (OSError, ValueError, OverflowError) as problem:
        raise InputError(f"cannot read {str(file)!r}: {getattr(problem, 'strerror', None) or problem}") from problem
    if out is None:
        return np.array(array, kind, order="C")
    out[...] = array
    return out


def write_tensor(
    path: FilePath,
    array: ArrayLike,
    *,
    layout: str | None = None,
    file_layout: str | None = None,
    fortran: bool = False,
) -> None:
    """Write the elements, without any padding, as the name's ending says. An array that is refused changes no file.

    Args:
        path: `.npy`, `.ppm`, `.pgm`, ONNX `.pb`, or `.bin` or `.raw` for raw data in C order.
        layout: "NCHW" or "NHWC", of the array. The last three axes are moved if the file is to have the other.
        file_layout: by default the same as `layout`, except that pictures are "NHWC".
        fortran: store an NPY file's first axis fastest. It loads as the same array.
    """
    file = Path(path).expanduser()
    ending = file.suffix.lower()
    stored = _stored_layout(layout, file_layout, ending in PICTURE_ENDINGS)
    try:
        array = np.asarray(array)
        moved = array.transpose(_axes(array.ndim, layout, stored))
        if fortran and ending != ".npy":
            raise ValueError("only .npy can record Fortran order")
        content = _encoded(np.asarray(moved, native(array.dtype), "F" if fortran else "C"), ending)
    except ValueError as problem:
        raise InputError(f"cannot write {str(file)!r}: {problem}") from problem
    write_file(file, content)


def is_raw(path: FilePath) -> bool:
    """Whether the name promises no header."""
    return Path(path).suffix.lower() not in (".npy", ".pb", *PICTURE_ENDINGS)


def _decoded(file: Path, shape: Shape | None, dtype: DType | None) -> Array:
    data = file.read_bytes()
    ending = file.suffix.lower()
    if ending == ".npy" or data.startswith(encodings.NPY_SIGNATURE):
        return encodings.from_npy(data)
    if not is_raw(file):
        return encodings.from_onnx(data) if ending == ".pb" else encodings.from_netpbm(data)
    if shape is None or dtype is None:
        raise ValueError("it is not .npy, .ppm, .pgm or .pb, and as raw data it needs a shape and a dtype")
    return encodings.from_raw(data, shape, dtype)


def _encoded(array: Array, ending: str) -> bytes:
    if ending not in ENDINGS:
        raise ValueError(f"end the name with one of {', '.join(ENDINGS)}")
    if ending == ".pb":
        return encodings.to_onnx(array)
    if array.dtype.hasobject:
        raise ValueError("the array holds Python objects, not numbers; strings can go in .pb")
    if ending in PICTURE_ENDINGS:
        return encodings.to_netpbm(array, colour=ending == ".ppm")
    return encodings.to_npy(array) if ending == ".npy" else array.tobytes()


def _stored_layout(layout: str | None, file_layout: str | None, picture: bool) -> str | None:
    for each in (layout, file_layout):
        if each not in (None, "NCHW", "NHWC"):
            raise InputError(f"a layout is 'NCHW' or 'NHWC', not {each!r}")
    if picture and file_layout == "NCHW":
        raise InputError("a PPM or PGM file is always 'NHWC', not 'NCHW'")
    if file_layout and not layout:
        raise InputError(f"the file is {file_layout}, but the tensor's own layout is not known; give layout= too")
    return "NHWC" if picture else file_layout or layout


def _axes(rank: int, source: str | None, target: str | None) -> list[int]:
    """The permutation from one layout to the other. Outer axes stay, so OIHW becomes OHWI."""
    axes = list(range(rank))
    if rank < 3 or None in (source, target) or source == target:
        return axes
    *outer, a, b, c = axes
    return [*outer, b, c, a] if target == "NHWC" else [*outer, c, a, b]


def _moved_shape(shape: Shape, source: str | None, target: str | None) -> Shape:
    return tuple(shape[axis] for axis in _axes(len(shape), source, target))


def _with_rank(array: Array, rank: int) -> Array:
    """With leading 1s added, or dropped as far as there are any."""
    shape = (1,) * (rank - array.ndim) + array.shape
    while len(shape) > rank and shape[0] == 1:
        shape = shape[1:]
    return array.reshape(shape)


def _unmasked(array: Array, dtype: DType) -> Array:
    """The bare bytes that NPY makes of a small type, as that type."""
    if array.dtype != np.dtype(f"V{array.itemsize}"):
        return array
    if not encodings.is_extension(dtype) or dtype.itemsize != array.itemsize:
        raise ValueError(f"it holds {array.itemsize}-byte elements of no stated type; name it, as in dtype='bfloat16'")
    return array.view(dtype)


def _converts(found: DType, wanted: DType, picture: bool) -> bool:
    if picture and wanted.kind == "f":
        return np.can_cast(found, wanted)
    return found == wanted or (found == FLOAT32 and wanted.name in ("float16", "bfloat16"))


def _hint(shape: Shape, wanted: Shape | None) -> str:
    others = (_moved_shape(shape, *pair) for pair in (("NCHW", "NHWC"), ("NHWC", "NCHW")))
    if not fits(shape, wanted) and any(fits(other, wanted) for other in others):
        return "; the channels seem to be on another axis, so give the file's layout"
    return ""
