"""Ready-made callbacks for `session.run`. As `after=` they see each node's outputs, and as `before=` its inputs.

Each takes the names of tensors, nodes or modules, in which `*` stands for any text. With none, it takes everything.
"""

import re
import sys
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from urllib.parse import quote

import numpy as np

from workbench.errors import InputError
from workbench.runtime.callbacks import Callback, NodeCall
from workbench.tensors.files import write_tensor
from workbench.tensors.types import Array, describe
from workbench.wording import printable
from workbench.writing import FilePath

# TFLite's names can be very long. File systems allow 255 bytes in a name, and Windows 260 in the whole path.
_LONGEST_STEM = 100 if sys.platform == "win32" else 200
_WINDOWS_DEVICE = re.compile(r"(aux|con|nul|prn|com\d|lpt\d)(\.|$)", re.IGNORECASE)  # no file may have such a name


def print_tensors(*names: str, values: int = 8, write: Callable[[str], object] = print) -> Callback:
    """A callback for `session.run` that prints each tensor's node, dtype, shape, range and first few `values`.

        session.run(x, after=wb.print_tensors("backbone/*"))

    `names` are of tensors, nodes or modules, where `*` is any text; with none, it takes all. As `before=` it sees the
    inputs.
    """
    matches = matcher(names)

    def callback(node: NodeCall) -> None:
        for name, array in _chosen(node, matches).items():
            verb = "writes" if node.outputs else "reads"
            write(f"{printable(node.op_type)} {node.name!r} {verb} {name!r} {summary(array, values)}")

    return callback


def dump_tensors(folder: FilePath, *names: str) -> Callback:
    """A callback for `session.run` that saves tensors in `folder` as NPY, with "/" in a name escaped as in a URL.

    `names` choose them as in `print_tensors`.
    """
    matches = matcher(names)
    place = make_folder(folder)
    first_paths: dict[str, Path] = {}  # by their names in lower case

    def path_for(name: str) -> Path:
        """On Windows and macOS, "X" and "x" would be one file."""
        stem = _stem(name)
        path = place / f"{stem}.npy"
        first = first_paths.setdefault(stem.lower(), path)
        is_taken = first.name != path.name and first.exists() and path.exists() and path.samefile(first)
        return place / f"{stem}-{_checksum(stem)}.npy" if is_taken else path

    def callback(node: NodeCall) -> None:
        for name, array in _chosen(node, matches).items():
            write_tensor(path_for(name), array.astype(str) if array.dtype.hasobject else array)

    return callback


def summary(array: Array, values: int = 8) -> str:
    """As in `float32[1,4] in 0..4, 1 NaN: 1 nan 0 4`."""
    text = describe(array.dtype, array.shape)
    if array.size and np.can_cast(array.dtype, np.float64):
        nans = np.isnan(array)
        text += "" if nans.all() else f" in {float(array[~nans].min()):.6g}..{float(array[~nans].max()):.6g}"
        text += f", {np.count_nonzero(nans)} NaN" if nans.any() else ""
    words = [f"{each:.6g}" if isinstance(each, float) else repr(each) for each in array.flat[:values].tolist()]
    return f"{text}: {' '.join(words)}{' ...' * (array.size > values)}" if words else text


def matcher(patterns: Sequence[str]) -> Callable[[str], object]:
    """Only `*` is special, since real names hold brackets and dots."""
    choices = (".*".join(map(re.escape, pattern.split("*"))) for pattern in patterns or ["*"])
    return re.compile("|".join(choices), re.DOTALL).fullmatch


def make_folder(path: FilePath) -> Path:
    folder = Path(path).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (OSError, ValueError) as problem:
        cause = getattr(problem, "strerror", problem)
        raise InputError(f"cannot make the folder {str(folder)!r}: {cause}") from problem
    return folder


def _chosen(node: NodeCall, matches: Callable[[str], object]) -> dict[str, Array]:
    """Sequences and maps are left out."""
    tensors = (node.outputs or node.inputs).items()
    takes_all = matches(node.name) or (node.outputs and any(map(matches, node.result_of)))
    return {name: x for name, x in tensors if isinstance(x, np.ndarray) and (takes_all or matches(name))}


def _stem(name: str) -> str:
    stem = quote(name, safe="")
    if sys.platform == "win32" and _WINDOWS_DEVICE.match(stem):
        stem = f"%{ord(stem[0]):02X}{stem[1:]}"
    return stem if len(stem) <= _LONGEST_STEM else f"{stem[:_LONGEST_STEM]}-{_checksum(stem)}"


def _checksum(stem: str) -> str:
    return f"{zlib.crc32(stem.encode()):08x}"
