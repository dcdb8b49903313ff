"""Finding a model's class by a name that a data set has for it."""

import re
from collections import defaultdict
from collections.abc import Sequence
from unicodedata import normalize

from workbench.errors import InputError
from workbench.vision.class_names import BACKGROUND_NAMES, label_of, starts_with_background

# Pascal VOC and COCO have other words for these.
_SAME_THINGS = (("aeroplane", "airplane"), ("motorbike", "motorcycle"), ("sofa", "couch"), ("tvmonitor", "tv"))


class ClassNames:
    """A model's labels, of which there may be none or only stand-ins such as "class 3"."""

    def __init__(self, labels: Sequence[str]) -> None:
        self.labels = labels
        self.has_background = starts_with_background(labels)
        own = list(enumerate(labels))[self.has_background :]
        self.are_given = any(label != label_of((), index) for index, label in own)
        self.count = len(labels) if own else None  # a model that gives class numbers does not say how many it has
        self._as_spelt = defaultdict(list)  # "a" and "A" may both be classes
        whole = defaultdict(list)
        synonyms = defaultdict(list)
        squeezed = defaultdict(list)
        for index, label in enumerate(labels):
            self._as_spelt[label].append(index)
            whole[plain(label)].append(index)
            for synonym in label.split(","):
                synonyms[plain(synonym)].append(index)
                squeezed[_squeezed(synonym)].append(index)
        for one, other in _SAME_THINGS:
            squeezed[one] = squeezed[other] = squeezed[one] or squeezed[other]
        self._plain = synonyms | whole
        self._squeezed = squeezed

    def fitting(self, name: str) -> list[int]:
        """The classes that have this name, or have it among their synonyms."""
        closest = self._as_spelt.get(name) or self._plain.get(plain(name)) or self._squeezed.get(_squeezed(name))
        return sorted(set(closest or ()))

    def find(self, name: str) -> int | None:
        """The one class of that name, if there is any."""
        classes = self.fitting(name)
        if classes[1:]:
            raise InputError(
                f"the label {name!r} fits classes {classes[0]} and {classes[1]}; say which, as in "
                f"numbering={{{name!r}: {classes[0]}}}"
            )
        return next(iter(classes), None)

    def objects(self, count: int) -> list[int]:
        """The classes that are not the background or an unused place. If none is named, all but the first."""
        if not self.are_given:
            return list(range(1, count))
        return [index for index, label in enumerate(self.labels) if plain(label) not in {*BACKGROUND_NAMES, "n/a"}]


def plain(name: str) -> str:
    """Without the differences that file systems and spreadsheets bring in: case, Unicode form, "_", "07", "7.0"."""
    words = " ".join(normalize("NFKC", name).casefold().replace("_", " ").split())
    return str(int(number[1])) if (number := re.fullmatch(r"(\d{1,9})([.,]0+)?", words)) else words


def _squeezed(name: str) -> str:
    """So that "diningtable", "dining-table" and "dining table" are alike."""
    return re.sub(r"(?<=[^\W\d])[ -](?=[^\W\d])", "", plain(name))
