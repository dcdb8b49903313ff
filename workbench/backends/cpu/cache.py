"""Machine code on disk, so that a kernel is compiled once on a machine.

Numba's own cache misses edits to a function that a kernel calls, and fails on a read-only or damaged folder. Here the
folder is named by a hash of all kernel sources and of the target, each file carries a checksum, and any trouble with
one only means compiling again.
"""

import hashlib
import os
import platform
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import llvmlite
import numba
import platformdirs

from workbench.backends.cpu import isa

_CHECKSUM = hashlib.sha256().digest_size


@cache
def folder() -> Path:
    """Below NUMBA_CACHE_DIR if that is set, else in the user's cache."""
    here = Path(__file__).parent
    sources = [here / "isa.py", here / "jit.py", *sorted(here.glob("simd/*.py")), *sorted(here.glob("kernels/*.py"))]
    target = (sys.version_info[:2], sys.platform, platform.machine(), isa.CPU_NAME, isa.FEATURES)
    digest = hashlib.sha256(repr((numba.__version__, llvmlite.__version__, target)).encode())
    for path in sources:
        digest.update(path.read_bytes())
    root = Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir("nn-workbench"))
    return root / f"kernels-{digest.hexdigest()[:16]}"


def load(name: str) -> bytes | None:
    try:
        stored = (folder() / name).read_bytes()
    except OSError:
        return None
    payload = stored[_CHECKSUM:]
    return payload if stored[:_CHECKSUM] == _checksum(name, payload) else None


def save(name: str, payload: bytes) -> None:
    """Renaming a finished file into place lets several processes fill one cache."""
    with suppress(OSError):
        folder().mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder()) as scratch:
            Path(scratch, name).write_bytes(_checksum(name, payload) + payload)
            Path(scratch, name).replace(folder() / name)


def _checksum(name: str, payload: bytes) -> bytes:
    return hashlib.sha256(os.fsencode(folder().name + name) + payload).digest()
