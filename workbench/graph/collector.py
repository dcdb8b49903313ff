"""Python's cycle collector walks all objects again and again while their number grows, and finds nothing to free."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused(wanted: bool = True) -> Iterator[None]:
    """For work that builds a large graph."""
    if not wanted or not gc.isenabled():
        yield
        return
    try:
        gc.disable()
        yield
    finally:
        gc.enable()


@contextmanager
def collector_resumed() -> Iterator[None]:
    """For other libraries' work within a pause. They may leave gigabytes in cycles."""
    was_enabled = gc.isenabled()
    try:
        gc.enable()
        yield
    finally:
        if not was_enabled:
            gc.disable()
