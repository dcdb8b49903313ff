"""Machine code on disk, so that a kernel is compiled once on a machine.

Numba's own cache misses edits to a function that a kernel calls, and fails on a read-only or damaged folder. Here the
folder is named by a hash of all kernel sources and of the target, each file carries a checksum, and any trouble with
one only means compiling again.
"""

import hashlib
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import llvmlite
import platformdirs

from workbench.errors import InputError
from workbench.writing import write_file

_CHECKSUM = hashlib.sha256().digest_size


def folder_for(sources: Iterable[Path], target: object) -> Path:
    """Below NUMBA_CACHE_DIR if that is set, else in the user's cache."""
    versions = (sys.version_info[:2], llvmlite.__version__)
    digest = hashlib.sha256(repr((versions, target)).encode())
    for path in (*sources, _numba_version_file()):
        digest.update(path.read_bytes())
    root = Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("nn-workbench"))
    return root / f"kernels-{digest.hexdigest()[:16]}"


def _numba_version_file() -> Path:
    """Importing Numba, or asking `importlib.metadata`, would take a good share of a warm start."""
    spec = find_spec("numba")
    assert spec is not None and spec.origin is not None
    return Path(spec.origin).with_name("_version.py")


def load(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    payload = stored[_CHECKSUM:]
    return payload if stored[:_CHECKSUM] == _checksum(path, payload) else None


def save(path: Path, payload: bytes) -> None:
    """Renaming a finished file into place lets several processes fill one cache."""
    with suppress(OSError, InputError):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_file(path, _checksum(path, payload) + payload)


def _checksum(path: Path, payload: bytes) -> bytes:
    return hashlib.sha256(os.fsencode(path.parent.name + path.name) + payload).digest()
