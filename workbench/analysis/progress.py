"""Say how far a long job has come."""

from collections.abc import Callable, Iterable, Iterator, Sized
from typing import TypeAlias, TypeVar

from workbench.progress_bar import progress_bar

# True shows a bar in a terminal or a notebook. A function hears `(done, total)`, where the total may be None.
Progress: TypeAlias = bool | Callable[[int, int | None], object]
T = TypeVar("T")


def counted(items: Iterable[T], label: str, progress: Progress) -> Iterator[T]:
    """The items, each counted as done when the next is asked for."""
    if callable(progress):
        for done, item in enumerate(items, 1):
            yield item
            progress(done, len(items) if isinstance(items, Sized) else None)
    else:
        yield from progress_bar(items, label, leave=False, disable=None) if progress else items
