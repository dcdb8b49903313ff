"""Lines a list of labels up with a model's classes."""

from collections.abc import Sequence

BACKGROUND_NAMES = {"", "???", "background", "bg", "dummy", "unlabeled", "unlabelled"}


def match_labels(labels: Sequence[str], count: int, *, background: bool = False) -> tuple[tuple[str, ...], list[str]]:
    """One name for each of `count` classes, and a note for the user if the numbers differ.

    `background` says that class 0 is likely to be the background, which label files often leave out.
    """
    names, notes = list(labels), []
    if names and len(names) != count:
        has_background = starts_with_background(names)
        if len(names) == count + 1 and has_background:
            remedy = f"the first label, {names.pop(0)!r}, is left out"
        elif len(names) == count - 1 and not has_background and (background or count == 1001):
            names, remedy = ["background", *names], "class 0 is taken to be the background"
        else:
            remedy = "they are paired from the first, so the names may be wrong"
        notes.append(f"the model has {count} classes but there are {len(labels)} labels; {remedy}")
    complete = len(names) == count and all(names)
    return tuple(names if complete else (label_of(names, index) for index in range(count))), notes


def starts_with_background(labels: Sequence[str]) -> bool:
    return bool(labels) and labels[0].strip("_").lower() in BACKGROUND_NAMES


def label_of(labels: Sequence[str], index: int) -> str:
    return (labels[index] if 0 <= index < len(labels) else "") or f"class {index}"
