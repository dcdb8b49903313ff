"""The kinds of tensor file, each as a function from bytes to an array and one back. Each refuses with `ValueError`."""

import io
import math
from tokenize import TokenError

import numpy as np
from numpy.lib import format as npy

from workbench.tensors.types import Array, DType, Shape, describe

NPY_SIGNATURE = npy.MAGIC_PREFIX


def from_raw(data: bytes, shape: Shape, dtype: DType) -> Array:
    """Elements in C order, and nothing else. The length settles one open size."""
    what = describe(dtype, shape)
    known = math.prod(size for size in shape if size is not None) * dtype.itemsize
    if dtype.hasobject or shape.count(None) > 1:
        raise ValueError(f"raw data has no header, so it cannot settle {what}; give the sizes, or use .npy")
    count = len(data) // max(known, 1) if None in shape else 1
    if len(data) != count * known:
        raise ValueError(
            f"it has {len(data)} bytes of data, but {what} takes {'a multiple of ' * (None in shape)}{known}"
        )
    return np.frombuffer(data, dtype).reshape([count if size is None else size for size in shape])


def from_npy(data: bytes) -> Array:
    file = io.BytesIO(data)
    try:
        header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, fortran, dtype = header(file)
    except (ValueError, TypeError, SyntaxError, TokenError) as problem:
        raise ValueError(f"it is not an NPY file, or is damaged ({problem})") from problem
    if dtype.hasobject:
        raise ValueError("it holds pickled Python objects, which could run code; save an array of numbers")
    array = from_raw(data[file.tell() :], shape, dtype)
    return array.reshape(shape[::-1]).T if fortran else array


def to_npy(array: Array) -> bytes:
    """NPY has no name for bfloat16 and the other small types, so they go as bare bytes of their size."""
    file = io.BytesIO()
    np.save(file, array.view(f"V{array.itemsize}") if is_extension(array.dtype) else array, allow_pickle=False)
    return file.getvalue()


def from_netpbm(data: bytes) -> Array:
    """H x W x 3 or H x W samples as they are stored, in uint8, or in uint16 if the file's maximum is above 255."""
    from PIL import Image

    try:
        image = Image.open(io.BytesIO(data), formats=["PPM"])
    except (OSError, Image.DecompressionBombError) as problem:
        raise ValueError("it does not start with the header of a PPM or PGM picture of a usable size") from problem
    if image.mode not in ("RGB", "L", "I"):
        raise ValueError("it is a Netpbm file, but neither PPM nor PGM")
    # Pillow reads the header. Its decoders would rescale the samples, and cut 16-bit colour to 8 bits.
    codec, _, offset, settings = image.tile[0]
    deep = image.mode == "I" or (codec != "raw" and isinstance(settings, tuple) and settings[-1] > 255)
    dtype = np.dtype(">u2" if deep else "u1")
    samples = data[offset:]
    if codec == "ppm_plain":
        samples = np.array([int(word) for word in samples.split()], dtype).tobytes()
    return from_raw(samples, (image.height, image.width, 3)[: 3 if image.mode == "RGB" else 2], dtype)


def to_netpbm(array: Array, colour: bool) -> bytes:
    """From one picture, channels last. A grey one is written three times over for colour."""
    from PIL import Image

    given = describe(array.dtype, array.shape)
    pixels = array[..., 0] if array.ndim > 2 and array.shape[-1] == 1 else array
    rank = 3 if colour and pixels is array and array.ndim > 2 and array.shape[-1] == 3 else 2
    if pixels.ndim < rank or pixels.size == 0 or math.prod(pixels.shape[:-rank]) != 1:
        raise ValueError(f"it holds one picture of H x W{' or H x W x 3' * colour}, not {given}")
    if array.dtype != np.uint8 and (colour or array.dtype != np.uint16):
        raise ValueError(f"it holds uint8{' or uint16' * (not colour)}, not {given}; scale and round it, or use .npy")
    image = Image.fromarray(pixels.reshape(pixels.shape[-rank:]))
    file = io.BytesIO()
    (image.convert("RGB") if colour else image).save(file, "PPM")
    return file.getvalue()


def from_onnx(data: bytes) -> Array:
    from google.protobuf.message import DecodeError
    from onnx import TensorProto, numpy_helper

    try:
        tensor = TensorProto.FromString(data)
    except DecodeError as problem:
        raise ValueError("it is not an ONNX tensor, or is cut short") from problem
    if not tensor.data_type or tensor.data_type not in TensorProto.DataType.values():
        raise ValueError("it is not an ONNX tensor, since it has no element type")
    if tensor.data_location == TensorProto.EXTERNAL:
        raise ValueError("its data are in another file; read that one as raw data")
    return numpy_helper.to_array(tensor)


def to_onnx(array: Array) -> bytes:
    from onnx import numpy_helper

    try:
        return numpy_helper.from_array(array).SerializeToString()
    except (KeyError, NotImplementedError) as problem:
        raise ValueError(f"an ONNX tensor cannot hold {array.dtype}") from problem


def is_extension(dtype: DType) -> bool:
    """Whether the type is one that `ml_dtypes` adds to NumPy."""
    return dtype.type.__module__ == "ml_dtypes"
