"""Large files of weights, mapped into memory so that only the pages in use count against it.

What is mapped is a private copy that has no name. People export over a file whose model is still open, and a mapping
of the file itself would then change that model's weights, or end the process with a bus error.
"""

import mmap
import shutil
import tempfile
from pathlib import Path
from weakref import WeakSet

import platformdirs

SMALLEST_MAPPED = 1 << 28  # bytes; a smaller file is read, which needs no room on a disk

_MAPPINGS: WeakSet[mmap.mmap] = WeakSet()


def mapped_copy(path: Path) -> mmap.mmap | None:
    """None if the file is small, or there is no room for the copy. The copy goes when its last array does."""
    try:
        size = path.stat().st_size
        if size < SMALLEST_MAPPED:
            return None
        folder = platformdirs.user_cache_path("nn-workbench", ensure_exists=True)  # /tmp is often memory itself
        if shutil.disk_usage(folder).free < 2 * size:
            return None
        with path.open("rb") as original, tempfile.TemporaryFile(dir=folder) as copy:
            shutil.copyfileobj(original, copy, 1 << 20)
            copy.flush()
            mapping = mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ)
    except (OSError, ValueError):
        return None
    _MAPPINGS.add(mapping)
    return mapping


def release_mapped_pages() -> None:
    """Give back the pages that have been read. The system brings them in again if they are needed."""
    for mapping in list(_MAPPINGS) if hasattr(mmap, "MADV_DONTNEED") else ():
        mapping.madvise(mmap.MADV_DONTNEED)
