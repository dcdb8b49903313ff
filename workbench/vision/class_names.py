"""Lines a list of labels up with a model's classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

from workbench.errors import InputError
from workbench.wording import did_you_mean, plural

BACKGROUND_NAMES = {"", "???", "background", "bg", "dummy", "unlabeled", "unlabelled"}
_NO_OBJECT_NAMES = {"n/a", "no object", "no-object", "no_object"}

# COCO numbers its 80 categories from 1 to 90. Some models keep the gaps and some close them, and so do label files.
_COCO_GAPS = (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)
_COCO_IDS = tuple(number for number in range(1, 91) if number not in _COCO_GAPS)
_COCO_LANDMARKS = {1: "person", 18: "dog", 28: "umbrella", 90: "toothbrush"}  # by which its list is recognised


@dataclass(frozen=True)
class Classes:
    """How a head numbers its classes. `count` is None if its outputs do not show it.

    `background` says that class 0 is the background, which label files often leave out.
    """

    count: int | None = None
    background: bool = False


def line_up(labels: Sequence[str], classes: Classes) -> tuple[tuple[str, ...], list[str]]:
    """The labels by the model's own class numbers, and a note if they had to move.

    Raises `InputError` if they cannot be lined up.
    """
    names = tuple(labels)
    count = classes.count
    if not names or len(names) == count:
        return names, []
    if count is None:
        return _line_up_starts(names, classes.background), []
    misfit = (
        f"the model has {count:,} classes but there {'is' if len(names) == 1 else 'are'} {plural(len(names), 'label')}"
    )
    if len(names) == count + 1 and starts_with_background(names):
        remedy = f"the first, {names[0]!r}, is left out" if names[0] else ""  # a file that counts from 1 has no class 0
        return names[1:], [f"{misfit}; {remedy}"] if remedy else []
    if len(names) == count + 1 and _is_background(names[-1]):
        return names[:-1], [f"{misfit}; the last, {names[-1]!r}, is left out"]
    if len(names) == count - 1 and classes.background and not starts_with_background(names):
        return ("background", *names), [f"{misfit}; class 0 is taken to be the background"]
    if renumbered := _renumbered_coco(names, count):
        return renumbered, [f"{misfit}; they are COCO's, and are matched by its numbers"]
    raise InputError(f"{misfit}; pass labels= with one name for each class, or labels=[] to see the classes' numbers")


def name_each(labels: Sequence[str], classes: Classes) -> tuple[tuple[str, ...], list[str]]:
    """As `line_up`, with a name such as "class 7" for each class that has none."""
    names, notes = line_up(labels, classes)
    if len(names) == classes.count and all(names):
        return names, notes
    return tuple(label_of(names, index) for index in range(classes.count or len(names))), notes


def can_line_up(labels: Sequence[str], classes: Classes) -> bool:
    """Whether there are labels, and as many as these classes need."""
    try:
        return bool(line_up(labels, classes)[0])
    except InputError:
        return False


def starts_with_background(labels: Sequence[str]) -> bool:
    return bool(labels) and _is_background(labels[0])


def label_of(labels: Sequence[str], index: int) -> str:
    return (labels[index] if 0 <= index < len(labels) else "") or f"class {index}"


def _is_background(name: str) -> bool:
    return name.strip("_").lower() in BACKGROUND_NAMES | _NO_OBJECT_NAMES


def _line_up_starts(names: tuple[str, ...], background: bool) -> tuple[str, ...]:
    """With no count to go by, the first real name belongs to the head's first real class."""
    if starts_with_background(names) == background:
        return names
    return ("background", *names) if background else names[1:]


def _renumbered_coco(names: tuple[str, ...], count: int) -> tuple[str, ...] | None:
    """COCO's names in any of its numberings, for a model that has another of them."""
    numberings = {80: _COCO_IDS, 81: (0, *_COCO_IDS), 90: range(1, 91), 91: range(91), 92: range(92)}
    if len(names) not in numberings or count not in numberings:
        return None
    by_id = dict(zip(numberings[len(names)], names, strict=True))
    if any(by_id[number].lower() != name for number, name in _COCO_LANDMARKS.items()):
        return None
    return tuple(by_id.get(number, "" if number else "background") for number in numberings[count])


def class_named(labels: Sequence[str], target: object) -> int:
    """The index of a class that is given by its index, its label, or one of the synonyms in its label."""
    if isinstance(target, Integral) and int(target) >= 0:
        return int(target)
    if not isinstance(target, str | Integral):
        raise InputError(f"a class is given by its index or its label, not by {type(target).__name__}")
    names = {name: index for index, label in reversed(list(enumerate(labels))) for name in (label, *label.split(", "))}
    if target not in names:
        raise InputError(
            f"there is no class {target!r} among these {len(labels)}.{did_you_mean(target, names, most=3)}"
        )
    return names[str(target)]
